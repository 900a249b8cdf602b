//! Shares a worker between guests that compute for long, and times each by what it was given.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Poll;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, Sleep, sleep};
use wasmtime::UpdateDeadline;

use super::epochs::{TICK, keep_ticking};
use crate::clock;
use crate::upstream::Timing;

/// The first tick may come at once, so two are needed for a short call never to be interrupted.
pub const FIRST_SLICE_TICKS: u64 = 2;

thread_local! {
    /// Lets one interrupted guest through per turn of the worker, however many there are.
    static TURNSTILE: Arc<Mutex<()>> = Arc::default();
}

/// Knows whether an instance's call is interrupted, and so waiting through no fault of its own.
#[derive(Clone, Default)]
pub struct CallClock {
    flags: Arc<Flags>,
    pub requests: Arc<Timing>,
}

#[derive(Default)]
struct Flags {
    interrupted: AtomicBool,
    /// Set when the call goes on after a wait of its own, during which its slice ran out unused.
    has_waited: AtomicBool,
}

impl CallClock {
    pub fn is_interrupted(&self) -> bool {
        self.flags.interrupted.load(Relaxed)
    }

    /// Suspends the guest until the worker has done its other work.
    pub fn interrupt(&self) -> UpdateDeadline {
        if self.flags.has_waited.swap(false, Relaxed) {
            return UpdateDeadline::Continue(FIRST_SLICE_TICKS);
        }
        let (flags, turnstile) = (self.flags.clone(), TURNSTILE.with(Arc::clone));
        UpdateDeadline::YieldCustom(
            1,
            Box::pin(async move {
                flags.interrupted.store(true, Relaxed);
                let _turn = turnstile.lock().await;
                tokio::task::yield_now().await;
                flags.interrupted.store(false, Relaxed);
            }),
        )
    }

    /// `None` if the call took longer than `timeout`, not counting its interruptions or the time
    /// for which its requests were held back.
    ///
    /// The timer starts only when the call first waits, so that a quick one pays nothing for it.
    pub async fn limit<T>(&self, timeout: Duration, call: impl Future<Output = T>) -> Option<T> {
        let mut call = pin!(call);
        let mut timer = None;
        let mut interrupted_at: Option<Instant> = None;
        poll_fn(|cx| {
            let excused = interrupted_at.take().map(|at| at.elapsed());
            self.flags
                .has_waited
                .store(timer.is_some() && excused.is_none(), Relaxed);
            keep_ticking();
            if let Poll::Ready(result) = call.as_mut().poll(cx) {
                return Poll::Ready(Some(result));
            }
            let (timer, credited) =
                timer.get_or_insert_with(|| (Box::pin(sleep(timeout)), self.requests.excused()));
            if let Some(excused) = excused {
                extend(timer, excused);
            }
            if clock::is_simulated() && self.is_interrupted() {
                // Computing does not move a simulated clock, so the deadline comes to meet it.
                let deadline = timer.deadline() - TICK;
                timer.as_mut().reset(deadline);
            }
            loop {
                let is_up = if self.is_interrupted() {
                    *interrupted_at.insert(Instant::now()) >= timer.deadline()
                } else {
                    timer.as_mut().poll(cx).is_ready()
                };
                if !is_up {
                    return Poll::Pending;
                }
                let owed = self.requests.excused().saturating_sub(*credited);
                if owed.is_zero() {
                    self.requests.time_out();
                    return Poll::Ready(None);
                }
                // Rounded up, or a long wait with little time left would wake the worker unceasingly.
                *credited += owed;
                extend(timer, owed.max(TICK));
            }
        })
        .await
    }
}

fn extend(timer: &mut Pin<Box<Sleep>>, by: Duration) {
    let deadline = timer.deadline() + by;
    timer.as_mut().reset(deadline);
}
