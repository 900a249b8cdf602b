//! Holds back the requests of all threads while an upstream is down.

mod evidence;
mod judge;
mod probes;
#[cfg(test)]
mod tests;

use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::time::{Instant, sleep, sleep_until};

pub use self::evidence::{Blame, Fault, Queue, Report, Setback, Standing, Ticket};
use self::judge::Judge;
use super::rate::TIMER_SLACK;

/// How often the first of a queue, and a failure in doubt, look again. Successes then wake nobody.
const LOOK_AGAIN: Duration = Duration::from_millis(10);
/// How long a call that is woken to probe has to do so, before the next is woken too.
const TIME_TO_PROBE: Duration = Duration::from_millis(100);
/// The time between two calls let go just after the breaker closes.
const FIRST_GAP: Duration = Duration::from_millis(20);
/// How soon that gap halves. A thousand calls are let go in about a second and a half.
const GAP_HALF_LIFE: Duration = Duration::from_millis(250);

pub struct Breaker {
    judge: Mutex<Judge>,
    /// Each lock is a queue, and guards the time at which its next call may go.
    queues: [tokio::sync::Mutex<Instant>; 2],
}

impl Breaker {
    pub fn new(upstream: &str, patience: Duration) -> Self {
        Self {
            judge: Mutex::new(Judge::new(upstream, patience)),
            queues: [Instant::now(); 2].map(tokio::sync::Mutex::new),
        }
    }

    pub fn judge(&self) -> MutexGuard<'_, Judge> {
        self.judge.lock()
    }

    /// Ends when a request is likely to be admitted. It reserves nothing, so a call that is woken
    /// and then sends no request blocks nobody.
    pub async fn turn(&self, queue: Queue) {
        let mut next = self.queues[queue as usize].lock().await;
        if *next > Instant::now() {
            sleep_until(*next).await;
        }
        loop {
            let now = Instant::now();
            if let Some(gap) = self.gap(queue, now) {
                *next = (*next).max(now.checked_sub(TIMER_SLACK).unwrap_or(now)) + gap;
                return;
            }
            sleep(LOOK_AGAIN).await;
        }
    }

    /// `None` if no call may go now. Otherwise how long the one after it must wait.
    fn gap(&self, queue: Queue, now: Instant) -> Option<Duration> {
        let judge = self.judge();
        if judge.is_open() {
            return judge.would_admit(queue, now).then_some(TIME_TO_PROBE);
        }
        Some(judge.closed_at.map_or(Duration::ZERO, |closed_at| {
            FIRST_GAP.mul_f64(0.5f64.powf((now - closed_at).div_duration_f64(GAP_HALF_LIFE)))
        }))
    }

    /// Waits, for two seconds at most, until other requests show whose fault a failure was.
    pub async fn blame(&self, setback: &Setback) -> Blame {
        loop {
            if let Some(blame) = self.judge().blame(setback, Instant::now()) {
                return blame;
            }
            sleep(LOOK_AGAIN).await;
        }
    }
}
