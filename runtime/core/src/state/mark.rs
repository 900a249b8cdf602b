//! Dedup: remembers that a session has seen a business id, and with which value.

use xxhash_rust::xxh3::xxh3_128;

use super::{VERSION, open};
use crate::checkpoint::Unreadable;
use crate::codec::{put_bytes, put_number, take_array, take_number};

/// One id from the parts that the config names. No two lists of parts run together.
pub fn dedup_id<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> u128 {
    let mut joined = Vec::with_capacity(64);
    parts
        .into_iter()
        .for_each(|part| put_bytes(&mut joined, part));
    xxh3_128(&joined)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    /// When the id was first seen. The window counts from here.
    pub seen_ms: i64,
    value_hash: u128,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sighting {
    First,
    Repeat,
    /// The same id with another value.
    Conflict,
}

impl Mark {
    pub fn new(value: Option<&[u8]>, seen_ms: i64) -> Self {
        Self {
            seen_ms,
            value_hash: value.map_or(0, xxh3_128),
        }
    }

    /// A mark counts for as long as it is stored. It is removed like a timer, so a repeat that
    /// was in the log within the window is dropped however late it is read.
    pub fn compare(self, stored: Option<Self>) -> Sighting {
        match stored {
            None => Sighting::First,
            Some(stored) if stored.value_hash == self.value_hash => Sighting::Repeat,
            Some(_) => Sighting::Conflict,
        }
    }

    pub fn encode(self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(32);
        bytes.push(VERSION);
        put_number(&mut bytes, self.seen_ms);
        bytes.extend(self.value_hash.to_be_bytes());
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Unreadable> {
        open(bytes, |rest| {
            Some(Self {
                seen_ms: take_number(rest)?,
                value_hash: u128::from_be_bytes(take_array(rest)?),
            })
        })
    }
}
