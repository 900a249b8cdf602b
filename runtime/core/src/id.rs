//! Message ids: idempotency keys derived from where a message came from.
//!
//! Upstreams and dead-letter topics store these, so the derivation must never change.

use std::fmt;

use xxhash_rust::xxh3::xxh3_128;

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

    /// The id of a partition's record by offset, or of a call's output by position.
    pub fn child(self, position: u64) -> Self {
        self.derive(position.into())
    }

    /// The id that a stage sees for this message.
    pub fn at_stage(self, stage: StageSalt) -> Self {
        self.derive(stage.0)
    }

    /// The id of the firing of a timer that this call set.
    pub fn timer(self, name: &str) -> Self {
        self.derive(!xxh3_128(name.as_bytes()))
    }

    pub(crate) fn to_bytes(self) -> [u8; 16] {
        self.0.to_be_bytes()
    }

    pub(crate) fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(u128::from_be_bytes(bytes))
    }

    fn derive(self, step: u128) -> Self {
        Self(xxh3_128(
            [self.0.to_le_bytes(), step.to_le_bytes()].as_flattened(),
        ))
    }

    /// Lower-case hex, without allocating.
    pub fn text(self) -> [u8; Self::TEXT_LEN] {
        const DIGITS: &[u8; 16] = b"0123456789abcdef";
        let mut text = [0; Self::TEXT_LEN];
        for (pair, byte) in text.chunks_exact_mut(2).zip(self.to_bytes()) {
            pair[0] = DIGITS[usize::from(byte >> 4)];
            pair[1] = DIGITS[usize::from(byte & 15)];
        }
        text
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.text()))
    }
}
