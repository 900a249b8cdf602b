//! What a pipeline has done. Each event is counted in one place.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Debug, Default)]
pub struct Count(AtomicU64);

impl Count {
    pub fn add(&self, amount: usize) {
        self.0.fetch_add(amount as u64, Relaxed);
    }

    pub fn subtract(&self, amount: usize) {
        self.0.fetch_sub(amount as u64, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[derive(Debug, Default)]
pub struct PipelineMetrics {
    /// Records handed to a lane.
    pub read: Count,
    /// Records whose chain came to its end.
    pub finished: Count,
    /// Finished records that a transaction made permanent.
    pub committed: Count,
    /// Committed outputs.
    pub written: Count,
    /// Committed dead letters.
    pub dead_letters: Count,
    pub retries: Count,
    /// Records that dedup dropped.
    pub duplicates: Count,
    /// Timers that fired.
    pub timers: Count,
    /// Records whose chain is waiting: in a call, in back-off, or for an instance.
    pub in_flight: Count,
}
