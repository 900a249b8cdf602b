//! What the two sides of a canary have done.

use super::Count;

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
