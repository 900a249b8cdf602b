//! One partition's records on disk, with an index of when each is due.
//!
//! | key | value |
//! | --- | --- |
//! | 0, due time, state key | nothing |
//! | state key, which begins with 1 | due time or -1, then the state topic's value |
//! | 255 | the [`SyncPoint`], then the expiry settings that the index was built with |

use std::thread;
use std::time::Duration;

use anyhow::{Context, ensure};
use fjall::config::PartitioningPolicy;
use fjall::{Database, Keyspace, KeyspaceCreateOptions};
use wasmill_core::id::TopicId;
use wasmill_core::message::Key;

use super::{Changes, Entry, Value};

/// A cache in another layout is rebuilt.
const LAYOUT_VERSION: u8 = 1;
const SYNC_POINT_KEY: [u8; 1] = [255];
/// Tables not yet compacted at which writing waits, as each makes every lookup slower.
const UNCOMPACTED_TABLES: usize = 24;

/// A place in the index.
pub type Due = (i64, Key);

/// How far a table is known to match the state topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SyncPoint {
    pub topic_id: TopicId,
    /// Every committed record below this offset is in the table.
    pub offset: i64,
    pub at_ms: i64,
}

pub struct Table {
    keyspace: Keyspace,
    settings: Vec<u8>,
}

fn index_key(due_ms: i64, key: &[u8]) -> Vec<u8> {
    [&[0][..], &due_ms.to_be_bytes(), key].concat()
}

fn split_time(bytes: &[u8]) -> anyhow::Result<(i64, &[u8])> {
    let (time, rest) = bytes.split_first_chunk().context("an entry is cut short")?;
    Ok((i64::from_be_bytes(*time), rest))
}

impl Table {
    /// `settings` stand for all that the index depends on.
    pub fn open(database: &Database, name: &str, settings: &[u8]) -> anyhow::Result<Self> {
        // Split filters and indexes let a large table be searched through a small cache.
        let split = || PartitioningPolicy::new([false, true]);
        let options = || {
            KeyspaceCreateOptions::default()
                .filter_block_partitioning_policy(split())
                .index_block_partitioning_policy(split())
        };
        Ok(Self {
            keyspace: database.keyspace(name, options)?,
            settings: [&[LAYOUT_VERSION], settings].concat(),
        })
    }

    pub fn delete(self, database: &Database) -> anyhow::Result<()> {
        Ok(database.delete_keyspace(self.keyspace)?)
    }

    /// Whether it is as new, and so has no use for deleting.
    pub fn is_unwritten(&self) -> bool {
        self.keyspace.table_count() == 0
    }

    /// `None` if there is none, or the table was built with other settings.
    pub fn sync_point(&self) -> anyhow::Result<Option<SyncPoint>> {
        let stored = self.keyspace.get(SYNC_POINT_KEY)?;
        let Some((topic_id, rest)) = stored.as_deref().and_then(<[u8]>::split_first_chunk) else {
            return Ok(None);
        };
        let (offset, rest) = split_time(rest)?;
        let (at_ms, settings) = split_time(rest)?;
        Ok((settings == self.settings).then_some(SyncPoint {
            topic_id: TopicId(u128::from_be_bytes(*topic_id)),
            offset,
            at_ms,
        }))
    }

    pub fn get(&self, key: &[u8]) -> anyhow::Result<Option<Entry>> {
        let entry = self.keyspace.get(key)?.map(|stored| {
            let (due_ms, value) = split_time(&stored)?;
            Ok(Entry {
                value: value.into(),
                due_ms: (due_ms >= 0).then_some(due_ms),
            })
        });
        entry.transpose()
    }

    pub fn with_prefix(
        &self,
        prefix: &[u8],
    ) -> impl Iterator<Item = anyhow::Result<(Key, Value)>> + use<> {
        self.keyspace.prefix(prefix).map(|found| {
            let (key, stored) = found.into_inner()?;
            Ok((Key::from(&*key), split_time(&stored)?.1.into()))
        })
    }

    /// The index in order, from `from` until the time `until_ms`.
    pub fn due(
        &self,
        from: &Due,
        until_ms: i64,
    ) -> impl Iterator<Item = anyhow::Result<Due>> + use<> {
        self.keyspace
            .range(index_key(from.0, &from.1)..index_key(until_ms, &[]))
            .map(|found| {
                let indexed = found.key()?;
                let (due_ms, key) = split_time(&indexed[1..])?;
                Ok((due_ms, Key::from(key)))
            })
    }

    /// All or nothing, as one sorted file. With no journal, a restart has nothing to replay.
    pub fn write(&self, changes: &Changes, sync_point: Option<SyncPoint>) -> anyhow::Result<()> {
        let mut records: Vec<(&[u8], &Entry)> = changes
            .iter()
            .map(|(key, entry)| (&key[..], entry))
            .collect();
        records.sort_unstable_by_key(|(key, _)| *key);
        let mut index = Vec::new();
        for (key, entry) in &records {
            let old_due_ms = self.get(key)?.and_then(|old| old.due_ms);
            if old_due_ms != entry.due_ms {
                index.extend(old_due_ms.map(|due_ms| (due_ms, *key, false)));
                index.extend(entry.due_ms.map(|due_ms| (due_ms, *key, true)));
            }
        }
        index.sort_unstable();

        self.wait_for_compaction()?;
        let mut file = self.keyspace.start_ingestion()?;
        for (due_ms, key, present) in index {
            let key = index_key(due_ms, key);
            if present {
                file.write(key, [])
            } else {
                file.write_tombstone(key)
            }?;
        }
        for (key, Entry { value, due_ms }) in records {
            if value.is_empty() {
                file.write_tombstone(key)?;
            } else {
                file.write(
                    key,
                    [&due_ms.unwrap_or(-1).to_be_bytes()[..], value].concat(),
                )?;
            }
        }
        if let Some(SyncPoint {
            topic_id,
            offset,
            at_ms,
        }) = sync_point
        {
            let stored = [
                &topic_id.0.to_be_bytes()[..],
                &offset.to_be_bytes(),
                &at_ms.to_be_bytes(),
                &self.settings,
            ]
            .concat();
            file.write(SYNC_POINT_KEY, stored)?;
        }
        Ok(file.finish()?)
    }

    fn wait_for_compaction(&self) -> anyhow::Result<()> {
        let pause = Duration::from_millis(10);
        let mut waits = (0..60_000).map(|_| thread::sleep(pause));
        while self.keyspace.l0_table_count() >= UNCOMPACTED_TABLES {
            ensure!(waits.next().is_some(), "its compaction has stopped");
        }
        Ok(())
    }
}
