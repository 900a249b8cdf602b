//! The one path that every request takes, whichever interface the plugin used.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use bytesize::ByteSize;
use http::header::{CONTENT_LENGTH, HeaderMap};
use http::{Method, Response};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Body;
use wasmill_core::trace;

use super::address::Address;
use super::connections::RequestBody;
use super::error::{Error, ErrorKind, refused};
use super::limits::SIGNED_BODY_BYTES;
use super::response::{Flight, ResponseBody};
use super::{Caller, Grants, Upstream, headers};

/// As the plugin gave it.
pub struct Request<'a> {
    pub method: Method,
    pub url: &'a str,
    pub headers: HeaderMap,
    pub body: RequestBody,
    pub timeouts: Timeouts,
}

/// The plugin's own, within its stage's.
#[derive(Clone, Copy, Default)]
pub struct Timeouts {
    pub first_byte: Option<Duration>,
    pub between_bytes: Option<Duration>,
}

/// A request that has passed the policy.
pub struct Exchange {
    caller: Arc<Caller>,
    upstream: Arc<Upstream>,
    request: http::Request<RequestBody>,
    timeouts: Timeouts,
}

pub fn whole_body(bytes: Bytes) -> RequestBody {
    let body = Full::new(bytes).map_err(|never| match never {});
    body.boxed_unsync()
}

impl Exchange {
    pub fn new(grants: &Grants, caller: &Arc<Caller>, request: Request<'_>) -> Result<Self, Error> {
        caller.count_request()?;
        let address = Address::parse(request.url)?;
        let upstream = grants.find(address.upstream)?;
        headers::check_method(&request.method)?;

        let mut allowed = http::Request::new(request.body);
        *allowed.method_mut() = request.method;
        *allowed.uri_mut() = address.under(&upstream.settings.url)?;
        *allowed.headers_mut() = request.headers;
        if let Some(Ok(parent)) = caller.trace.map(|parent| parent.text().try_into()) {
            allowed.headers_mut().entry(trace::HEADER).or_insert(parent);
        }
        headers::prepare(allowed.headers_mut(), &upstream.settings)?;
        Ok(Self {
            caller: caller.clone(),
            upstream: upstream.clone(),
            request: allowed,
            timeouts: request.timeouts,
        })
    }

    /// Dropping the future, or the body that it gives, cancels the request.
    pub async fn run(self) -> Result<Response<ResponseBody>, Error> {
        let caller = Arc::downgrade(&self.caller);
        let response = self.send().await;
        if let Some(caller) = caller.upgrade() {
            caller.note_error(response.as_ref().err());
        }
        response
    }

    async fn send(self) -> Result<Response<ResponseBody>, Error> {
        let (caller, upstream) = (self.caller, self.upstream);
        let (mut head, body) = self.request.into_parts();
        // The signature comes after any wait, since receivers refuse an old timestamp.
        let (body, signed) = match &upstream.signer {
            Some(signer) => {
                let bytes = gather(body).await?;
                (whole_body(bytes.clone()), Some((signer, bytes)))
            }
            None => (body, None),
        };
        // `wasi:http` holds a streamed body to the length that the plugin gave, if it gave one.
        if let Some(length) = body.size_hint().exact() {
            head.headers.remove(CONTENT_LENGTH);
            if length > 0 || matches!(head.method, Method::POST | Method::PUT | Method::PATCH) {
                head.headers.insert(CONTENT_LENGTH, length.into());
            }
        }

        let number = caller.clearance(&upstream).await?;
        let flight = Flight::new(caller, upstream.clone(), number);
        if let Some((signer, bytes)) = signed {
            let signing = signer.sign(&mut head.headers, flight.message(), &bytes);
            signing.map_err(|error| refused(format!("it cannot be signed: {error}")))?;
        }
        let request = http::Request::from_parts(head, body);
        let (response, seat) = upstream.connections.send(request);
        let response = match self.timeouts.first_byte {
            Some(limit) => {
                let timed = tokio::time::timeout(limit, response).await;
                timed.map_err(|_| flight.timed_out())?
            }
            None => response.await,
        };
        match response {
            Ok(response) => flight.receive(response, seat, self.timeouts.between_bytes),
            Err(error) if error.is_connect() => Err(flight.unreachable(&error)),
            Err(error) => Err(flight.broken(&error)),
        }
    }
}

async fn gather(body: RequestBody) -> Result<Bytes, Error> {
    let mut body = Limited::new(body, SIGNED_BODY_BYTES);
    // Not `collect`, which keeps each write apart, however small.
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| {
            if error.is::<LengthLimitError>() {
                let limit = ByteSize(SIGNED_BODY_BYTES as u64);
                refused(format!("the body is over the limit of {limit} for signing"))
            } else {
                ErrorKind::Abandoned.because(error.to_string())
            }
        })?;
        bytes.extend_from_slice(&frame.into_data().unwrap_or_default());
    }
    Ok(bytes.into())
}
