//! Finds the latest record of each key of a log that compaction has yet to reach, in bounded memory.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use crate::topics::kafka::StateRecord;

/// Keys that are tracked at once, which fill a table of 50 MiB. More take further readings.
pub const TRACKED_KEYS: usize = 1_800_000;

pub type Visitor<'a> = &'a mut dyn FnMut(StateRecord<'_>) -> anyhow::Result<()>;

/// Visits each record that is its key's latest, is no tombstone, and is `wanted`.
///
/// `read` must go through the same records each time. A reading finds the offsets for a range of
/// key hashes, which it halves whenever it holds too many, and the next one visits them.
pub fn visit_latest(
    read: impl Fn(Visitor<'_>) -> anyhow::Result<()>,
    tracked_keys: usize,
    wanted: impl Fn(&[u8], &[u8]) -> bool,
    visit: Visitor<'_>,
) -> anyhow::Result<()> {
    let hashers = [RandomState::new(), RandomState::new()];
    let mut next = Some(0u64);
    while let Some(first) = next {
        let mut last = u64::MAX;
        // With 128 bits, no two keys meet.
        let mut latest = HashMap::<[u64; 2], i64>::new();
        read(&mut |StateRecord { offset, key, value }| {
            let place = hashers[0].hash_one(key);
            if !(first..=last).contains(&place) {
                return Ok(());
            }
            let hash = [place, hashers[1].hash_one(key)];
            if value.is_some_and(|value| wanted(key, value)) {
                latest.insert(hash, offset);
            } else {
                latest.remove(&hash);
            }
            while latest.len() > tracked_keys {
                last = first.midpoint(last);
                latest.retain(|[place, _], _| *place <= last);
            }
            Ok(())
        })?;
        next = last.checked_add(1);

        let mut offsets: Vec<i64> = latest.into_values().collect();
        if !offsets.is_empty() {
            offsets.sort_unstable();
            read(&mut |record| match offsets.binary_search(&record.offset) {
                Ok(_) => visit(record),
                Err(_) => Ok(()),
            })?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn the_same_records_are_visited_however_few_keys_are_tracked() {
        let mut random = fastrand::Rng::with_seed(1);
        let log: Vec<([u8; 1], Option<[u8; 1]>)> = (0..2000)
            .map(|_| {
                (
                    [random.u8(..)],
                    Some([random.u8(..4)]).filter(|[value]| *value > 0),
                )
            })
            .collect();
        let by_key: BTreeMap<_, _> = (0..)
            .zip(&log)
            .map(|(offset, (key, value))| (key, (offset, value)))
            .collect();
        let mut expected: Vec<i64> = by_key
            .into_values()
            .filter(|(_, value)| **value > Some([1]))
            .map(|(offset, _)| offset)
            .collect();
        expected.sort_unstable();

        let read = |each: Visitor<'_>| {
            (0..).zip(&log).try_for_each(|(offset, (key, value))| {
                each(StateRecord {
                    offset,
                    key,
                    value: value.as_ref().map(|value| &value[..]),
                })
            })
        };
        for tracked_keys in [3, 50, 1000] {
            let mut visited = Vec::new();
            visit_latest(read, tracked_keys, |_, value| value[0] > 1, &mut |record| {
                visited.push(record.offset);
                Ok(())
            })
            .unwrap();
            visited.sort_unstable();
            assert_eq!(visited, expected, "with {tracked_keys} tracked");
        }
    }
}
