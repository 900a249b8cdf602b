//! What a test sees of an output.

use serde::Deserialize;

use crate::output::Field;
use crate::{Header, Message, Output};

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
    pub(super) fn new(output: Output, message: &Message) -> Self {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_keyless_message_is_keyed_by_its_session_as_on_the_host() {
        let emitted = Emitted::new(Output::keep(), &Message::null().with_session("ada"));
        assert_eq!(emitted.key, Some("ada".into()));
    }
}
