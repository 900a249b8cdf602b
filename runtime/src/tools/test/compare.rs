//! Whether what happened fits what a test expects.

use serde_json::{Number, Value};
use wasmill_core::message::Header;

use super::journal::{Event, Fact};
use crate::config::cases::{Content, Coverage, Item, Part, Pattern};

pub fn matches(item: &Item, event: &Event) -> bool {
    item.parts.iter().all(|part| part_matches(part, event))
}

pub fn part_matches(part: &Part, event: &Event) -> bool {
    match (&part.pattern, event.get(part.key)) {
        (Pattern::Content(content), Some(Fact::Bytes(bytes))) => {
            content_matches(content, bytes.as_deref())
        }
        (Pattern::Number(expected), Some(Fact::Number(actual))) => expected == actual,
        (Pattern::Names(expected), Some(Fact::Names(actual))) => expected == actual,
        (Pattern::Entries(expected, coverage), Some(Fact::Entries(actual))) => {
            let (expected, actual) = line_up(expected, *coverage, actual);
            expected.len() == actual.len()
                && expected
                    .iter()
                    .zip(actual)
                    .all(|(expected, actual)| entry_matches(expected, actual))
        }
        _ => false,
    }
}

pub type Entry = (Vec<u8>, Content);

pub fn entry_matches((name, content): &Entry, actual: &Header) -> bool {
    *name == actual.name && content_matches(content, actual.value.as_deref())
}

/// The entries that must agree one by one.
pub fn line_up<'a>(
    expected: &'a [Entry],
    coverage: Coverage,
    all: &'a [Header],
) -> (Vec<&'a Entry>, Vec<&'a Header>) {
    let mut expected: Vec<_> = expected.iter().collect();
    if coverage == Coverage::All {
        return (expected, all.iter().collect());
    }
    expected.sort_by_key(|(name, _)| name);
    let is_named = |header: &&Header| {
        expected
            .binary_search_by_key(&&header.name, |(name, _)| name)
            .is_ok()
    };
    let mut actual: Vec<_> = all.iter().filter(is_named).collect();
    if coverage == Coverage::LastOfName {
        actual.reverse();
    }
    actual.sort_by_key(|header| &header.name);
    if coverage == Coverage::LastOfName {
        actual.dedup_by_key(|header| &header.name);
    }
    (expected, actual)
}

fn content_matches(content: &Content, actual: Option<&[u8]>) -> bool {
    match content {
        Content::Exact(expected) => expected.as_deref() == actual,
        Content::Contains(part) => {
            actual.is_some_and(|actual| memchr::memmem::find(actual, part).is_some())
        }
        Content::Json(expected) | Content::Has(expected) => {
            let is_partial = matches!(content, Content::Has(_));
            parse(actual).is_some_and(|actual| seen_as(expected, actual, is_partial) == *expected)
        }
    }
}

pub fn parse(bytes: Option<&[u8]>) -> Option<Value> {
    serde_json::from_slice(bytes?).ok()
}

/// `actual`, less the differences that do not count: `1.0` for `1` and, if `is_partial`, further
/// fields. An object that lacks a field keeps its others, among which a diff may show the one meant.
pub fn seen_as(expected: &Value, actual: Value, is_partial: bool) -> Value {
    match (expected, actual) {
        (Value::Number(wanted), Value::Number(number)) if is_same(wanted, &number) => {
            expected.clone()
        }
        (Value::Array(wanted), Value::Array(items)) => {
            let seen = |(index, item)| match wanted.get(index) {
                Some(wanted) => seen_as(wanted, item, is_partial),
                None => item,
            };
            items.into_iter().enumerate().map(seen).collect()
        }
        (Value::Object(wanted), Value::Object(fields)) => {
            let drops_others = is_partial && wanted.keys().all(|name| fields.contains_key(name));
            let seen = |(name, field): (String, Value)| match wanted.get(&name) {
                Some(wanted) => Some((name, seen_as(wanted, field, is_partial))),
                None => (!drops_others).then_some((name, field)),
            };
            fields.into_iter().filter_map(seen).collect()
        }
        (_, actual) => actual,
    }
}

/// Two integers are never compared as floats, which would round large ones.
fn is_same(a: &Number, b: &Number) -> bool {
    match (a.as_i128(), b.as_i128()) {
        (Some(a), Some(b)) => a == b,
        _ => a.as_f64() == b.as_f64(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn has_ignores_further_fields_at_any_depth_and_nothing_else() {
        let has = |actual: &str| {
            let expected = Content::Has(json!({"a": {"b": [1, {"c": null}]}}));
            content_matches(&expected, Some(actual.as_bytes()))
        };
        assert!(has(r#"{"z":0,"a":{"y":0,"b":[1.0,{"c":null,"x":0}]}}"#));
        assert!(!has(r#"{"a":{"b":[1,{}]}}"#));
        assert!(!has(r#"{"a":{"b":[1,{"c":null},3]}}"#));
        assert!(!has(r#"{"a":{"b":[1]}}"#));
        assert!(!has(r#"{"a":{"b":["1",{"c":null}]}}"#));
        assert!(!has(r#"{"a":"#));
    }

    #[test]
    fn json_is_whole_and_large_integers_are_exact() {
        let is = |actual: &str| {
            let expected = Content::Json(json!({"n": 9_007_199_254_740_993_u64, "s": "é"}));
            content_matches(&expected, Some(actual.as_bytes()))
        };
        assert!(is(r#"{ "s": "\u00e9", "n": 9007199254740993 }"#));
        assert!(!is(r#"{"s":"é","n":9007199254740992}"#));
        assert!(!is(r#"{"s":"é","n":9007199254740993,"more":1}"#));
    }
}
