//! Expectations and events as text, in the forms that a test would give them, and their diffs.

use std::time::Duration;

use serde_json::Value;
use similar::{ChangeTag, TextDiff};
use wasmill_core::message::Header;

use super::DiffLine;
use super::compare::{Entry, entry_matches, line_up, parse, seen_as};
use super::journal::{Event, Fact};
use crate::config::Secrets;
use crate::config::cases::{Content, Item, Part, Pattern};
use crate::text::{Printable, shortened};

/// Of one value, or one line of JSON.
const SHOWN_BYTES: usize = 400;
/// Bytes before the first difference between two long values.
const LEAD_BYTES: usize = 40;
const CONTEXT_LINES: usize = 3;
const SHOWN_LINES: usize = 60;
/// After this, a diff of huge values settles for being longer than it need be.
const DIFF_TIME: Duration = Duration::from_secs(1);

/// Hides secrets before it cuts or escapes anything, after which they could not be found.
pub struct Show<'a>(pub &'a Secrets);

impl Show<'_> {
    pub fn item(&self, item: &Item) -> String {
        table(
            item.parts
                .iter()
                .map(|part| format!("{} = {}", part.key, self.pattern(&part.pattern))),
        )
    }

    /// Leaves out the parts that seldom matter while they are empty.
    pub fn event(&self, event: &Event) -> String {
        let telling = event.0.iter().filter(|(key, fact)| match fact {
            Fact::Bytes(None) => *key == "value",
            Fact::Entries(entries) => !entries.is_empty(),
            _ => *key != "timestamp_ms",
        });
        table(telling.map(|(key, fact)| format!("{key} = {}", self.fact(fact))))
    }

    pub fn diff(&self, Part { key, pattern, .. }: &Part, fact: &Fact) -> Vec<DiffLine> {
        match (pattern, fact) {
            (Pattern::Content(content), Fact::Bytes(bytes)) => {
                self.content_diff(key, content, bytes.as_deref())
            }
            (Pattern::Entries(expected, coverage), Fact::Entries(actual)) => {
                let (expected, actual) = line_up(expected, *coverage, actual);
                self.entries_diff(&expected, &actual)
            }
            _ => pair(key, self.pattern(pattern), self.fact(fact)),
        }
    }

    fn content_diff(&self, key: &str, content: &Content, actual: Option<&[u8]>) -> Vec<DiffLine> {
        match (content, parse(actual), actual) {
            (Content::Json(expected) | Content::Has(expected), Some(json), _) => {
                let json = seen_as(expected, json, matches!(content, Content::Has(_)));
                self.lines_diff(&format!("{expected:#}"), &format!("{json:#}"))
            }
            (Content::Exact(Some(expected)), _, Some(actual))
                if expected.len().max(actual.len()) > SHOWN_BYTES =>
            {
                let lengths = format!(
                    "{} bytes expected, and {} came",
                    expected.len(),
                    actual.len()
                );
                let (expected, actual) = (self.redacted(expected), self.redacted(actual));
                let same = expected
                    .iter()
                    .zip(&actual)
                    .take_while(|(a, b)| a == b)
                    .count();
                let text = str::from_utf8(&expected).unwrap_or_default();
                let from = same.saturating_sub(LEAD_BYTES);
                let from = if text.is_empty() {
                    from
                } else {
                    text.floor_char_boundary(from)
                };
                let mut diff = vec![DiffLine::Same(format!("{lengths}; shown from byte {from}"))];
                diff.extend(pair(
                    key,
                    literal(&expected[from..]),
                    literal(&actual[from..]),
                ));
                diff
            }
            _ => pair(key, self.content(content), self.bytes(actual)),
        }
    }

    /// An entry that fits is shown the same on both sides, whichever form its expectation has.
    fn entries_diff(&self, expected: &[&Entry], actual: &[&Header]) -> Vec<DiffLine> {
        let line = |name: &[u8], value| format!("{} = {value}\n", self.bytes(Some(name)));
        let shown = |header: &Header| line(&header.name, self.bytes(header.value.as_deref()));
        let wanted = expected.iter().map(|entry| {
            let fitting = actual.iter().find(|header| entry_matches(entry, header));
            fitting.map_or_else(
                || line(&entry.0, self.content(&entry.1)),
                |header| shown(header),
            )
        });
        let got = actual.iter().map(|header| shown(header));
        self.lines_diff(&wanted.collect::<String>(), &got.collect::<String>())
    }

    fn lines_diff(&self, expected: &str, actual: &str) -> Vec<DiffLine> {
        let (expected, actual) = (self.0.redact(expected), self.0.redact(actual));
        let diff = TextDiff::configure()
            .timeout(DIFF_TIME)
            .diff_lines(&*expected, &*actual);
        let mut lines = Vec::new();
        for group in diff.grouped_ops(CONTEXT_LINES) {
            if !lines.is_empty() {
                lines.push(DiffLine::Same("…".to_owned()));
            }
            for change in group.iter().flat_map(|op| diff.iter_changes(op)) {
                if lines.len() >= SHOWN_LINES {
                    lines.push(DiffLine::Same("and more".to_owned()));
                    return lines;
                }
                let text = shortened(change.value().trim_end(), 2 * SHOWN_BYTES);
                lines.push(match change.tag() {
                    ChangeTag::Equal => DiffLine::Same(text),
                    ChangeTag::Delete => DiffLine::Expected(text),
                    ChangeTag::Insert => DiffLine::Actual(text),
                });
            }
        }
        lines
    }

    fn pattern(&self, pattern: &Pattern) -> String {
        match pattern {
            Pattern::Content(content) => self.content(content),
            Pattern::Number(number) => number.to_string(),
            Pattern::Entries(entries, _) => self.pairs(
                entries
                    .iter()
                    .map(|(name, content)| (name, self.content(content))),
            ),
            Pattern::Names(names) => self.names(names),
        }
    }

    fn fact(&self, fact: &Fact) -> String {
        match fact {
            Fact::Bytes(bytes) => self.bytes(bytes.as_deref()),
            Fact::Number(number) => number.to_string(),
            Fact::Entries(entries) => self.pairs(
                entries
                    .iter()
                    .map(|entry| (&entry.name, self.bytes(entry.value.as_deref()))),
            ),
            Fact::Names(names) => self.names(names),
        }
    }

    fn content(&self, content: &Content) -> String {
        let form = |name, bytes: &[u8]| format!("{{ {name} = {} }}", self.bytes(Some(bytes)));
        match content {
            Content::Exact(bytes) => self.bytes(bytes.as_deref()),
            Content::Json(json) => form("json", json.to_string().as_bytes()),
            Content::Has(json) => form("has", json.to_string().as_bytes()),
            Content::Contains(part) => form("contains", part),
        }
    }

    fn pairs<'e>(&self, entries: impl Iterator<Item = (&'e Vec<u8>, String)>) -> String {
        list(entries.map(|(name, value)| format!("[{}, {value}]", self.bytes(Some(name)))))
    }

    fn names(&self, names: &[String]) -> String {
        list(names.iter().map(|name| self.bytes(Some(name.as_bytes()))))
    }

    pub fn bytes(&self, bytes: Option<&[u8]>) -> String {
        bytes.map_or_else(
            || "{ null = true }".to_owned(),
            |bytes| literal(&self.redacted(bytes)),
        )
    }

    fn redacted(&self, bytes: &[u8]) -> Vec<u8> {
        let mut redacted = Vec::new();
        for chunk in bytes.utf8_chunks() {
            redacted.extend(self.0.redact(chunk.valid()).as_bytes());
            redacted.extend(chunk.invalid());
        }
        redacted
    }
}

/// A TOML value for the bytes, which ends in an ellipsis if they are many.
fn literal(bytes: &[u8]) -> String {
    let Ok(text) = str::from_utf8(bytes) else {
        let hex: String = bytes
            .iter()
            .take(SHOWN_BYTES)
            .map(|byte| format!("{byte:02x}"))
            .collect();
        return format!("{{ hex = \"{}\" }}", shortened(&hex, SHOWN_BYTES));
    };
    let text = shortened(text, SHOWN_BYTES);
    if text.contains(['"', '\\']) && !text.contains(|c: char| c == '\'' || c.is_control()) {
        return format!("'{text}'");
    }
    // JSON's escapes are TOML's too.
    Printable(Value::from(text).to_string().as_bytes()).to_string()
}

fn pair(key: &str, expected: String, actual: String) -> Vec<DiffLine> {
    vec![
        DiffLine::Expected(format!("{key} = {expected}")),
        DiffLine::Actual(format!("{key} = {actual}")),
    ]
}

fn table(entries: impl Iterator<Item = String>) -> String {
    format!("{{ {} }}", entries.collect::<Vec<_>>().join(", "))
}

fn list(items: impl Iterator<Item = String>) -> String {
    let mut shown: Vec<_> = items.take(SHOWN_LINES + 1).collect();
    if let Some(last) = shown.get_mut(SHOWN_LINES) {
        *last = "…".to_owned();
    }
    format!("[{}]", shown.join(", "))
}
