//! Calls from the plugin to the host.

use std::time::Duration;

pub(crate) use super::bindings::wasmill::plugin::{cache, state, timers};
use super::bindings::wasmill::plugin::{http, log, message, types};
use crate::http::{Request, Response};
use crate::log::Level;
use crate::{Failure, Header, Origin, Result};

/// All of a message but its value. The host holds it, so it costs nothing until it is read.
pub(crate) struct Envelope;

impl Envelope {
    pub fn id(&self) -> String {
        message::id()
    }

    pub fn session(&self) -> Option<Vec<u8>> {
        message::session()
    }

    pub fn key(&self) -> Option<Vec<u8>> {
        message::key()
    }

    pub fn headers(&self) -> Vec<Header> {
        message::headers()
            .into_iter()
            .map(|message::Header { name, value }| Header { name, value })
            .collect()
    }

    pub fn timestamp_ms(&self) -> i64 {
        message::timestamp_ms()
    }

    pub fn attempt(&self) -> u32 {
        message::attempt()
    }

    pub fn origin(&self) -> Option<Origin> {
        message::origin().map(
            |message::Position {
                 topic,
                 partition,
                 offset,
             }| Origin {
                topic,
                partition,
                offset,
            },
        )
    }
}

pub(crate) fn log(level: Level, text: &str) {
    let level = match level {
        Level::Debug => log::Level::Debug,
        Level::Info => log::Level::Info,
        Level::Warn => log::Level::Warn,
        Level::Error => log::Level::Error,
    };
    log::write(level, text);
}

pub(crate) fn send(request: Request) -> Result<Response> {
    let Request {
        method,
        url,
        headers,
        body,
    } = request;
    let request = http::Request {
        method,
        url,
        headers,
        body,
    };
    let http::Response {
        status,
        headers,
        body,
    } = http::send(&request).map_err(lift_failure)?;
    Ok(Response {
        status,
        headers,
        body,
    })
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
