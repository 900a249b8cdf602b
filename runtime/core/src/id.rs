//! Message ids: idempotency keys derived from where a message came from.
//!
//! The upper half is a hash of a message's whole path. The lower half is its record's, all the way
//! down a chain, and gives the offset back, which is how an audit matches outputs to input.
//!
//! Upstreams and dead-letter topics store these, so the derivation must never change.

use std::fmt;

use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

/// Kafka's id for a topic, which differs when a topic is deleted and made again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopicId(pub u128);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct MessageId(u128);

/// What one step adds to an id: a stage's name, hashed once.
#[derive(Clone, Copy, Debug)]
pub struct StageSalt(u128);

impl StageSalt {
    pub fn new(stage: &str) -> Self {
        Self(xxh3_128(stage.as_bytes()))
    }
}

impl MessageId {
    pub const TEXT_LEN: usize = 32;

    /// The root of all ids for one partition as one group reads it.
    ///
    /// The topic's name counts too, as brokers before Kafka 2.8 give every topic the id 0.
    pub fn of_partition(group: &str, topic: &str, topic_id: TopicId, partition: i32) -> Self {
        Self(xxh3_128(
            format!("{group}/{topic}/{:x}/{partition}", topic_id.0).as_bytes(),
        ))
    }

    /// The id of this partition's record at `offset`.
    pub fn record(self, offset: i64) -> Self {
        Self::join(
            self.path(),
            self.origin().wrapping_add(offset.cast_unsigned()),
        )
        .derive(0)
    }

    /// Where in the partition with the id `root` this message's record is. If it came from
    /// elsewhere or from a timer, the number is random, and so almost surely outside the log.
    pub fn offset_in(self, root: Self) -> i64 {
        self.origin().wrapping_sub(root.origin()).cast_signed()
    }

    /// The id of a call's output by position.
    pub fn child(self, position: u64) -> Self {
        self.derive(position.into())
    }

    /// The id that a stage sees for this message.
    pub fn at_stage(self, stage: StageSalt) -> Self {
        self.derive(stage.0)
    }

    /// The id of the firing of a timer that this call set.
    pub fn timer(self, name: &str) -> Self {
        Self(xxh3_128(
            self.with(xxh3_128(name.as_bytes())).as_flattened(),
        ))
    }

    pub fn to_bytes(self) -> [u8; 16] {
        self.0.to_be_bytes()
    }

    pub(crate) fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(u128::from_be_bytes(bytes))
    }

    fn derive(self, step: u128) -> Self {
        Self::join(xxh3_64(self.with(step).as_flattened()), self.origin())
    }

    fn with(self, step: u128) -> [[u8; 16]; 2] {
        [self.0.to_le_bytes(), step.to_le_bytes()]
    }

    fn join(path: u64, origin: u64) -> Self {
        Self(u128::from(path) << 64 | u128::from(origin))
    }

    fn path(self) -> u64 {
        (self.0 >> 64) as u64
    }

    fn origin(self) -> u64 {
        self.0 as u64
    }

    /// The reverse of [`Self::text`].
    pub fn parse(text: &[u8]) -> Option<Self> {
        let is_id = text.len() == Self::TEXT_LEN && text.iter().all(u8::is_ascii_hexdigit);
        u128::from_str_radix(str::from_utf8(text).ok().filter(|_| is_id)?, 16)
            .ok()
            .map(Self)
    }

    /// Lower-case hex, without allocating.
    pub fn text(self) -> [u8; Self::TEXT_LEN] {
        const DIGITS: &[u8; 16] = b"0123456789abcdef";
        let mut text = [0; Self::TEXT_LEN];
        for (pair, byte) in text.as_chunks_mut().0.iter_mut().zip(self.to_bytes()) {
            *pair = [byte >> 4, byte & 15].map(|digit| DIGITS[usize::from(digit)]);
        }
        text
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.text()))
    }
}
