//! Orders that try what a stage may not have been granted.

use std::net::{Ipv4Addr, TcpListener};
use std::time::Duration;
use std::{env, fs};

use serde_json::{Value, json};
use wasmill_sdk::__private::bindings::wasmill::plugin::{http, state, timers, types};
use wasmill_sdk::{Failure, Result};

use crate::orders::Orders;

/// What of the machine is within reach.
pub fn reach() -> Value {
    json!({
        "file": fs::read("Cargo.toml").is_ok() || fs::read_dir("/").is_ok(),
        "env": env::vars_os().count(),
        "socket": TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).is_ok(),
    })
}

/// Calls the interfaces that the SDK does not wrap.
pub fn use_interfaces(orders: &Orders) -> Result<()> {
    if orders.use_state {
        state::set("probe", b"probe");
    }
    if orders.use_timer {
        timers::set("probe", 1000, b"probe");
    }
    if orders.use_http {
        let request = http::Request {
            method: "GET".into(),
            url: "http://nowhere/".into(),
            headers: vec![],
            body: vec![],
        };
        http::send(&request).map_err(lift_failure)?;
    }
    Ok(())
}

fn lift_failure(failure: types::Failure) -> Failure {
    match failure {
        types::Failure::Permanent(reason) => Failure::Permanent { reason },
        types::Failure::Transient(types::Retry { reason, after_ms }) => Failure::Transient {
            reason,
            after: after_ms.map(Duration::from_millis),
        },
    }
}
