//! The forms in which a test gives bytes, and tables or lists of named ones.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytesize::ByteSize;
use serde_json::Value;

use super::{Content, Scope, number, text};
use crate::config::field::Field;
use crate::config::settings;
use crate::config::source::read_bytes;
use crate::config::table::Table;
use crate::limits::TEST_DATA_BYTES;

const FORMS: [&str; 8] = [
    "json", "hex", "base64", "null", "repeat", "file", "has", "contains",
];

/// What to send, where null is the inner `None`.
pub fn bytes<'a>(
    parent: &Table<'a>,
    field: Field<'a>,
    scope: &Scope<'_>,
) -> Option<Option<Vec<u8>>> {
    match content(parent, field, scope)? {
        Content::Exact(bytes) => Some(bytes),
        Content::Json(json) => {
            // JSON text goes out as it was written.
            let written = field
                .entries()
                .first()
                .and_then(|form| form.value().as_str());
            Some(Some(
                written
                    .map_or_else(|| json.to_string(), str::to_owned)
                    .into(),
            ))
        }
        Content::Has(_) | Content::Contains(_) => {
            let message = format!("{} must be given whole here", field.label());
            field.report(
                message,
                "has and contains are for expectations; use json or a string",
            );
            None
        }
    }
}

/// Like [`bytes`], for what cannot be null.
pub fn some_bytes<'a>(parent: &Table<'a>, field: Field<'a>, scope: &Scope<'_>) -> Option<Vec<u8>> {
    let bytes = bytes(parent, field, scope)?;
    if bytes.is_none() {
        field.report(
            format!("{} cannot be null here", field.label()),
            "write a string",
        );
    }
    bytes
}

pub fn content<'a>(parent: &Table<'a>, field: Field<'a>, scope: &Scope<'_>) -> Option<Content> {
    if let Some(text) = field.value().as_str() {
        return Some(Content::Exact(Some(text.into())));
    }
    let label = field.label();
    if !field.value().is_table() {
        let help = format!("put it in quotes, or write {label}.json = VALUE");
        field.report_type("a string or a table", help);
        return None;
    }
    let given = field.entries();
    if !given.iter().any(|entry| FORMS.contains(&entry.key)) {
        let forms = FORMS.join(", ");
        let help =
            format!("write {label}.json = {{ ... }} for a JSON object; the forms are {forms}");
        field.report(format!("{label} is a table, but of no known form"), help);
        return None;
    }
    parent.inner(&label, field, "a table", |table| {
        let forms: Vec<_> = FORMS
            .iter()
            .filter_map(|form| table.optional(form))
            .collect();
        let times = table.optional("times");
        if let [first, second, ..] = forms[..] {
            let message = format!("{label} has both {} and {}", first.key, second.key);
            second.report_key(message, "keep one of them");
            return None;
        }
        read_form(forms[0], times, scope)
    })?
}

fn read_form(form: Field<'_>, times: Option<Field<'_>>, scope: &Scope<'_>) -> Option<Content> {
    let refuse = |message: &str, help: &str| {
        form.report(message, help);
        None
    };
    if times.is_some() != (form.key == "repeat") {
        let help = r#"write { repeat = "x", times = 1000 }"#;
        return refuse("repeat and times go together", help);
    }
    let bytes = match form.key {
        "json" => return json(form).map(Content::Json),
        "has" => return json(form).map(Content::Has),
        "contains" => return part(form).map(Content::Contains),
        "null" if form.value().as_bool() == Some(true) => return Some(Content::Exact(None)),
        "null" => {
            return refuse(
                "null can only be true",
                "write null = true, or give a value",
            );
        }
        "hex" => match from_hex(text(form)?) {
            Some(bytes) => bytes,
            None => {
                return refuse(
                    "this is not hex",
                    r#"write two digits a byte, as in "ff00""#,
                );
            }
        },
        "base64" => match BASE64_STANDARD.decode(text(form)?) {
            Ok(bytes) => bytes,
            Err(_) => {
                return refuse(
                    "this is not base64",
                    "use the standard alphabet, with padding",
                );
            }
        },
        "repeat" => {
            let (piece, times) = (text(form)?, usize::try_from(number(times?)?).ok()?);
            charge(form, piece.len().saturating_mul(times), scope)?;
            piece.repeat(times).into()
        }
        _ => {
            let path = form.reader.source.resolve(text(form)?);
            match read_bytes(&path, scope.room.get() as u64) {
                Ok(bytes) => charge(form, bytes.len(), scope).map(|()| bytes)?,
                Err(unreadable) => {
                    let message = format!("cannot read {path:?}: {}", unreadable.cause);
                    return refuse(&message, unreadable.help);
                }
            }
        }
    };
    Some(Content::Exact(Some(bytes)))
}

/// Text that must occur somewhere.
pub fn part(field: Field<'_>) -> Option<Vec<u8>> {
    let part = text(field)?;
    if part.is_empty() {
        field.report(
            "any text contains the empty text",
            "write the part to look for",
        );
        return None;
    }
    Some(part.into())
}

fn json(form: Field<'_>) -> Option<Value> {
    let Some(written) = form.value().as_str() else {
        return settings::convert(form, 1);
    };
    let help = r#"a string here holds JSON text, such as '{"a":null}' or '"word"'"#;
    let report = |error| form.report(format!("this is not JSON: {error}"), help);
    serde_json::from_str(written).map_err(report).ok()
}

fn from_hex(hex: &str) -> Option<Vec<u8>> {
    let digit = |byte: u8| char::from(byte).to_digit(16).map(|digit| digit as u8);
    let (pairs, []) = hex.as_bytes().as_chunks() else {
        return None;
    };
    let byte = |&[high, low]: &[u8; 2]| Some(digit(high)? << 4 | digit(low)?);
    pairs.iter().map(byte).collect()
}

fn charge(form: Field<'_>, bytes: usize, scope: &Scope<'_>) -> Option<()> {
    let room = scope.room.get().checked_sub(bytes);
    if room.is_none() {
        let limit = ByteSize(TEST_DATA_BYTES as u64);
        let message = format!("the tests' values add up to more than {limit:.0}");
        form.report(message, "use smaller ones");
    }
    room.map(|room| scope.room.set(room))
}

/// A table of names, or a list of `[name, value]` pairs. Either keeps the file's order.
pub fn entries<'a, T>(
    parent: &Table<'a>,
    field: Field<'a>,
    scope: &Scope<'_>,
    read: impl Fn(&Table<'a>, Field<'a>, &Scope<'_>) -> Option<T>,
) -> Vec<(Vec<u8>, T)> {
    let Some(pairs) = field.items() else {
        let entry = |entry: Field<'a>| Some((entry.key.into(), read(parent, entry, scope)?));
        return field.entries().into_iter().filter_map(entry).collect();
    };
    let pair = |pair: Field<'a>| {
        let Some(&[name, value]) = pair.items().as_deref() else {
            let message = format!("an item of {} is not a pair", field.label());
            pair.report(message, r#"write ["NAME", "VALUE"]"#);
            return None;
        };
        some_bytes(parent, name, scope).zip(read(parent, value, scope))
    };
    pairs.into_iter().filter_map(pair).collect()
}
