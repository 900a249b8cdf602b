//! Finds a value by a regular expression.

use std::borrow::Cow;
use std::io;

use borsh::{BorshDeserialize, BorshSerialize};
use regex_lite::Regex;
use serde::Deserialize;
use unicode_normalization::UnicodeNormalization;

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(Regex);

impl Pattern {
    /// The first group that took part in the first match, or else the whole match.
    pub fn find(&self, text: &str) -> Option<String> {
        // Full-width digits, for one, become the ASCII that `\d` matches.
        let text: Cow<str> = match text.is_ascii() {
            true => text.into(),
            false => text.nfkc().collect(),
        };
        let groups = self.0.captures(&text)?;
        let found = groups.iter().skip(1).flatten().next().or(groups.get(0))?;
        Some(found.as_str().into())
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        match Regex::new(&source) {
            Ok(regex) if regex.is_match("") => {
                Err(format!("the pattern `{source}` matches empty text"))
            }
            Ok(regex) => Ok(Self(regex)),
            Err(error) => Err(format!("the pattern `{source}` is not valid: {error}")),
        }
    }
}

// A compiled expression cannot be stored, so each instance compiles the source.
impl BorshSerialize for Pattern {
    fn serialize<W: io::Write>(&self, writer: &mut W) -> io::Result<()> {
        self.0.as_str().serialize(writer)
    }
}

impl BorshDeserialize for Pattern {
    fn deserialize_reader<R: io::Read>(reader: &mut R) -> io::Result<Self> {
        Self::try_from(String::deserialize_reader(reader)?).map_err(io::Error::other)
    }
}
