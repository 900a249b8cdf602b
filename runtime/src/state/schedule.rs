//! The next few records that fall due in a partition. The rest wait in the index on disk.

use std::collections::BTreeSet;

use wasmill_core::message::Key;

use super::table::Due;

#[derive(Debug, Default)]
pub struct Schedule {
    soon: BTreeSet<Due>,
    /// All that is due before this is in `soon`, or has been taken.
    horizon: Due,
}

impl Schedule {
    pub fn horizon(&self) -> &Due {
        &self.horizon
    }

    pub fn len(&self) -> usize {
        self.soon.len()
    }

    /// Nothing that is yet to be taken falls due before this.
    pub fn clear_until_ms(&self) -> i64 {
        self.soon.first().unwrap_or(&self.horizon).0
    }

    pub fn next_due_ms(&self) -> Option<i64> {
        self.soon.first().map(|(due_ms, _)| *due_ms)
    }

    /// Returns whether the record is now the first.
    pub fn set(&mut self, key: &[u8], old_due_ms: Option<i64>, due_ms: Option<i64>) -> bool {
        let within = |due_ms: Option<i64>| {
            due_ms
                .filter(|due_ms| (*due_ms, key) < (self.horizon.0, &self.horizon.1[..]))
                .map(|due_ms| (due_ms, Key::from(key)))
        };
        let (old, new) = (within(old_due_ms), within(due_ms));
        old.inspect(|old| _ = self.soon.remove(old));
        new.is_some_and(|new| {
            let is_first = self.soon.first().is_none_or(|first| new < *first);
            self.soon.insert(new);
            is_first
        })
    }

    /// `found` must be all that is due between the old horizon and the new.
    pub fn extend(&mut self, horizon: Due, found: impl Iterator<Item = Due>) {
        self.soon.extend(found);
        self.horizon = horizon;
    }

    pub fn take(&mut self, before_ms: i64) -> Option<Key> {
        self.next_due_ms().filter(|due_ms| *due_ms < before_ms)?;
        self.soon.pop_first().map(|(_, key)| key)
    }
}
