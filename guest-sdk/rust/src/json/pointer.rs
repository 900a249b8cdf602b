//! JSON Pointers, by which settings name a field.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

/// An RFC 6901 pointer to a field, such as `/user/name` or `/items/0`. It can be a setting.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Pointer {
    /// Decoded, and never empty.
    pub(super) segments: Vec<String>,
}

impl Pointer {
    /// Points to the top-level field called `name`.
    pub fn field(name: impl Into<String>) -> Self {
        Self {
            segments: vec![name.into()],
        }
    }
}

impl FromStr for Pointer {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some(path) = text.strip_prefix('/') else {
            return Err(format!("{text:?} is not a JSON pointer; write \"/{text}\""));
        };
        if path
            .split('~')
            .skip(1)
            .any(|escaped| !escaped.starts_with(['0', '1']))
        {
            return Err(format!(
                "{text:?} is not a JSON pointer; write \"~\" as \"~0\""
            ));
        }
        let decode = |segment: &str| segment.replace("~1", "/").replace("~0", "~");
        Ok(Self {
            segments: path.split('/').map(decode).collect(),
        })
    }
}

impl TryFrom<String> for Pointer {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Pointer {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let encode = |segment: &str| segment.replace('~', "~0").replace('/', "~1");
        self.segments
            .iter()
            .try_for_each(|segment| write!(formatter, "/{}", encode(segment)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_decoded_and_shown_as_written() {
        let pointer: Pointer = "/a~1b/~01/".parse().unwrap();
        assert_eq!(pointer.segments, ["a/b", "~1", ""]);
        assert_eq!(pointer.to_string(), "/a~1b/~01/");
    }

    #[test]
    fn a_malformed_pointer_is_refused_with_the_fix() {
        assert!(
            "text"
                .parse::<Pointer>()
                .unwrap_err()
                .ends_with(r#"write "/text""#)
        );
        assert!(
            "/a~b"
                .parse::<Pointer>()
                .unwrap_err()
                .ends_with(r#"as "~0""#)
        );
    }
}
