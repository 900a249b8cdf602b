//! Whole-word search that ignores case and punctuation.

use serde::Deserialize;

/// Text as lower-case words with one space around each, so that a substring is a run of words.
pub struct Words(String);

impl Words {
    pub fn new(text: &str) -> Self {
        let mut words = String::with_capacity(text.len() + 2);
        words.push(' ');
        for word in text
            .to_lowercase()
            .split(|letter: char| !letter.is_alphanumeric())
        {
            if !word.is_empty() {
                words.push_str(word);
                words.push(' ');
            }
        }
        Self(words)
    }

    pub fn contain(&self, Keyword(keyword): &Keyword) -> bool {
        self.0.contains(&keyword.0)
    }
}

/// A word or a phrase to look for.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Keyword(Words);

impl TryFrom<String> for Keyword {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let words = Words::new(&text);
        if words.0.trim().is_empty() {
            return Err(format!("the keyword {text:?} has no letter or digit"));
        }
        Ok(Self(words))
    }
}
