//! What one stage's calls have come to, and how long they took.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::Instant;

use super::{Count, Distribution, Histogram};

/// Reading the clock would add a few percent to a call that is as quick as this.
const QUICK: Duration = Duration::from_micros(20);
/// So after a quick call, this many are not timed, on average. The next stands for them too.
const UNTIMED_CALLS: usize = 16;

#[derive(Clone, Copy)]
pub enum Ending {
    Success,
    Transient,
    Permanent,
    Crash,
    /// It met an open breaker or had no room to grow, and spent no attempt.
    Postponed,
}

impl Ending {
    /// In the order of the variants.
    pub const NAMES: [&str; 5] = ["success", "transient", "permanent", "crash", "postponed"];
}

/// Lasts through reloads. Each worker has a part of its own, since every call adds to it.
#[derive(Debug)]
pub struct StageMetrics(Box<[WorkerPart]>);

#[derive(Debug, Default)]
#[repr(align(128))]
struct WorkerPart {
    endings: [Count; Ending::NAMES.len()],
    dead_letters: Count,
    latency: Histogram,
    to_skip: AtomicUsize,
    skipped: AtomicUsize,
}

/// When a call began, and how many calls it stands for.
pub struct Stopwatch(Instant, usize);

impl StageMetrics {
    pub fn new(workers: usize) -> Self {
        Self((0..workers).map(|_| WorkerPart::default()).collect())
    }

    pub fn begin(&self, worker: usize) -> Option<Stopwatch> {
        let part = &self.0[worker];
        let skipped = part.skipped.load(Relaxed);
        if skipped < part.to_skip.load(Relaxed) {
            part.skipped.store(skipped + 1, Relaxed);
            return None;
        }
        part.skipped.store(0, Relaxed);
        part.to_skip.store(0, Relaxed);
        Some(Stopwatch(Instant::now(), skipped + 1))
    }

    pub fn end(&self, worker: usize, stopwatch: Option<Stopwatch>, ending: Ending) {
        let part = &self.0[worker];
        part.endings[ending as usize].add(1);
        if let Some(Stopwatch(began, weight)) = stopwatch {
            let took = began.elapsed();
            part.latency.note(took, weight);
            if took < QUICK {
                // Random, or a pattern in the input could always hide the same kind of call.
                part.to_skip
                    .store(fastrand::usize(..=2 * UNTIMED_CALLS), Relaxed);
            }
        }
    }

    pub fn note_dead_letter(&self, worker: usize) {
        self.0[worker].dead_letters.add(1);
    }

    pub fn endings(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let total = |ending: usize| self.0.iter().map(|part| part.endings[ending].get()).sum();
        Ending::NAMES
            .into_iter()
            .enumerate()
            .map(move |(ending, name)| (name, total(ending)))
    }

    pub fn dead_letters(&self) -> u64 {
        self.0.iter().map(|part| part.dead_letters.get()).sum()
    }

    pub fn latency(&self) -> Distribution {
        Distribution::of(self.0.iter().map(|part| &part.latency))
    }
}
