//! `wasmill:plugin/http`: a request and its response, each whole.

use http::Method;
use http_body_util::BodyExt;

use super::Host;
use crate::limits::KIB;
use crate::sandbox::bindings::wasmill::plugin::http::{self as wit, Request, Response};
use crate::sandbox::bindings::wasmill::plugin::types::{Failure, Retry};
use crate::upstream::{self, Error, Exchange, Timeouts};

/// Bodies up to this size are not worth a visit to the process's memory budget.
const UNCOUNTED_BYTES: usize = 64 * KIB;

impl wit::Host for Host {
    async fn send(&mut self, request: Request) -> wasmtime::Result<Result<Response, Failure>> {
        self.make_room(request.body.len())?;
        let response = match self.exchange(request) {
            Ok(exchange) => exchange.run().await,
            Err(error) => Err(error),
        };
        let (head, mut incoming) = match response {
            Ok(response) => response.into_parts(),
            Err(error) => return Ok(Err(error.into())),
        };
        let mut body = Vec::new();
        while let Some(frame) = incoming.frame().await {
            match frame {
                Ok(frame) => body.extend_from_slice(&frame.into_data().unwrap_or_default()),
                Err(error) => return Ok(Err(error.into())),
            }
            self.make_room(body.len())?;
        }
        let headers = head.headers.iter().map(|(name, value)| {
            let value = String::from_utf8_lossy(value.as_bytes());
            (name.as_str().to_owned(), value.into_owned())
        });
        Ok(Ok(Response {
            status: head.status.as_u16(),
            headers: headers.collect(),
            body,
        }))
    }
}

impl Host {
    fn exchange(&mut self, request: Request) -> Result<Exchange, Error> {
        self.introduce_call();
        let caller = self.outside.caller()?;
        let method = Method::from_bytes(request.method.as_bytes());
        let request = upstream::Request {
            method: method.map_err(|_| upstream::refused("the method is not valid"))?,
            url: &request.url,
            headers: upstream::headers_from_pairs(request.headers)?,
            body: upstream::whole_body(request.body.into()),
            timeouts: Timeouts::default(),
        };
        Exchange::new(&self.blueprint.grants, caller, request)
    }

    /// A body that the host holds for an instance counts as that instance's memory.
    fn make_room(&mut self, bytes: usize) -> wasmtime::Result<()> {
        if bytes > UNCOUNTED_BYTES {
            self.limiter.set_aside(bytes)?;
        }
        Ok(())
    }
}

impl From<Error> for Failure {
    fn from(Error { kind, reason }: Error) -> Self {
        if kind.is_permanent() {
            Self::Permanent(reason)
        } else {
            Self::Transient(Retry {
                reason,
                after_ms: None,
            })
        }
    }
}
