//! Spaces out the requests of all threads to one upstream.

use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::config::Rate;

/// Timers fire late. Turns missed by this much are made up, or high rates could not be reached.
pub const TIMER_SLACK: Duration = Duration::from_millis(5);

pub struct RateLimit {
    interval: Duration,
    /// How far ahead of an even pace a request may start.
    head_start: Duration,
    /// When the next request is due at an even pace. The lock is the queue, so a caller that is
    /// cancelled while it waits uses up no turn.
    due: Mutex<Instant>,
}

impl RateLimit {
    pub fn new(Rate { interval, burst }: Rate) -> Self {
        Self {
            interval,
            head_start: interval.saturating_mul(burst - 1).max(TIMER_SLACK),
            due: Mutex::new(Instant::now()),
        }
    }

    pub async fn turn(&self) {
        let mut due = self.due.lock().await;
        let now = Instant::now();
        let early = due.saturating_duration_since(now);
        if early > self.head_start {
            sleep_until(now + (early - self.head_start)).await;
        }
        *due = Instant::now().max(*due) + self.interval;
    }
}
