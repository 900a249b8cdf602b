//! The wall clock that timers and timestamps go by.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::SystemTime;

static JUMPED_MS: AtomicI64 = AtomicI64::new(0);

pub fn now_ms() -> i64 {
    let elapsed = SystemTime::UNIX_EPOCH.elapsed();
    elapsed.map_or(0, |elapsed| elapsed.as_millis() as i64) + JUMPED_MS.load(Relaxed)
}

/// Moves this process's clock forward. Only for runs that never touch Kafka.
pub fn jump_to(time_ms: i64) {
    JUMPED_MS.fetch_add((time_ms - now_ms()).max(0), Relaxed);
}
