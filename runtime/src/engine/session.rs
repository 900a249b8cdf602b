//! Finds the session that a record belongs to.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use wasmill_core::message::{Key, Message};

use crate::config::{JsonPointer, RecordPart, SessionSource};
use crate::limits;

/// The error is the reason for a dead letter.
pub fn session_of(
    message: &Message,
    source: &SessionSource,
    partitions: i32,
) -> Result<Option<Key>, String> {
    let session = match source {
        SessionSource::None => return Ok(None),
        SessionSource::Key => message.key.as_deref().map(Key::from),
        _ if message.key.is_none() && partitions > 1 => {
            return Err(
                "the record has no key, so Kafka has not kept its session in one partition; \
                        have the producer key each record by its session"
                    .into(),
            );
        }
        SessionSource::Part(part) => {
            Some(find(message, part).map_err(|why| format!("no session: {why}"))?)
        }
    };
    match session {
        Some(session) if session.len() > limits::SESSION_BYTES => Err(format!(
            "the session is {} bytes long, over the limit of {}",
            session.len(),
            limits::SESSION_BYTES
        )),
        session => Ok(session),
    }
}

/// The error says why the part is not there.
pub fn find(message: &Message, part: &RecordPart) -> Result<Key, String> {
    match part {
        RecordPart::Header(name) => {
            let value = message
                .header(name)
                .and_then(|header| header.value.as_deref())
                .filter(|value| !value.is_empty());
            value
                .map(Key::from)
                .ok_or_else(|| format!("the header {name} is missing or empty"))
        }
        RecordPart::Json(pointer) => {
            json_session(message.value.as_deref().unwrap_or_default(), pointer)
        }
    }
}

/// The non-empty string or the integer at `pointer`, as text. Nothing else is built in memory.
pub fn json_session(json: &[u8], pointer: &JsonPointer) -> Result<Key, String> {
    let not_json = |error| format!("the value is not JSON: {error}");
    let mut parser = serde_json::Deserializer::from_slice(json);
    let found = match Seek(&pointer.segments).deserialize(&mut parser) {
        // The pointer ran into a value that has no parts.
        Err(error) if error.is_data() => None,
        found => found
            .and_then(|found| parser.end().map(|()| found))
            .map_err(not_json)?,
    };
    let raw = found
        .ok_or_else(|| format!("the value has nothing at {pointer}"))?
        .get();
    if raw
        .strip_prefix('-')
        .unwrap_or(raw)
        .bytes()
        .all(|byte| byte.is_ascii_digit())
    {
        return Ok(Key::from(raw.as_bytes()));
    }
    match serde_json::from_str(raw) {
        Ok(Text(text)) if !text.is_empty() => Ok(Key::from(text.as_bytes())),
        _ => Err(format!(
            "what the value has at {pointer} is neither a non-empty string nor an integer"
        )),
    }
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// Follows the rest of a pointer. Of two members with one name the last counts, as in most parsers.
#[derive(Clone, Copy)]
struct Seek<'a>(&'a [String]);

impl<'de> DeserializeSeed<'de> for Seek<'_> {
    type Value = Option<&'de RawValue>;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<Self::Value, D::Error> {
        if self.0.is_empty() {
            Deserialize::deserialize(json).map(Some)
        } else {
            json.deserialize_any(self)
        }
    }
}

impl<'de> Visitor<'de> for Seek<'_> {
    type Value = Option<&'de RawValue>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        let mut found = None;
        while let Some(Text(name)) = members.next_key()? {
            if name == self.0[0] {
                found = members.next_value_seed(Seek(&self.0[1..]))?;
            } else {
                members.next_value::<IgnoredAny>()?;
            }
        }
        Ok(found)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let wanted = self.0[0].parse::<usize>().ok();
        let mut found = None;
        for index in 0.. {
            let more = if wanted == Some(index) {
                items
                    .next_element_seed(Seek(&self.0[1..]))?
                    .map(|item| found = item)
                    .is_some()
            } else {
                items.next_element::<IgnoredAny>()?.is_some()
            };
            if !more {
                break;
            }
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(json: &str, pointer: &str) -> Result<String, String> {
        json_session(json.as_bytes(), &pointer.parse().unwrap())
            .map(|key| String::from_utf8(key.to_vec()).unwrap())
    }

    #[test]
    fn strings_and_integers_of_any_size_are_sessions() {
        assert_eq!(
            find(r#"{"s": 42}"#, "/s"),
            find(r#"{"s": "4\u0032"}"#, "/s")
        );
        assert_eq!(
            find(r#"{"s": -123456789012345678901234567890}"#, "/s").unwrap(),
            "-123456789012345678901234567890"
        );
        assert_eq!(
            find(
                r#"{"x": {"s": 1}, "a/b": [0, {"\u0073": "é"}]}"#,
                "/a~1b/1/s"
            )
            .unwrap(),
            "é"
        );
        assert_eq!(
            find(r#"{"s": "first", "s": "last"}"#, "/s").unwrap(),
            "last"
        );
    }

    #[test]
    fn anything_else_is_refused_with_its_cause() {
        for json in [
            r#"{"s": ""}"#,
            r#"{"s": 1.0}"#,
            r#"{"s": null}"#,
            r#"{"s": [1]}"#,
        ] {
            assert!(find(json, "/s").unwrap_err().contains("neither"), "{json}");
        }
        for json in ["{}", "7", "[]"] {
            assert!(
                find(json, "/s").unwrap_err().contains("nothing at /s"),
                "{json}"
            );
        }
        for json in ["", "hello", r#"{"s": "a""#, r#"{"s": "a"} {}"#] {
            assert!(find(json, "/s").unwrap_err().contains("not JSON"), "{json}");
        }
    }

    #[test]
    fn deep_nesting_elsewhere_in_the_value_does_no_harm() {
        let json = format!(
            r#"{{"deep": {}{}, "s": 1}}"#,
            "[".repeat(500_000),
            "]".repeat(500_000)
        );
        assert_eq!(find(&json, "/s").unwrap(), "1");
    }

    #[test]
    fn any_pointer_into_any_json_finds_what_a_whole_parse_does() {
        const NAMES: [&str; 4] = ["a", "0", "1", "~/"];
        let cases = crate::fuzz::cases(|random| {
            let pointer: String = (0..random.usize(1..4))
                .map(|_| ["/a", "/0", "/1", "/~0~1"][random.usize(..4)])
                .collect();
            (
                crate::fuzz::json(random, &NAMES, 3),
                pointer,
                random.usize(..),
            )
        });
        let mut sessions = 0;
        for (value, pointer, cut) in cases {
            let expected = match value.pointer(&pointer) {
                Some(serde_json::Value::String(text)) if !text.is_empty() => Some(text.clone()),
                other => other
                    .and_then(|found| found.as_i64())
                    .map(|number| number.to_string()),
            };
            sessions += usize::from(expected.is_some());
            let text = value.to_string();
            assert_eq!(find(&text, &pointer).ok(), expected, "{pointer} in {text}");
            let cut_short = &text.as_bytes()[..cut % text.len()];
            assert!(json_session(cut_short, &pointer.parse().unwrap()).is_err());
        }
        assert!(sessions > 100);
    }
}
