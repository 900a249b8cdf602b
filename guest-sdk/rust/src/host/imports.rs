//! Calls from the plugin to the host.

pub(crate) use super::bindings::wasmill::plugin::cache;
use super::bindings::wasmill::plugin::{log, message};
use crate::log::Level;
use crate::{Header, Origin};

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
