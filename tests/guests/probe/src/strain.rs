//! Orders that use up time, memory or the host's buffers.

use std::hint::black_box;
use std::time::{Duration, Instant};

use wasip2::clocks::monotonic_clock;
use wasip2::random::random;
use wasmill_sdk::log;

use crate::orders::Orders;

/// Returns the memory of `allocate_mib`, for the caller to hold.
pub fn apply(orders: &Orders) -> Vec<u8> {
    let allocate = || touched(orders.allocate_mib.saturating_mul(1 << 20));
    let held_asleep = orders.sleep_ms.map(|ms| {
        let held = allocate();
        std::thread::sleep(Duration::from_millis(ms));
        held
    });
    if let Some(ms) = orders.spin_ms {
        let start = Instant::now();
        while start.elapsed() < Duration::from_millis(ms) {}
    }
    if orders.spin {
        spin();
    }
    let held = held_asleep.unwrap_or_else(allocate);
    touched(orders.leak_kib.saturating_mul(1 << 10)).leak();
    if orders.log_forever {
        forever(|| log::info("probe logs for ever"));
    }
    if orders.print_forever {
        forever(|| println!("probe prints for ever"));
    }
    if let Some(text) = &orders.print {
        println!("{text}");
    }
    if orders.open_resources {
        forever(|| std::mem::forget(monotonic_clock::subscribe_duration(0)));
    }
    if let Some(count) = orders.random_bytes {
        black_box(random::get_random_bytes(count));
    }
    if orders.recurse {
        black_box(recurse(0));
    }
    held
}

pub fn spin() -> ! {
    forever(std::hint::spin_loop)
}

fn forever(action: impl Fn()) -> ! {
    loop {
        action();
    }
}

/// Filled with ones, since pages of zeroes may never be written.
fn touched(bytes: usize) -> Vec<u8> {
    black_box(vec![1; bytes])
}

#[expect(unconditional_recursion, reason = "it must overflow the stack")]
fn recurse(depth: u64) -> u64 {
    black_box(recurse(black_box(depth + 1)))
}
