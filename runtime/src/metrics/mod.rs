//! What a pipeline has done. Each event is counted in one place.

mod canary;
mod histogram;
mod ingest;
mod restore;
mod stage;

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use parking_lot::Mutex;

pub use self::canary::{CanaryMetrics, SideMetrics};
pub use self::histogram::{BOUNDS_S, Distribution, Histogram};
pub use self::ingest::{Backlog, INGEST};
pub use self::restore::RestoreMetrics;
pub use self::stage::{Ending, StageMetrics};

static IS_WATCHED: AtomicBool = AtomicBool::new(false);

/// Has pipelines that start from now on also measure each call, which only the admin server shows.
pub fn watch() {
    IS_WATCHED.store(true, Relaxed);
}

pub fn is_watched() -> bool {
    IS_WATCHED.load(Relaxed)
}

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
    /// Offsets that the broker deleted before they were processed.
    pub lost: Count,
    /// Dead letters that ran again, whatever came of it.
    pub redriven: Count,
    /// Messages that were parked behind a dead letter.
    pub parked: Count,
    pub commits: Histogram,
    pub failed_commits: Count,
    /// Why commits are failing, until one succeeds.
    pub commit_error: Mutex<Option<String>>,
}
