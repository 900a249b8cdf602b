//! Waiting on conditions, never for a guessed time.

use std::fmt::Debug;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

/// Long enough that only a stall reaches it, even on a busy machine.
pub const DEADLINE: Duration = Duration::from_secs(90);

/// Repeats `attempt` until it succeeds. At the deadline, panics with its last error.
#[track_caller]
pub fn wait_for<T, E: Debug>(what: &str, mut attempt: impl FnMut() -> Result<T, E>) -> T {
    let start = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(last) if start.elapsed() > DEADLINE => panic!("gave up on {what}: {last:?}"),
            // Short waits end promptly, and long ones leave the cores to what they wait for.
            Err(_) => sleep(Duration::from_millis(5) + (start.elapsed() / 10).min(SLOWEST_POLL)),
        }
    }
}

const SLOWEST_POLL: Duration = Duration::from_millis(200);

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()).ok_or("not yet"));
}

/// Waits until `measure` has given the same answer for the whole of `period`.
#[track_caller]
pub fn wait_until_steady<T: PartialEq>(
    what: &str,
    period: Duration,
    mut measure: impl FnMut() -> T,
) {
    let (mut last, mut since) = (measure(), Instant::now());
    wait_until(what, || {
        let now = measure();
        if now != last {
            (last, since) = (now, Instant::now());
        }
        since.elapsed() >= period
    });
}

/// The time since 1970, as in traces and record timestamps.
pub fn wall_clock() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap()
}

pub fn wall_clock_ms() -> i64 {
    wall_clock().as_millis() as i64
}
