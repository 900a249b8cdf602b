//! Runs a handler in an ordinary `cargo test`, with no Wasm and no host.
//!
//! ```
//! use wasmill_sdk::testing::Stage;
//! use wasmill_sdk::{Message, Output, Result};
//!
//! fn shout(message: &Message) -> Result<Output> {
//!     Ok(Output::bytes(message.text()?.to_uppercase()))
//! }
//!
//! let stage = Stage::new(shout, "{}").unwrap();
//! let outputs = stage.handle(&Message::new("hi").with_key("ada")).unwrap();
//! assert_eq!(outputs[0].text(), "HI");
//! assert_eq!(outputs[0].key, Some("ada".into()));
//! ```

use serde::Deserialize;

use crate::host::Envelope;
use crate::output::Field;
use crate::{Handler, Header, Message, Origin, Output, Outputs, Result, settings};

type Call = dyn Fn(&Message) -> Result<Vec<Emitted>>;

/// A handler with its settings, as the host would run it.
pub struct Stage(Box<Call>);

impl Stage {
    /// Reads `settings`, a JSON object. The error is what the host would report for them.
    pub fn new<Signature, H: Handler<Signature>>(
        handler: H,
        settings: &str,
    ) -> Result<Self, String> {
        let settings = settings::parse(settings)?;
        Ok(Self(Box::new(move |message| {
            let outputs = handler.call(message, &settings)?.into_outputs();
            Ok(outputs
                .map(|output| Emitted::new(output, message))
                .collect())
        })))
    }

    /// Makes one attempt at `message`.
    pub fn handle(&self, message: &Message) -> Result<Vec<Emitted>> {
        (self.0)(message)
    }
}

// Lets a test call `unwrap_err` on `Stage::new`.
impl std::fmt::Debug for Stage {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("Stage").finish_non_exhaustive()
    }
}

/// An [`Output`], with the parts that it kept filled in from the message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Emitted {
    /// `None` is null.
    pub value: Option<Vec<u8>>,
    /// `None` is null.
    pub key: Option<Vec<u8>>,
    /// Without those that the host adds.
    pub headers: Vec<Header>,
    /// `None` is the time of writing.
    pub timestamp_ms: Option<i64>,
    /// `None` goes on down the chain.
    pub route: Option<String>,
}

impl Emitted {
    fn new(output: Output, message: &Message) -> Self {
        let resolve = |field, kept| match field {
            Field::Keep => kept,
            Field::Null => None,
            Field::Bytes(bytes) => Some(bytes),
        };
        Self {
            value: resolve(output.value, message.value.clone()),
            key: resolve(output.key, message.key().or_else(|| message.session())),
            headers: output
                .headers
                .resolve(message)
                .unwrap_or_else(|| message.headers()),
            timestamp_ms: output.timestamp_ms,
            route: output.route,
        }
    }

    /// The value as text. Panics if it is null or not UTF-8.
    #[track_caller]
    pub fn text(&self) -> &str {
        str::from_utf8(self.value.as_ref().expect("the value is null"))
            .expect("the value is not UTF-8")
    }

    /// The value, parsed as JSON. Panics if it is not a `T`.
    #[track_caller]
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> T {
        serde_json::from_str(self.text()).expect("the value is not the expected JSON")
    }
}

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
        self.envelope.origin = origin;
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

    #[test]
    fn a_keyless_message_is_keyed_by_its_session_as_on_the_host() {
        let emitted = Emitted::new(Output::keep(), &Message::null().with_session("ada"));
        assert_eq!(emitted.key, Some("ada".into()));
    }
}
