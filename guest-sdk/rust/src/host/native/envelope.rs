//! What the host would know of a message.

use crate::{Header, Origin};

/// All of a message but its value.
pub(crate) struct Envelope {
    pub id: String,
    pub session: Option<Vec<u8>>,
    pub key: Option<Vec<u8>>,
    pub headers: Vec<Header>,
    pub timestamp_ms: i64,
    pub attempt: u32,
    pub origin: Option<Origin>,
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
            origin: Some(Origin {
                topic: "test".into(),
                partition: 0,
                offset: 0,
            }),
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
        self.origin.clone()
    }
}
