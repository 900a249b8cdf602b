//! The ticks by which guests are interrupted. They pause while no guest runs.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use wasmtime::Engine;

pub const TICK: Duration = Duration::from_millis(5);
/// Ticks between two looks at whether any guest has run.
const BURST: usize = 40;
/// Bounds what a missed wake-up can cost.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

static GUEST_HAS_RUN: AtomicBool = AtomicBool::new(false);
static PAUSE: (Mutex<()>, Condvar) = (Mutex::new(()), Condvar::new());

pub fn start_ticking(engine: &Engine) -> std::io::Result<()> {
    let engine = engine.weak();
    thread::Builder::new()
        .name("epochs".into())
        .spawn(move || {
            loop {
                let mut lock = PAUSE.0.lock();
                let has_run = GUEST_HAS_RUN.swap(false, Relaxed);
                if !has_run {
                    PAUSE.1.wait_for(&mut lock, LONGEST_PAUSE);
                }
                let ticks = if has_run || GUEST_HAS_RUN.load(Relaxed) {
                    BURST
                } else {
                    1
                };
                drop(lock);
                for _ in 0..ticks {
                    thread::sleep(TICK);
                    let Some(engine) = engine.upgrade() else {
                        return;
                    };
                    engine.increment_epoch();
                }
            }
        })?;
    Ok(())
}

/// Call it before a guest runs, or runs on.
#[inline]
pub fn keep_ticking() {
    if !GUEST_HAS_RUN.load(Relaxed) {
        let _lock = PAUSE.0.lock();
        GUEST_HAS_RUN.store(true, Relaxed);
        PAUSE.1.notify_all();
    }
}
