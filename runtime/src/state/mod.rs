//! The local cache of a pipeline's state topic. It holds only what was committed, and is safe to
//! delete: Kafka has the truth.

mod disk;
mod keeper;
mod loader;
mod partition;
mod schedule;
mod store;
mod table;

use std::sync::Arc;

use hashbrown::HashMap;
use wasmill_core::checkpoint::Unreadable;
use wasmill_core::message::Key;
use wasmill_core::state::{Anchor, Expiry, Hold, Mark, Parked, Session, StateKey};

pub use self::loader::Lookup;
pub use self::partition::PartitionState;
pub use self::store::Store;
pub use self::table::SyncPoint;

/// A record's value in the state topic. Empty is a deletion.
///
/// Each step on the way to disk holds a reference, so whoever holds the last knows that it is there.
pub type Value = Arc<[u8]>;

#[derive(Clone, Debug)]
pub struct Entry {
    pub value: Value,
    /// When the record next needs attention, for a timer or to expire.
    pub due_ms: Option<i64>,
}

/// Roughly the memory that holding a record takes.
pub fn footprint(key: &[u8], value: &[u8]) -> usize {
    const BOOKKEEPING: usize = 128;
    BOOKKEEPING + key.len() + value.len()
}

/// The latest entry for each key.
pub type Changes = HashMap<Key, Entry>;

impl Entry {
    pub fn deletion() -> Self {
        Self {
            value: Vec::new().into(),
            due_ms: None,
        }
    }

    /// Checks a record of the state topic, so that nothing unreadable gets into the cache.
    pub fn read(key: StateKey<'_>, value: &[u8], expiry: &Expiry) -> Result<Self, Unreadable> {
        let due_ms = match key {
            _ if value.is_empty() => None,
            StateKey::Session(_) => expiry.session_due_ms(&Session::decode(value)?),
            StateKey::Mark { .. } => Some(expiry.mark_due_ms(Mark::decode(value)?)),
            StateKey::Anchor => Anchor::decode(value).map(|_| None)?,
            StateKey::Hold(_) => Hold::decode(value)?.due_ms(),
            StateKey::Parked { .. } => Parked::decode(value).map(|_| None)?,
            StateKey::DoneSet => None,
        };
        Ok(Self {
            value: value.into(),
            due_ms,
        })
    }
}
