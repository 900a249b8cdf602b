//! What a stage receives.

use serde::Deserialize;

use crate::host::Envelope;
use crate::{Failure, Result};

/// The message being handled. Its value is already here; every other part is fetched from the
/// host each time that it is asked for.
pub struct Message {
    pub(crate) value: Option<Vec<u8>>,
    pub(crate) envelope: Envelope,
}

impl Message {
    /// The value, parsed as JSON. `T` may borrow from it, as a `#[serde(borrow)] Cow<str>` does.
    ///
    /// A null value reads as JSON's `null`, so `Option<T>` accepts a tombstone.
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        // One check of the whole value is cheaper than the parser's check of each string.
        let text = if self.value.is_some() {
            self.text()?
        } else {
            "null"
        };
        serde_json::from_str(text).map_err(|error| {
            Failure::permanent(format!("the value is not the expected JSON: {error}"))
        })
    }

    /// The value as text. A null value, or one that is not UTF-8, is a permanent failure.
    pub fn text(&self) -> Result<&str> {
        let value = self.value().ok_or("the value is null")?;
        str::from_utf8(value)
            .map_err(|error| Failure::permanent(format!("the value is not UTF-8: {error}")))
    }

    /// The value's bytes, or `None` for a null value (a tombstone).
    pub fn value(&self) -> Option<&[u8]> {
        self.value.as_deref()
    }

    /// An idempotency key of at most 64 ASCII characters, the same on every attempt and replay.
    pub fn id(&self) -> String {
        self.envelope.id()
    }

    /// The ordering key, if the message has one.
    pub fn session(&self) -> Option<Vec<u8>> {
        self.envelope.session()
    }

    /// The Kafka key, or `None` for a null one.
    pub fn key(&self) -> Option<Vec<u8>> {
        self.envelope.key()
    }

    /// All headers, in order. A name may repeat.
    pub fn headers(&self) -> Vec<Header> {
        self.envelope.headers()
    }

    /// The value of the last header called `name`, unless it is absent or null.
    pub fn header(&self, name: &str) -> Option<Vec<u8>> {
        self.headers()
            .into_iter()
            .rfind(|header| header.name == name)?
            .value
    }

    /// Milliseconds since the Unix epoch.
    pub fn timestamp_ms(&self) -> i64 {
        self.envelope.timestamp_ms()
    }

    /// Which attempt this is, from 1.
    pub fn attempt(&self) -> u32 {
        self.envelope.attempt()
    }

    /// Where the record that began this chain was read, if a record began it.
    pub fn origin(&self) -> Option<Origin> {
        self.envelope.origin()
    }
}

/// A Kafka header.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    /// Need not be unique.
    pub name: String,
    /// `None` is null, which differs from empty.
    pub value: Option<Vec<u8>>,
}

impl Header {
    /// A header whose value is not null.
    pub fn new(name: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        Self {
            name: name.into(),
            value: Some(value.into()),
        }
    }
}

/// A record's place in Kafka.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    /// The pipeline's input.
    pub topic: String,
    /// The partition of that topic.
    pub partition: i32,
    /// The offset in that partition.
    pub offset: i64,
}

#[cfg(test)]
mod tests {
    use std::borrow::Cow;

    use super::*;

    #[derive(Debug, Deserialize)]
    struct Chat<'a> {
        #[serde(borrow)]
        text: Cow<'a, str>,
    }

    #[test]
    fn text_is_borrowed_unless_it_has_escapes() {
        let plain = Message::new(r#"{"text":"hi"}"#);
        assert!(matches!(
            plain.json::<Chat>().unwrap().text,
            Cow::Borrowed("hi")
        ));
        let escaped = Message::new(r#"{"text":"h\ni"}"#);
        assert_eq!(escaped.json::<Chat>().unwrap().text, "h\ni");
    }

    #[test]
    fn a_tombstone_is_json_null() {
        let tombstone = Message::null();
        assert!(tombstone.json::<Option<Chat>>().unwrap().is_none());
        assert!(
            tombstone
                .json::<Chat>()
                .unwrap_err()
                .reason()
                .contains("null")
        );
        assert_eq!(
            tombstone.text(),
            Err(Failure::permanent("the value is null"))
        );
    }

    #[test]
    fn a_bad_value_fails_permanently_with_the_cause() {
        for (value, cause) in [
            (&b"\xff"[..], "not UTF-8"),
            (b"{}", "missing field `text`"),
            (b"", "EOF"),
        ] {
            let failure = Message::new(value).json::<Chat>().unwrap_err();
            assert!(
                matches!(&failure, Failure::Permanent { reason } if reason.contains(cause)),
                "{failure:?}"
            );
        }
    }

    #[test]
    fn the_last_header_of_a_name_wins() {
        let message = Message::null().with_header("a", "1").with_header("a", "2");
        assert_eq!(message.header("a"), Some(b"2".to_vec()));
        assert_eq!(message.header("b"), None);
    }
}
