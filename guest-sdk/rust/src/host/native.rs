//! Stands in for the host in native tests.

use crate::log::Level;
use crate::{Header, Origin};

/// All of a message but its value.
pub(crate) struct Envelope {
    pub id: String,
    pub session: Option<Vec<u8>>,
    pub key: Option<Vec<u8>>,
    pub headers: Vec<Header>,
    pub timestamp_ms: i64,
    pub attempt: u32,
    pub origin: Origin,
}

impl Default for Envelope {
    fn default() -> Self {
        Self {
            id: "test".into(),
            session: None,
            key: None,
            headers: Vec::new(),
            timestamp_ms: 0,
            attempt: 1,
            origin: Origin {
                topic: "test".into(),
                partition: 0,
                offset: 0,
            },
        }
    }
}

impl Envelope {
    pub fn id(&self) -> String {
        self.id.clone()
    }

    pub fn session(&self) -> Option<Vec<u8>> {
        self.session.clone()
    }

    pub fn key(&self) -> Option<Vec<u8>> {
        self.key.clone()
    }

    pub fn headers(&self) -> Vec<Header> {
        self.headers.clone()
    }

    pub fn timestamp_ms(&self) -> i64 {
        self.timestamp_ms
    }

    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    pub fn origin(&self) -> Option<Origin> {
        Some(self.origin.clone())
    }
}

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
