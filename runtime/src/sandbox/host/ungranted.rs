//! The imports that no stage can be granted. Using one is a permanent failure, never a no-op.

use super::{Denied, Host};
use crate::sandbox::bindings::wasmill::plugin::http::{self, Request, Response};
use crate::sandbox::bindings::wasmill::plugin::types::Failure;
use crate::sandbox::bindings::wasmill::plugin::{state, timers};

fn unavailable<T>(interface: &str) -> wasmtime::Result<T> {
    Err(Denied(format!(
        "it used {interface}, which this version of wasmill does not provide"
    ))
    .into())
}

impl state::Host for Host {
    fn get(&mut self, _: String) -> wasmtime::Result<Option<Vec<u8>>> {
        unavailable("state")
    }

    fn set(&mut self, _: String, _: Vec<u8>) -> wasmtime::Result<()> {
        unavailable("state")
    }

    fn delete(&mut self, _: String) -> wasmtime::Result<()> {
        unavailable("state")
    }

    fn names(&mut self) -> wasmtime::Result<Vec<String>> {
        unavailable("state")
    }
}

impl timers::Host for Host {
    fn set(&mut self, _: String, _: u64, _: Vec<u8>) -> wasmtime::Result<()> {
        unavailable("timers")
    }

    fn cancel(&mut self, _: String) -> wasmtime::Result<()> {
        unavailable("timers")
    }
}

impl http::Host for Host {
    fn send(&mut self, _: Request) -> Result<Response, Failure> {
        Err(Failure::Permanent(
            "this stage is granted no upstream".into(),
        ))
    }
}
