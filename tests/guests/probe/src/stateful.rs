//! Orders that use state and timers. The plain probe must not import either.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use wasmill_sdk::{Result, state, timers};

use crate::orders::Orders;
use crate::outputs::Fields;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TimerOrder {
    name: String,
    delay_ms: u64,
    #[serde(default)]
    value: Value,
}

/// Returns what to add to the output.
pub fn apply(orders: &Orders) -> Result<Fields> {
    let mut added = Fields::new();
    for (name, text) in &orders.set {
        state::set_bytes(name, text.as_bytes());
    }
    for (name, length) in &orders.set_bytes {
        state::set_bytes(name, &vec![b'x'; *length]);
    }
    for name in &orders.delete {
        state::delete(name);
    }
    if orders.count {
        let count = state::update("count", |count: &mut u64| *count += 1)?;
        added.push(("count", count.into()));
    }
    for timer in &orders.timers {
        timers::set(
            &timer.name,
            Duration::from_millis(timer.delay_ms),
            &timer.value,
        )?;
    }
    for name in &orders.cancel {
        timers::cancel(name);
    }
    if orders.show_state {
        added.push(("state", state::names().into_iter().map(with_text).collect()));
    }
    Ok(added)
}

fn with_text(name: String) -> (String, Option<String>) {
    let text = state::get_bytes(&name).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    (name, text)
}
