//! Builds the messages that a test hands to its stage.

use crate::host::Envelope;
use crate::{Header, Message, Origin};

/// Building a message, for native tests only.
impl Message {
    /// A first attempt at `value`, with no key, session or headers.
    pub fn new(value: impl Into<Vec<u8>>) -> Self {
        Self {
            value: Some(value.into()),
            ..Self::null()
        }
    }

    /// Like [`Message::new`], with a null value.
    pub fn null() -> Self {
        Self {
            value: None,
            envelope: Envelope::default(),
        }
    }

    /// Sets what [`Message::id`] returns.
    pub fn with_id(mut self, id: impl Into<String>) -> Self {
        self.envelope.id = id.into();
        self
    }

    /// Sets what [`Message::session`] returns.
    pub fn with_session(mut self, session: impl Into<Vec<u8>>) -> Self {
        self.envelope.session = Some(session.into());
        self
    }

    /// Sets what [`Message::key`] returns.
    pub fn with_key(mut self, key: impl Into<Vec<u8>>) -> Self {
        self.envelope.key = Some(key.into());
        self
    }

    /// Appends a header.
    pub fn with_header(mut self, name: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        self.envelope.headers.push(Header::new(name, value));
        self
    }

    /// Sets what [`Message::timestamp_ms`] returns.
    pub fn with_timestamp_ms(mut self, since_epoch: i64) -> Self {
        self.envelope.timestamp_ms = since_epoch;
        self
    }

    /// Sets what [`Message::attempt`] returns.
    pub fn with_attempt(mut self, attempt: u32) -> Self {
        self.envelope.attempt = attempt;
        self
    }

    /// Sets what [`Message::origin`] returns.
    pub fn with_origin(mut self, origin: Origin) -> Self {
        self.envelope.origin = Some(origin);
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_gives_back_what_it_was_built_with() {
        let origin = Origin {
            topic: "orders".into(),
            partition: 2,
            offset: 9,
        };
        let message = Message::null()
            .with_id("m")
            .with_timestamp_ms(5)
            .with_attempt(3)
            .with_origin(origin.clone());
        assert_eq!(
            (
                message.id(),
                message.timestamp_ms(),
                message.attempt(),
                message.origin()
            ),
            ("m".into(), 5, 3, Some(origin))
        );
    }
}
