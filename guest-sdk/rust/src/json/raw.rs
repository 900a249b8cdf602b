//! One JSON value, left as it was written.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::Object;
use crate::Result;

/// A JSON value that has been found but not yet parsed.
#[derive(Clone, Copy, Debug)]
pub struct RawJson<'a>(pub(super) &'a RawValue);

impl<'a> RawJson<'a> {
    /// The value as a `T`. Another type of value is a permanent failure.
    pub fn parse<T: Deserialize<'a>>(self) -> Result<T> {
        Ok(serde_json::from_str(self.source())?)
    }

    /// The contents of a string, or `None` for any other value.
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        serde_json::from_str(self.source())
            .ok()
            .map(|Text(text)| text)
    }

    /// The contents of a string, or the JSON of any other value.
    pub fn to_text(self) -> Cow<'a, str> {
        self.as_str().unwrap_or(self.source().into())
    }

    /// Whether it is `null`.
    pub fn is_null(self) -> bool {
        self.source() == "null"
    }

    /// The JSON as it was written, with a string's quotes.
    pub fn source(self) -> &'a str {
        self.0.get()
    }

    /// The member of an object, or the element of an array, that a pointer's segment names.
    pub(super) fn child(self, segment: &str) -> Option<Self> {
        let child = match self.source().bytes().next()? {
            b'{' => self.parse::<Object>().ok()?.get_borrowed(segment),
            b'[' => self
                .parse::<Vec<&RawValue>>()
                .ok()?
                .get(array_index(segment)?)
                .copied(),
            _ => None,
        };
        child.map(Self)
    }
}

/// RFC 6901 allows no sign and no leading zero.
fn array_index(segment: &str) -> Option<usize> {
    let padded = segment != "0" && segment.starts_with(['0', '+']);
    segment.parse().ok().filter(|_| !padded)
}

/// A string that is borrowed when it has no escapes; serde always copies a bare `Cow`.
#[derive(Deserialize)]
#[serde(transparent)]
pub(super) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);
