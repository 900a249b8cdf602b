//! When a failed call is tried again.

use std::time::Duration;

/// How a stage retries its transient failures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RetryPolicy {
    /// Attempts in all, the first included. `None` never gives up.
    pub attempts: Option<u32>,
    /// The longest wait after the first failure. It doubles with each further one.
    pub base: Duration,
    /// Where the doubling stops.
    pub cap: Duration,
}

/// The longest wait that a stage can ask for. A larger request is shortened to it.
pub const MAX_RETRY_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

/// How an attempt failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// May pass later, but no sooner than `after`. A timeout is one.
    Transient {
        after: Duration,
    },
    /// A trap or a memory overrun, for which an earlier message may be to blame.
    Crash,
    Permanent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    RetryAfter(Duration),
    RetryOnFreshInstance,
    DeadLetter,
}

/// The failures of one message at one stage.
#[derive(Clone, Copy, Debug, Default)]
pub struct Attempts {
    failed: u32,
    crashed: bool,
}

impl RetryPolicy {
    /// The wait after that many failures in a row: half of it fixed, and half set by `jitter`,
    /// which is between 0 and 1.
    pub fn back_off(&self, failures: u32, jitter: f64) -> Duration {
        let doubling = 2f64.powi(failures.saturating_sub(1).min(128).cast_signed());
        let longest = (self.base.as_secs_f64() * doubling).min(self.cap.as_secs_f64());
        Duration::try_from_secs_f64(longest * (1.0 + jitter) / 2.0).unwrap_or(self.cap)
    }
}

impl Attempts {
    /// The number of the attempt to make next, from 1.
    pub fn next(&self) -> u32 {
        self.failed.saturating_add(1)
    }

    pub fn fail(&mut self, kind: FailureKind, policy: &RetryPolicy, jitter: f64) -> Verdict {
        self.failed = self.next();
        match kind {
            FailureKind::Transient { after }
                if policy.attempts.is_none_or(|all| self.failed < all) =>
            {
                Verdict::RetryAfter(
                    policy
                        .back_off(self.failed, jitter)
                        .max(after.min(MAX_RETRY_AFTER)),
                )
            }
            FailureKind::Crash if !self.crashed => {
                self.crashed = true;
                Verdict::RetryOnFreshInstance
            }
            _ => Verdict::DeadLetter,
        }
    }
}
