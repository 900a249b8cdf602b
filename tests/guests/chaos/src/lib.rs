//! The chaos runs' stage. Each output shows all of its session's state.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use wasmill_sdk::http::Request;
use wasmill_sdk::{Failure, Message, Output, Result, Timer, state, timers};

const FAIL_EVERY: u64 = 100;

/// Each applies to the records whose `seq` is a multiple of it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    deliver_every: u64,
    timer_every: u64,
}

#[derive(Deserialize, Serialize)]
struct Order {
    session: u64,
    seq: u64,
}

#[derive(Default, Deserialize, Serialize)]
struct Totals {
    orders: u64,
    timers: u64,
}

#[derive(Serialize)]
struct Outcome {
    order: Order,
    is_timer: bool,
    totals: Totals,
}

wasmill_sdk::stage!(take, on_timer = fire);

fn take(message: &Message, settings: &Settings) -> Result<Output> {
    let order @ Order { session, seq } = message.json()?;
    let totals = state::update("totals", |totals: &mut Totals| totals.orders += 1)?;
    if seq.is_multiple_of(settings.timer_every) {
        timers::set(&seq.to_string(), Duration::from_secs(1), &order)?;
    }
    if seq.is_multiple_of(settings.deliver_every) {
        Request::post(format!("http://points/{session}/{seq}"))
            .header("idempotency-key", message.id())
            .send()?;
    }
    // Last, so that the retry has all of the above to undo.
    if (session + seq).is_multiple_of(FAIL_EVERY) && message.attempt() == 1 {
        return Err(Failure::transient("on purpose"));
    }
    Output::json(&Outcome {
        order,
        is_timer: false,
        totals,
    })
}

fn fire(timer: &Timer) -> Result<Output> {
    Output::json(&Outcome {
        order: timer.json()?,
        is_timer: true,
        totals: state::update("totals", |totals: &mut Totals| totals.timers += 1)?,
    })
}
