//! The state records that one worker's lanes have used lately, and all that they have changed
//! which is not yet on disk. A session's next record reads its writes from here at once.

use std::mem;
use std::sync::Arc;

use hashbrown::HashMap;
use tokio::sync::oneshot;
use wasmill_core::message::Key;

use crate::state::{Lookup, Value, footprint};

#[derive(Default)]
pub struct Recent {
    records: HashMap<Key, Held>,
    bytes: usize,
    /// What the last sweep had to leave, so that sweeps stay rare however much that is.
    bytes_after_sweep: usize,
    unsent: Vec<Lookup>,
    /// Lookups that have been asked for and not yet answered.
    pub lookups: usize,
}

struct Held {
    value: Value,
    used_since_sweep: bool,
}

impl Recent {
    pub fn get(&mut self, key: &Key) -> Option<Value> {
        let held = self.records.get_mut(key)?;
        held.used_since_sweep = true;
        Some(held.value.clone())
    }

    pub fn put(&mut self, key: &Key, value: Value) {
        self.bytes += footprint(key, &value);
        match self.records.get_mut(key) {
            Some(held) => self.bytes -= footprint(key, &mem::replace(&mut held.value, value)),
            None => drop(self.records.insert(
                key.clone(),
                Held {
                    value,
                    used_since_sweep: false,
                },
            )),
        }
    }

    pub fn ask(&mut self, key: &Key) -> oneshot::Receiver<Option<Value>> {
        let (answer, receiver) = oneshot::channel();
        self.unsent.push(Lookup {
            key: key.clone(),
            answer,
        });
        self.lookups += 1;
        receiver
    }

    pub fn has_unsent(&self) -> bool {
        !self.unsent.is_empty()
    }

    pub fn take_unsent(&mut self) -> Vec<Lookup> {
        mem::take(&mut self.unsent)
    }

    /// Forgets what the disk has, beginning with what has not been used again.
    pub fn shrink_to(&mut self, budget: usize) {
        if self.bytes <= budget.max(self.bytes_after_sweep + budget / 4) {
            return;
        }
        let mut spare = budget / 2;
        self.records.retain(
            |key,
             Held {
                 value,
                 used_since_sweep,
             }| {
                let bytes = footprint(key, value);
                let is_on_disk = Arc::get_mut(value).is_some();
                if mem::take(used_since_sweep) && is_on_disk && spare >= bytes {
                    spare -= bytes;
                } else if is_on_disk {
                    self.bytes -= bytes;
                    return false;
                }
                true
            },
        );
        self.bytes_after_sweep = self.bytes;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_stays_until_its_way_to_disk_has_let_go_of_it() {
        let mut recent = Recent::default();
        let (changed, other) = (Key::from(b"changed"), Key::from(b"other"));
        let on_its_way: Value = vec![1].into();
        recent.put(&changed, on_its_way.clone());
        recent.put(&other, vec![2].into());

        recent.shrink_to(0);
        assert_eq!(recent.get(&changed), Some(on_its_way));
        assert_eq!(recent.get(&other), None);

        recent.put(&other, vec![2].into());
        recent.shrink_to(0);
        assert_eq!((recent.get(&changed), recent.bytes), (None, 0));
    }
}
