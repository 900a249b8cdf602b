//! Orders that keep a call from succeeding.

use std::time::Duration;

use wasmill_sdk::{Failure, Message, Result};

use crate::orders::{Hold, Orders};
use crate::report::wall_clock;

pub fn hold(orders: &Orders) -> Result<()> {
    match orders.hold {
        Some(Hold::Sleep) => std::thread::sleep(Duration::from_secs(60 * 60)),
        Some(Hold::Fail) => return Err(Failure::transient("probe is held")),
        None => {}
    }
    Ok(())
}

pub fn apply(orders: &Orders, message: &Message) -> Result<()> {
    let before_attempt = |limit: Option<u32>| limit.is_some_and(|limit| message.attempt() < limit);
    let transient = |reason: &str| {
        Err(Failure::Transient {
            reason: reason.into(),
            after: orders.after_ms.map(Duration::from_millis),
        })
    };

    if orders.trap || before_attempt(orders.trap_until_attempt) {
        panic!("probe trap");
    }
    if orders
        .fail_until_wall_ms
        .is_some_and(|ms| wall_clock() < Duration::from_millis(ms))
    {
        return transient("probe fails until a later time");
    }
    if before_attempt(orders.fail_until_attempt) {
        return transient("probe fails until a later attempt");
    }
    if let Some(reason) = &orders.transient {
        return transient(reason);
    }
    if let Some(reason) = &orders.permanent {
        let padding = "x".repeat(orders.reason_bytes.saturating_sub(reason.len()));
        return Err(Failure::permanent(format!("{reason}{padding}")));
    }
    Ok(())
}
