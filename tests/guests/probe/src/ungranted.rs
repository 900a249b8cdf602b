//! Orders that try what a stage may not have been granted.

use std::net::{Ipv4Addr, TcpListener};
use std::{env, fs};

use serde_json::{Value, json};
use wasmill_sdk::__private::bindings::wasmill::plugin::cache;
use wasmill_sdk::Result;
use wasmill_sdk::http::Request;

/// What of the machine is within reach.
pub fn reach() -> Value {
    json!({
        "file": fs::read("Cargo.toml").is_ok() || fs::read_dir("/").is_ok(),
        "env": env::vars_os().count(),
        "socket": TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).is_ok(),
    })
}

pub fn call_upstream() -> Result<()> {
    Request::get("http://nowhere/").send_unchecked().map(drop)
}

/// Only `init` may, so the SDK has no way to do just this.
pub fn set_cache() {
    cache::set("probe", b"late");
}
