//! The clocks that a guest reads in a test.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use wasmtime_wasi::{HostMonotonicClock, HostWallClock, WasiCtxBuilder};

use crate::clock;

/// What each reading adds to the monotonic clock, so that a loop which watches it comes to an end.
const NANOS_PER_READING: u64 = 1_000;

/// Leaves WASI its own clocks unless time is simulated.
pub fn follow_simulation(wasi: &mut WasiCtxBuilder) -> &mut WasiCtxBuilder {
    if clock::is_simulated() {
        wasi.wall_clock(Wall).monotonic_clock(Monotonic::default());
    }
    wasi
}

struct Wall;

impl HostWallClock for Wall {
    fn resolution(&self) -> Duration {
        Duration::from_millis(1)
    }

    fn now(&self) -> Duration {
        Duration::from_millis(clock::now_ms().cast_unsigned())
    }
}

#[derive(Default)]
struct Monotonic {
    readings: AtomicU64,
}

impl HostMonotonicClock for Monotonic {
    fn resolution(&self) -> u64 {
        NANOS_PER_READING
    }

    fn now(&self) -> u64 {
        let readings = self.readings.fetch_add(1, Relaxed) + 1;
        let elapsed = clock::simulated_time().unwrap_or_default();
        (elapsed.as_nanos() as u64).saturating_add(readings * NANOS_PER_READING)
    }
}
