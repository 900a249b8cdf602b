//! The stored form of a partition's progress: commit metadata, and its overflow record.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD as BASE64;
use xxhash_rust::xxh3::xxh3_128;

use crate::id::TopicId;
use crate::progress::Progress;

/// Kafka's default for `offset.metadata.max.bytes`.
pub const MAX_METADATA: usize = 4096;
const METADATA_VERSION: &str = "1";
const OVERFLOW_VERSION: u8 = 1;
/// A space and a writer's id.
const SIGNATURE_BYTES: usize = 1 + 32;

/// What a group knows about its input as a whole. Every commit repeats it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lineage {
    pub topic_id: TopicId,
    /// The partitions that the topic had when the group began. Later ones are read from their
    /// start, even under `start = "latest"`.
    pub first_partitions: i32,
    /// How many partitions the topic has, once this one holds state. Sessions would move away
    /// from their state if that changed.
    pub stateful_partitions: Option<i32>,
}

/// A partition's progress, ready to commit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    pub watermark: i64,
    pub metadata: String,
    /// A done-set too large for the metadata. It goes to the state topic in the same transaction.
    pub overflow: Option<Vec<u8>>,
}

impl Checkpoint {
    pub fn of(progress: &Progress, lineage: Lineage) -> Self {
        let watermark = progress.watermark();
        let done_set = progress.done_set();
        let (topic_id, first) = (lineage.topic_id.0, lineage.first_partitions);
        let stateful = lineage.stateful_partitions.unwrap_or(0);
        let mut metadata =
            format!("wm{METADATA_VERSION}:{topic_id:x}:{first}:{stateful}:{watermark}:");
        let overflow = if metadata.len() + (done_set.len() * 4).div_ceil(3) + SIGNATURE_BYTES
            <= MAX_METADATA
        {
            BASE64.encode_string(done_set, &mut metadata);
            None
        } else {
            let record = [&[OVERFLOW_VERSION], &done_set[..]].concat();
            metadata += &format!("@{:x}", xxh3_128(&record));
            Some(record)
        };
        Self {
            watermark,
            metadata,
            overflow,
        }
    }

    /// The metadata with its writer's id, by which the next owner can end a transaction left open.
    pub fn signed(&self, writer: u128) -> String {
        format!("{} {writer:032x}", self.metadata)
    }
}

/// The writer of [`Checkpoint::signed`] metadata.
pub fn signer(metadata: &[u8]) -> Option<u128> {
    let (_, writer) = str::from_utf8(metadata)
        .ok()?
        .strip_prefix("wm")?
        .split_once(' ')?;
    u128::from_str_radix(writer, 16).ok()
}

/// Commit metadata that wasmill wrote.
#[derive(Debug)]
pub struct Stored {
    pub lineage: Lineage,
    pub done_set: DoneSet,
}

#[derive(Debug)]
pub enum DoneSet {
    Inline(Progress),
    Overflowed(Overflow),
}

/// Names one overflow record by its hash, so an aborted or older one is never taken for it.
#[derive(Debug)]
pub struct Overflow {
    watermark: i64,
    hash: u128,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("it was written by a newer wasmill, in format {0}")]
    Newer(String),
    #[error("it is damaged")]
    Damaged,
}

impl Stored {
    /// `None` if another tool wrote the metadata, or has moved the offset since.
    pub fn parse(committed_offset: i64, metadata: &[u8]) -> Result<Option<Self>, Unreadable> {
        let ours = str::from_utf8(metadata)
            .ok()
            .and_then(|text| text.strip_prefix("wm")?.split_once(':'));
        match ours {
            Some((METADATA_VERSION, fields)) => {
                let (watermark, stored) = Self::parse_fields(fields).ok_or(Unreadable::Damaged)?;
                Ok((watermark == committed_offset).then_some(stored))
            }
            Some((version, _)) if version.parse::<u8>().is_ok() => {
                Err(Unreadable::Newer(version.into()))
            }
            _ => Ok(None),
        }
    }

    fn parse_fields(fields: &str) -> Option<(i64, Self)> {
        let mut fields = fields.splitn(5, ':');
        let lineage = Lineage {
            topic_id: TopicId(u128::from_str_radix(fields.next()?, 16).ok()?),
            first_partitions: fields.next()?.parse().ok()?,
            stateful_partitions: Some(fields.next()?.parse().ok()?).filter(|count| *count > 0),
        };
        let watermark = fields.next()?.parse().ok()?;
        let last = fields.next()?.split(' ').next()?;
        let done_set = match last.strip_prefix('@') {
            Some(hash) => DoneSet::Overflowed(Overflow {
                watermark,
                hash: u128::from_str_radix(hash, 16).ok()?,
            }),
            None => DoneSet::Inline(Progress::resume(watermark, &BASE64.decode(last).ok()?)?),
        };
        Some((watermark, Self { lineage, done_set }))
    }
}

impl Overflow {
    /// `None` unless `record` is the one that was committed with this metadata.
    pub fn open(&self, record: &[u8]) -> Option<Progress> {
        let done_set = record
            .strip_prefix(&[OVERFLOW_VERSION])
            .filter(|_| xxh3_128(record) == self.hash)?;
        Progress::resume(self.watermark, done_set)
    }
}
