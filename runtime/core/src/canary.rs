//! Which sessions a canary takes, and when it has failed too much.

use std::collections::VecDeque;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// Failed messages below which a canary is never withdrawn.
pub const LEAST_FAILURES: usize = 10;
/// How many of its latest failures are weighed.
const WEIGHED_FAILURES: usize = 500;
/// The part of its messages that a canary may always fail.
const TOLERATED_RATE: f64 = 0.01;
/// How many times as often as the first plugin it may fail.
const TOLERATED_FACTOR: f64 = 2.0;
/// The odds against bad luck alone explaining its failures. Long, as each failure is a new test.
const LEAST_ODDS: f64 = 1e6;

/// The sessions that go to a canary. A larger share holds all the sessions of a smaller one.
///
/// All processes must agree on this, so the derivation must never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    seed: u64,
    basis_points: u16,
}

impl Share {
    pub const ALL_BASIS_POINTS: u16 = 10_000;

    /// The stage's name counts, so that the same few sessions do not meet every canary.
    pub fn new(stage: &str, basis_points: u16) -> Self {
        Self {
            seed: xxh3_64(stage.as_bytes()),
            basis_points,
        }
    }

    pub fn includes(self, session: &[u8]) -> bool {
        xxh3_64_with_seed(session, self.seed) % u64::from(Self::ALL_BASIS_POINTS)
            < self.basis_points.into()
    }

    pub fn percent(self) -> f64 {
        f64::from(self.basis_points) / 100.0
    }
}

/// One side's messages, and how many of them it failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub messages: u64,
    pub failed: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Score {
    pub first: Tally,
    pub canary: Tally,
}

impl Score {
    fn since(self, earlier: Self) -> Self {
        let since = |now: Tally, then: Tally| Tally {
            messages: now.messages.saturating_sub(then.messages),
            failed: now.failed.saturating_sub(then.failed),
        };
        Self {
            first: since(self.first, earlier.first),
            canary: since(self.canary, earlier.canary),
        }
    }

    /// If the canary failed just as often as is tolerated, each failure would be its own with a
    /// known chance. Chernoff's bound then limits the chance of its having this many.
    fn condemns_canary(self) -> bool {
        let (own, other) = (self.canary.failed as f64, self.first.failed as f64);
        // A failure is counted when its message has been settled, which may be much later.
        let (own_messages, other_messages) = (
            own.max(self.canary.messages as f64),
            other.max(self.first.messages as f64),
        );
        if own < LEAST_FAILURES as f64 || own <= TOLERATED_RATE * own_messages {
            return false;
        }
        let weight = TOLERATED_FACTOR * own_messages;
        let (chance, all) = (weight / (weight + other_messages), own + other);
        let surprise = |count: f64, chance: f64| {
            if count > 0.0 {
                count * (count / (all * chance)).ln()
            } else {
                0.0
            }
        };
        own > chance * all
            && surprise(own, chance) + surprise(other, 1.0 - chance) > LEAST_ODDS.ln()
    }
}

/// Weighs every recent stretch, so that a long good run does not hide a canary that turns bad.
#[derive(Debug)]
pub struct Judge {
    /// The score at the start, and at each of the canary's failures.
    marks: VecDeque<Score>,
}

impl Default for Judge {
    fn default() -> Self {
        Self {
            marks: [Score::default()].into(),
        }
    }
}

impl Judge {
    /// Takes the score after a failure of the canary. Gives the stretch that condemns it, if any.
    pub fn hear_failure(&mut self, score: Score) -> Option<Score> {
        let mut stretches = self.marks.iter().map(|mark| score.since(*mark));
        let evidence = stretches.find(|stretch| stretch.condemns_canary());
        if self.marks.len() == WEIGHED_FAILURES {
            self.marks.pop_front();
        }
        self.marks.push_back(score);
        evidence
    }
}
