//! The wall clock that timers and timestamps go by.

#[cfg(target_os = "linux")]
mod precise;

use std::cell::Cell;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use tokio::time::{Instant, sleep_until};

/// 2030-01-01T00:00:00Z.
const SIMULATION_START_MS: i64 = 1_893_456_000_000;

static JUMPED_MS: AtomicI64 = AtomicI64::new(0);

thread_local! {
    static SIMULATION_START: Cell<Option<Instant>> = const { Cell::new(None) };
}

pub fn now_ms() -> i64 {
    if let Some(elapsed) = simulated_time() {
        return SIMULATION_START_MS + elapsed.as_millis() as i64;
    }
    let elapsed = SystemTime::UNIX_EPOCH.elapsed();
    elapsed.map_or(0, |elapsed| elapsed.as_millis() as i64) + JUMPED_MS.load(Relaxed)
}

/// Timers that are due before this may fire. A real millisecond must have passed first, but a
/// simulated one takes no time, and so a repeating timer does not drift in a test.
pub fn alarm_ms() -> i64 {
    now_ms() + i64::from(is_simulated())
}

/// Tokio's timers are up to two milliseconds late, which matters only to a short wait.
pub async fn sleep_closely(wait: Duration) {
    let deadline = Instant::now() + wait;
    #[cfg(target_os = "linux")]
    if !is_simulated() && precise::suits(wait) && precise::sleep(wait).await.is_ok() {
        return;
    }
    sleep_until(deadline).await;
}

/// Moves this process's clock forward. Only for runs that never touch Kafka.
pub fn jump_to(time_ms: i64) {
    JUMPED_MS.fetch_add((time_ms - now_ms()).max(0), Relaxed);
}

/// From now on this thread goes by its runtime's paused clock, which moves only when all of its
/// tasks wait. So all that depends on time must run on this thread, in a `LocalSet`.
pub fn simulate() {
    SIMULATION_START.set(Some(Instant::now()));
}

pub fn is_simulated() -> bool {
    SIMULATION_START.get().is_some()
}

/// The time since [`simulate`], if this thread has called it.
pub fn simulated_time() -> Option<Duration> {
    SIMULATION_START.get().map(|start| start.elapsed())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_close_sleep_of_any_length_ends_and_is_never_early() {
        for wait in [0, 1, 700, 3_000, 3_001].map(Duration::from_micros) {
            let began = Instant::now();
            sleep_closely(wait).await;
            assert!(began.elapsed() >= wait, "{wait:?}");
        }
    }
}
