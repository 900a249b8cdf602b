//! How far a pipeline has come in reading its state back.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::Count;

#[derive(Debug, Default)]
pub struct RestoreMetrics {
    /// Records of the state topic that were read.
    pub records: Count,
    /// Of each partition that is being restored.
    pub percents: Mutex<BTreeMap<i32, u8>>,
}

/// Takes its partitions off the list when it is dropped, however their restore ended.
pub struct Underway<'a>(&'a RestoreMetrics, &'a [i32]);

impl RestoreMetrics {
    pub fn underway<'a>(&'a self, partitions: &'a [i32]) -> Underway<'a> {
        self.percents
            .lock()
            .extend(partitions.iter().map(|partition| (*partition, 0)));
        Underway(self, partitions)
    }
}

impl Underway<'_> {
    pub fn report(&self, partition: i32, percent: u8) {
        self.0.percents.lock().insert(partition, percent);
    }

    pub fn end(&self, partition: i32) {
        self.0.percents.lock().remove(&partition);
    }
}

impl Drop for Underway<'_> {
    fn drop(&mut self) {
        self.1.iter().for_each(|partition| self.end(*partition));
    }
}
