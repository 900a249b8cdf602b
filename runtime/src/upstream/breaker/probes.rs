//! When an open breaker lets a request through.

use std::time::Duration;

use humantime::{FormattedDuration, format_duration};
use tokio::time::Instant;

use super::Queue;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
pub const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub struct Probes {
    opened_at: Instant,
    pub logged_at: Instant,
    longest_pause: Duration,
    queues: [Pace; 2],
}

#[derive(Clone, Copy)]
struct Pace {
    pause: Duration,
    due: Instant,
    /// The number of the probe that is under way, and its start.
    out: Option<(u64, Instant)>,
}

impl Probes {
    pub fn new(now: Instant, patience: Duration) -> Self {
        let pace = Pace {
            pause: FIRST_PAUSE,
            due: now + FIRST_PAUSE,
            out: None,
        };
        Self {
            opened_at: now,
            logged_at: now,
            longest_pause: (patience / 10).clamp(FIRST_PAUSE, LONGEST_PAUSE),
            queues: [pace; 2],
        }
    }

    /// For how long the breaker has been open, to the millisecond.
    pub fn age(&self, now: Instant) -> FormattedDuration {
        format_duration(Duration::from_millis(
            (now - self.opened_at).as_millis() as u64
        ))
    }

    pub fn is_due(&self, queue: Queue, now: Instant) -> bool {
        let [untried, tried] = self.queues;
        // A message that hangs the upstream must not hold up the others for its whole timeout.
        let may_pass = |(_, start)| queue == Queue::Untried && now >= start + LONGEST_PAUSE;
        untried.out.is_none()
            && tried.out.is_none_or(may_pass)
            && now >= self.queues[queue as usize].due
    }

    pub fn start(&mut self, queue: Queue, request: u64, now: Instant) {
        self.queues[queue as usize].out = Some((request, now));
    }

    /// Notes that a request ended without success, and says whether it was a probe.
    pub fn end(&mut self, request: u64, now: Instant) -> bool {
        let is_it = |pace: &&mut Pace| pace.out.is_some_and(|(number, _)| number == request);
        let Some(pace) = self.queues.iter_mut().find(is_it) else {
            return false;
        };
        pace.pause = (pace.pause * 2).min(self.longest_pause);
        (pace.due, pace.out) = (now + pace.pause, None);
        true
    }
}
