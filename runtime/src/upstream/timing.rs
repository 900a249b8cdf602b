//! What a call's timeout and its requests must know of each other.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// One for each instance.
#[derive(Default)]
pub struct Timing(Mutex<State>);

#[derive(Default)]
struct State {
    waiting: usize,
    since: Option<Instant>,
    waited: Duration,
    timed_out: bool,
}

/// Stops the call's clock for as long as it lives.
pub struct Excuse<'a>(&'a Timing);

impl Timing {
    /// For how long, in all, some request has been held back by the host.
    pub fn excused(&self) -> Duration {
        let state = self.0.lock();
        state.waited + state.since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Must come before the call is dropped, so that its open requests count as timed out.
    pub fn time_out(&self) {
        self.0.lock().timed_out = true;
    }

    pub(super) fn has_timed_out(&self) -> bool {
        self.0.lock().timed_out
    }

    pub(super) fn excuse(&self) -> Excuse<'_> {
        let mut state = self.0.lock();
        state.waiting += 1;
        state.since.get_or_insert_with(Instant::now);
        Excuse(self)
    }
}

impl Drop for Excuse<'_> {
    fn drop(&mut self) {
        let mut state = self.0.0.lock();
        state.waiting -= 1;
        if state.waiting == 0
            && let Some(since) = state.since.take()
        {
            state.waited += since.elapsed();
        }
    }
}
