//! A stage that does as each message orders, well or badly, so that tests can drive the host.
//! `../README.md` lists the settings and orders.

#![cfg(target_os = "wasi")]

mod failures;
mod http;
mod orders;
mod outputs;
mod report;
mod settings;
#[cfg(feature = "stateful")]
mod stateful;
mod strain;
mod ungranted;
#[cfg(feature = "wasi-http")]
mod wasi_http;

use std::sync::atomic::{AtomicU64, Ordering};

use orders::Orders;
use outputs::Fields;
use settings::Settings;
use wasmill_sdk::{Message, Output, Result, Timer};

static INSTANCE_CALLS: AtomicU64 = AtomicU64::new(0);

wasmill_sdk::stage!(on_message, on_timer = on_timer);

fn on_message(message: &Message, settings: &Settings) -> Result<Vec<Output>> {
    probe(message, settings, Fields::new())
}

fn on_timer(timer: &Timer, settings: &Settings) -> Result<Vec<Output>> {
    probe(timer, settings, vec![("timer", timer.name().into())])
}

fn probe(message: &Message, settings: &Settings, added: Fields) -> Result<Vec<Output>> {
    let instance_calls = INSTANCE_CALLS.fetch_add(1, Ordering::Relaxed) + 1;
    let trace = |event| {
        if settings.trace {
            report::trace(event, &settings.name, message);
        }
    };
    trace("start");
    let outcome = obey(message, settings, instance_calls, added);
    trace("end");
    outcome
}

fn obey(
    message: &Message,
    settings: &Settings,
    instance_calls: u64,
    added: Fields,
) -> Result<Vec<Output>> {
    let orders = Orders::for_call(message, settings)?;
    if settings.hold {
        failures::hold(&orders)?;
    }
    let _held_until_return = strain::apply(&orders);
    let reached = orders.reach.then(ungranted::reach);
    if orders.use_http {
        ungranted::call_upstream()?;
    }
    #[cfg(feature = "stateful")]
    let added = [added, stateful::apply(&orders)?].concat();
    let response = orders.http.as_ref().map(http::exchange).transpose()?;
    if orders.set_cache {
        ungranted::set_cache();
    }
    failures::apply(&orders, message)?;
    let described = orders
        .describe
        .then(|| report::describe(message, instance_calls));
    outputs::build(&orders, message, described.or(response).or(reached), &added)
}
