//! What a pipeline has done. Each event is counted in one place.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};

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

/// Adds one to a count for as long as it lives, so that a cancelled wait leaves no trace.
pub struct Counted<'a>(&'a AtomicUsize);

impl<'a> Counted<'a> {
    pub fn new(count: &'a AtomicUsize) -> Self {
        count.fetch_add(1, SeqCst);
        Self(count)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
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

/// What one side of a canary has done on one worker, on a cache line of its own.
#[derive(Debug, Default)]
#[repr(align(128))]
pub struct SideCounts {
    /// Messages that it was given, however many attempts each took.
    pub messages: Count,
    /// Those that it failed at least once, less those that both sides failed for good.
    pub failed: Count,
    /// Attempts, and those of them that failed.
    pub calls: Count,
    pub failed_calls: Count,
}

/// One side of a canary. Each worker has its own counts, since every call adds to them.
#[derive(Debug)]
pub struct SideMetrics(pub Box<[SideCounts]>);

impl SideMetrics {
    pub fn total(&self, count: impl Fn(&SideCounts) -> &Count) -> u64 {
        self.0.iter().map(|counts| count(counts).get()).sum()
    }
}

/// A stage's two plugins, from when its canary was loaded.
#[derive(Debug)]
pub struct CanaryMetrics {
    pub first: SideMetrics,
    pub canary: SideMetrics,
    /// Messages that the canary gave up on, and that went to the first plugin.
    pub handed_back: Count,
}

impl CanaryMetrics {
    pub fn new(workers: usize) -> Self {
        let side = || SideMetrics((0..workers).map(|_| SideCounts::default()).collect());
        Self {
            first: side(),
            canary: side(),
            handed_back: Count::default(),
        }
    }
}
