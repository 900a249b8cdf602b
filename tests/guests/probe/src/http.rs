//! The order that calls an upstream.

use serde::Deserialize;
use serde_json::{Value, json};
use wasmill_sdk::Result;
use wasmill_sdk::http::{Request, Response};

#[cfg(feature = "wasi-http")]
const SEND: fn(Request) -> Result<Response> = crate::wasi_http::send;
#[cfg(not(feature = "wasi-http"))]
const SEND: fn(Request) -> Result<Response> = Request::send_unchecked;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HttpOrder {
    method: Option<String>,
    url: String,
    #[serde(default)]
    headers: Vec<(String, String)>,
    #[serde(default)]
    body: String,
    times: Option<u32>,
    #[serde(default)]
    fail_on_status: bool,
}

/// Describes the last response.
pub fn exchange(order: &HttpOrder) -> Result<Value> {
    for _ in 1..order.times.unwrap_or(1) {
        send(order)?;
    }
    let Response {
        status,
        headers,
        body,
    } = send(order)?;
    Ok(json!({ "status": status, "headers": headers, "body": String::from_utf8_lossy(&body) }))
}

fn send(order: &HttpOrder) -> Result<Response> {
    let response = SEND(Request {
        method: order.method.as_deref().unwrap_or("GET").into(),
        url: order.url.clone(),
        headers: order.headers.clone(),
        body: order.body.clone().into(),
    })?;
    if order.fail_on_status {
        response.check()
    } else {
        Ok(response)
    }
}
