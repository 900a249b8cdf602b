//! Sends a request through standard `wasi:http`, with both bodies streamed in chunks.

use wasip2::http::outgoing_handler;
use wasip2::http::types::{
    ErrorCode, Fields, IncomingResponse, Method, OutgoingBody, OutgoingRequest, Scheme,
    http_error_code,
};
use wasip2::io::streams::StreamError;
use wasmill_sdk::http::{Request, Response};
use wasmill_sdk::{Failure, Result};

/// Small, so that a body of a few kilobytes takes several.
const CHUNK_BYTES: usize = 1024;

pub fn send(request: Request) -> Result<Response> {
    let outgoing = head(&request)?;
    let body = outgoing.body().expect("the body is taken once");
    let pending = outgoing_handler::handle(outgoing, None).map_err(fault)?;
    // If the request has failed, the response says why better than the closed stream does.
    let written = write_body(body, &request.body);
    pending.subscribe().block();
    let response = pending
        .get()
        .expect("it is ready")
        .expect("it is taken once")
        .map_err(fault)?;
    if (200..300).contains(&response.status()) {
        written?;
    }
    let as_text = |(name, value): (String, Vec<u8>)| (name, String::from_utf8_lossy(&value).into());
    let headers = response
        .headers()
        .entries()
        .into_iter()
        .map(as_text)
        .collect();
    Ok(Response {
        status: response.status(),
        headers,
        body: read_body(&response)?,
    })
}

/// The URL is only split, so that the host meets each part as the test wrote it.
fn head(request: &Request) -> Result<OutgoingRequest> {
    let (scheme, rest) = request
        .url
        .split_once("://")
        .ok_or("the URL has no scheme")?;
    let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let scheme = match scheme {
        "http" => Scheme::Http,
        "https" => Scheme::Https,
        other => Scheme::Other(other.into()),
    };
    let method = match request.method.as_str() {
        "GET" => Method::Get,
        "POST" => Method::Post,
        other => Method::Other(other.into()),
    };
    let headers = Fields::new();
    for (name, value) in &request.headers {
        headers
            .append(name, value.as_bytes())
            .map_err(|error| format!("the header {name:?} is refused: {error:?}"))?;
    }
    let outgoing = OutgoingRequest::new(headers);
    outgoing
        .set_method(&method)
        .and(outgoing.set_scheme(Some(&scheme)))
        .and(outgoing.set_authority(Some(authority)))
        .and(outgoing.set_path_with_query(Some(path).filter(|path| !path.is_empty())))
        .map_err(|()| "the method or the URL is refused")?;
    Ok(outgoing)
}

fn write_body(body: OutgoingBody, bytes: &[u8]) -> Result<()> {
    let stream = body.write().expect("the stream is taken once");
    for chunk in bytes.chunks(CHUNK_BYTES) {
        stream
            .blocking_write_and_flush(chunk)
            .map_err(stream_fault)?;
    }
    drop(stream);
    OutgoingBody::finish(body, None).map_err(fault)
}

fn read_body(response: &IncomingResponse) -> Result<Vec<u8>> {
    let body = response.consume().expect("the body is taken once");
    let stream = body.stream().expect("the stream is taken once");
    let mut bytes = Vec::new();
    loop {
        match stream.blocking_read(CHUNK_BYTES as u64) {
            Ok(chunk) => bytes.extend(chunk),
            Err(StreamError::Closed) => return Ok(bytes),
            Err(error) => return Err(stream_fault(error)),
        }
    }
}

fn stream_fault(error: StreamError) -> Failure {
    let code = match &error {
        StreamError::LastOperationFailed(cause) => http_error_code(cause),
        StreamError::Closed => None,
    };
    code.map_or_else(|| Failure::transient(format!("{error:?}")), fault)
}

fn fault(code: ErrorCode) -> Failure {
    Failure::transient(format!("{code:?}"))
}
