//! Looks at a job's state: in its outputs, its topic, its cache, and through the commands.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::mill::shared_cache;
use super::{Config, Invocation, Job, Mill, Record, wait_for, wait_until, wall_clock_ms};

pub const HOUR_MS: u64 = 3_600_000;

/// The second byte of a key in the state topic.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Kind {
    Anchor = b'a',
    DoneSet = b'd',
    Hold = b'h',
    Mark = b'm',
    Parked = b'p',
    Session = b's',
}

/// One field of each record's JSON value, as an array.
pub fn field(records: &[Record], name: &str) -> Value {
    records
        .iter()
        .map(|record| record.json()[name].clone())
        .collect()
}

/// A turn's label with what [`counter`](super::counter) added, as in `a/0=1`. Sorted.
pub fn counts(records: &[Record]) -> Vec<String> {
    let count = |record: &Record| format!("{}={}", record.label(), record.json()["count"]);
    let mut counts: Vec<_> = records.iter().map(count).collect();
    counts.sort();
    counts
}

/// An entry for the `timers` order, whose firing obeys `orders`.
pub fn timer(name: &str, delay_ms: u64, orders: Value) -> Value {
    json!({"name": name, "delay_ms": delay_ms, "value": {"probe": orders}})
}

/// The names of the timers among these outputs.
pub fn fired(records: &[Record]) -> Vec<String> {
    let name = |record: &Record| Some(record.json()["timer"].as_str()?.to_owned());
    records.iter().filter_map(name).collect()
}

pub fn wait_until_time(time_ms: i64) {
    wait_until("the time to come", || wall_clock_ms() > time_ms);
}

pub fn files_under(path: &Path) -> Vec<PathBuf> {
    if path.is_file() {
        return vec![path.into()];
    }
    let entries = fs::read_dir(path).unwrap();
    entries
        .flat_map(|entry| files_under(&entry.unwrap().path()))
        .collect()
}

impl Record {
    pub fn is(&self, kind: Kind) -> bool {
        self.key.as_ref().is_some_and(|key| key[1] == kind as u8)
    }
}

impl Job {
    /// What compaction would leave of this kind in the state topic.
    pub fn stored(&self, kind: Kind) -> Vec<Record> {
        let log = self.kafka.read(&self.topic("state")).into_iter();
        let latest: BTreeMap<_, _> = log.map(|record| (record.key.clone(), record)).collect();
        latest
            .into_values()
            .filter(|record| record.is(kind) && record.value.is_some())
            .collect()
    }

    /// Every transaction of a stateful partition 0 moves this on.
    pub fn state_end(&self) -> i64 {
        self.kafka.end_offset(&self.topic("state"), 0)
    }

    pub fn cache(&self) -> PathBuf {
        shared_cache().join("wasmill/state").join(&self.group)
    }

    pub fn delete_cache(&self) {
        // A running process may add a file in the meantime.
        wait_for("the cache to go", || fs::remove_dir_all(self.cache()));
    }

    pub fn reset(&self, config: &Config, arguments: &str) -> Invocation {
        self.command("reset", config)
            .args(arguments.split_whitespace())
    }

    /// Expects `run` to stop by itself with an error that has all of `words`.
    #[track_caller]
    pub fn assert_refuses_to_run(&self, config: &Config, words: &[&str]) {
        let mill = self.command("run", config).soon_exits_with(1);
        words.iter().for_each(|word| mill.assert_says(word));
    }

    #[track_caller]
    pub fn wait_for_outputs(&self, mill: &Mill, count: usize) {
        mill.wait_until(&format!("{count} outputs"), || {
            self.outputs().len() >= count
        });
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        // Most jobs have none.
        drop(fs::remove_dir_all(self.cache()));
    }
}
