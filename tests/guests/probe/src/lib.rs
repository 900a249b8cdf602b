//! A stage that does as each message orders, well or badly, so that tests can drive the host.
//! `../README.md` lists the settings and orders.

#![cfg(target_os = "wasi")]

mod failures;
mod orders;
mod outputs;
mod report;
mod settings;
mod strain;
mod ungranted;

use std::sync::atomic::{AtomicU64, Ordering};

use orders::Orders;
use settings::Settings;
use wasmill_sdk::{Message, Output, Result};

static INSTANCE_CALLS: AtomicU64 = AtomicU64::new(0);

wasmill_sdk::stage!(probe);

fn probe(message: &Message, settings: &Settings) -> Result<Vec<Output>> {
    let instance_calls = INSTANCE_CALLS.fetch_add(1, Ordering::Relaxed) + 1;
    let trace = |event| {
        if settings.trace {
            report::trace(event, &settings.name, message);
        }
    };
    trace("start");
    let outcome = obey(message, settings, instance_calls);
    trace("end");
    outcome
}

fn obey(message: &Message, settings: &Settings, instance_calls: u64) -> Result<Vec<Output>> {
    let orders = Orders::for_call(message, settings)?;
    if settings.hold {
        failures::hold(&orders)?;
    }
    let _held_until_return = strain::apply(&orders);
    let reached = orders.reach.then(ungranted::reach);
    ungranted::use_interfaces(&orders)?;
    failures::apply(&orders, message)?;
    let described = orders
        .describe
        .then(|| report::describe(message, instance_calls));
    outputs::build(&orders, message, described.or(reached))
}
