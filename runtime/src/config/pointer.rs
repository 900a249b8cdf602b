//! The text form of a [`JsonPointer`].

use std::fmt;
use std::str::FromStr;

use super::JsonPointer;

impl FromStr for JsonPointer {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !text.is_empty() && !text.starts_with('/') {
            return Err(r#"a JSON pointer starts with "/", as in /user/id"#.to_owned());
        }
        let mut after_tildes = text.split('~').skip(1);
        if !after_tildes.all(|rest| rest.starts_with(['0', '1'])) {
            return Err(r#"in a JSON pointer, "~" is written as "~0""#.to_owned());
        }
        let decode = |segment: &str| segment.replace("~1", "/").replace("~0", "~");
        let segments = text.split('/').skip(1).map(decode).collect();
        Ok(Self { segments })
    }
}

impl fmt::Display for JsonPointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.segments
            .iter()
            .try_for_each(|segment| write!(f, "/{}", segment.replace('~', "~0").replace('/', "~1")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decodes_and_displays_as_written() {
        let cases: [(&str, &[&str]); 4] = [
            ("", &[]),
            ("/", &[""]),
            ("/user/0", &["user", "0"]),
            ("/a~1b/~01", &["a/b", "~1"]),
        ];
        for (text, segments) in cases {
            let pointer: JsonPointer = text.parse().unwrap();
            assert_eq!(pointer.segments, segments);
            assert_eq!(pointer.to_string(), text);
        }
    }

    #[test]
    fn refuses_other_notations() {
        for bad in ["user", "$.user", "/a~", "/a~2", "/~~0"] {
            assert!(bad.parse::<JsonPointer>().is_err(), "{bad}");
        }
    }

    #[test]
    fn whatever_is_read_is_shown_as_it_was_written() {
        for text in crate::fuzz::texts(&["/", "~", "0", "1", "~0", "é"]) {
            if let Ok(pointer) = text.parse::<JsonPointer>() {
                assert_eq!(pointer.to_string(), text);
            }
        }
    }
}
