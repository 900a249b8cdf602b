//! Keeps an event that can happen for every record from flooding the log.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

const WINDOW: Duration = Duration::from_secs(5);
const LINES_A_SECOND: usize = 2;

#[derive(Debug)]
pub struct Throttle(Mutex<Window>);

#[derive(Debug)]
struct Window {
    lines: usize,
    began: Option<Instant>,
    logged: usize,
    skipped: u64,
}

/// Leave to log one line.
pub struct Turn {
    /// Events since the last line that were not logged, if any.
    pub skipped: Option<u64>,
}

impl Throttle {
    pub const fn new() -> Self {
        Self::at_rate(LINES_A_SECOND)
    }

    pub const fn at_rate(lines_a_second: usize) -> Self {
        Self(Mutex::new(Window {
            lines: lines_a_second * WINDOW.as_secs() as usize,
            began: None,
            logged: 0,
            skipped: 0,
        }))
    }

    pub fn turn(&self) -> Option<Turn> {
        let mut window = self.0.lock();
        if window.began.is_none_or(|began| began.elapsed() >= WINDOW) {
            (window.began, window.logged) = (Some(Instant::now()), 0);
        }
        if window.logged == window.lines {
            window.skipped += 1;
            return None;
        }
        window.logged += 1;
        let skipped = std::mem::take(&mut window.skipped);
        Some(Turn {
            skipped: (skipped > 0).then_some(skipped),
        })
    }
}
