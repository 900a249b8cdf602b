//! A level with a limit, which one thread fills and others empty.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[derive(Debug)]
pub struct Gauge {
    level: AtomicUsize,
    limit: usize,
}

impl Gauge {
    pub fn new(limit: usize) -> Self {
        Self {
            level: AtomicUsize::new(0),
            limit,
        }
    }

    pub fn level(&self) -> usize {
        self.level.load(Relaxed)
    }

    pub fn room(&self) -> usize {
        self.limit.saturating_sub(self.level.load(Relaxed))
    }

    /// May pass the limit, so that nothing is too large ever to get in.
    pub fn add(&self, amount: usize) {
        self.level.fetch_add(amount, Relaxed);
    }

    /// Returns whether this made room in a gauge that had none.
    pub fn subtract(&self, amount: usize) -> bool {
        let before = self.level.fetch_sub(amount, Relaxed);
        before >= self.limit && before - amount < self.limit
    }
}
