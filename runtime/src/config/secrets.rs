//! Keeps values that came from outside the config out of the log.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

/// Shorter values, such as `1` or `true`, turn up in ordinary text, and hiding them would garble it.
pub const MIN_SECRET_BYTES: usize = 6;

/// The values that must never be printed. Cheap to clone.
#[derive(Clone, Default)]
pub struct Secrets {
    /// From each spelling of a value to what is shown in its place.
    placeholders: Arc<BTreeMap<String, Arc<str>>>,
}

impl Secrets {
    /// A value that is added twice keeps its first placeholder.
    pub(super) fn add(&mut self, value: &str, placeholder: &str) {
        if value.len() < MIN_SECRET_BYTES || self.placeholders.contains_key(value) {
            return;
        }
        let once = escapes(value);
        // Settings are JSON already, so a log line that quotes them escapes a second time.
        let twice: Vec<_> = once.iter().flat_map(|text| escapes(text)).collect();
        let placeholder = Arc::<str>::from(placeholder);
        let placeholders = Arc::make_mut(&mut self.placeholders);
        for spelling in [value.to_owned()].into_iter().chain(once).chain(twice) {
            placeholders
                .entry(spelling)
                .or_insert_with(|| placeholder.clone());
        }
    }

    pub(super) fn found_in(&self, text: &str) -> Vec<String> {
        let found = self
            .placeholders
            .keys()
            .filter(|secret| text.contains(*secret));
        found.cloned().collect()
    }

    pub fn union<'a>(all: impl IntoIterator<Item = &'a Self>) -> Self {
        let entries = all.into_iter().flat_map(|each| each.placeholders.iter());
        let entries = entries.map(|(secret, placeholder)| (secret.clone(), placeholder.clone()));
        Self {
            placeholders: Arc::new(entries.collect()),
        }
    }

    /// Whether a clone exists, as one does for as long as anything runs on these secrets' config.
    pub fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.placeholders) > 1
    }

    /// Replaces each secret of 6 bytes or more, plain or escaped as by JSON or `Debug`, with its
    /// placeholder. Text that holds none is not copied.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        // Matching the original text alone means that no placeholder is itself rewritten.
        let mut found = Vec::new();
        for (secret, placeholder) in self.placeholders.iter() {
            // `contains` needs no set-up, unlike `match_indices`, and most lines hold no secret.
            if text.contains(secret.as_str()) {
                let matches = text.match_indices(secret.as_str());
                found.extend(matches.map(|(at, _)| (at..at + secret.len(), placeholder)));
            }
        }
        if found.is_empty() {
            return Cow::Borrowed(text);
        }

        found.sort_by_key(|(span, _)| (span.start, Reverse(span.end)));
        let mut redacted = String::with_capacity(text.len());
        let mut done = 0;
        for (span, placeholder) in found {
            if span.end > done {
                redacted.push_str(&text[done..span.start.max(done)]);
                redacted.push_str(placeholder);
                done = span.end;
            }
        }
        redacted.push_str(&text[done..]);
        Cow::Owned(redacted)
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secrets").finish_non_exhaustive()
    }
}

/// The text as it appears between the quotes of a JSON string, and of a `Debug` one.
fn escapes(text: &str) -> [String; 2] {
    let json = serde_json::Value::from(text).to_string();
    [json, format!("{text:?}")].map(|quoted| quoted[1..quoted.len() - 1].to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secrets(values: &[(&str, &str)]) -> Secrets {
        let mut secrets = Secrets::default();
        for (value, placeholder) in values {
            secrets.add(value, placeholder);
        }
        secrets
    }

    #[test]
    fn hides_escaped_spellings() {
        let value = "pa\"ss\\\n\u{1}é";
        let secrets = secrets(&[(value, "${P}")]);
        let json = serde_json::to_string(value).unwrap();
        assert_eq!(secrets.redact(&value.repeat(2)), "${P}${P}");
        assert_eq!(secrets.redact(&json), r#""${P}""#);
        assert_eq!(secrets.redact(&format!("{value:?}")), r#""${P}""#);
        assert_eq!(secrets.redact(&format!("{json:?}")), r#""\"${P}\"""#);
        assert_eq!(format!("{secrets:?}"), "Secrets { .. }");
    }

    #[test]
    fn hides_nested_and_overlapping_values_whole() {
        let secrets = secrets(&[("abcdef", "A"), ("abcdefgh", "B"), ("ghijkl", "C")]);
        assert_eq!(secrets.redact("<abcdefgh> <abcdef>"), "<B> <A>");
        assert_eq!(secrets.redact("<abcdefghijkl>"), "<BC>");
    }

    #[test]
    fn leaves_short_values_and_placeholders_alone() {
        let secrets = secrets(&[("12345", "${N}"), ("hunter2", "${SECRET}"), ("SECRET", "?")]);
        assert!(matches!(secrets.redact("offset 12345"), Cow::Borrowed(_)));
        assert_eq!(secrets.redact("hunter2"), "${SECRET}");
    }
}
