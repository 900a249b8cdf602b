//! Stands in for the host in native tests.

mod call;
mod envelope;
mod session;

pub(crate) use call::{Call, Upstreams, send, state, timers};
pub(crate) use envelope::Envelope;
pub(crate) use session::Session;

use crate::log::Level;

pub(crate) fn log(level: Level, text: &str) {
    eprintln!("{level:?}: {text}");
}

/// A test's stage has one instance, so there is none to share with.
pub(crate) mod cache {
    pub fn get(_name: &str) -> Option<Vec<u8>> {
        None
    }

    pub fn set(_name: &str, _value: &[u8]) {}
}
