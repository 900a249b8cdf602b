//! The wall clock that timers and timestamps go by.

use std::cell::Cell;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use tokio::time::{Instant, sleep};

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

/// Tokio rounds a deadline up to a millisecond, and then the time left until it. This saves one of the two.
pub async fn sleep_closely(wait: Duration) {
    let began = Instant::now();
    sleep(wait.saturating_sub(Duration::from_millis(1))).await;
    while began.elapsed() < wait {
        sleep(Duration::from_nanos(1)).await;
    }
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
