//! `wasmill:plugin/http`, for a stage that is granted no upstream.

use super::Host;
use crate::sandbox::bindings::wasmill::plugin::http::{self, Request, Response};
use crate::sandbox::bindings::wasmill::plugin::types::Failure;

impl http::Host for Host {
    fn send(&mut self, _: Request) -> Result<Response, Failure> {
        Err(Failure::Permanent(
            "this stage is granted no upstream".into(),
        ))
    }
}
