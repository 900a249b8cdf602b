//! Records as text: JSON Lines for programs, and a shorter form for people.

use std::borrow::Cow;
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};

use anyhow::anyhow;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize};
use wasmill_core::message::{Header, Message};

use crate::limits::KIB;
use crate::text::Printable;
use crate::topics::local::Spill;
use crate::topics::{ID_HEADER, Record};

#[derive(Serialize, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected a string, null or {\"base64\": \"...\"}"
)]
pub enum Shown<'a> {
    Text(Cow<'a, str>),
    Binary { base64: String },
}

pub fn show(bytes: &[u8]) -> Shown<'_> {
    str::from_utf8(bytes).map_or_else(
        |_| Shown::Binary {
            base64: BASE64.encode(bytes),
        },
        |text| Shown::Text(text.into()),
    )
}

#[derive(Serialize)]
struct Printed<'a> {
    topic: &'a str,
    partition: i32,
    offset: i64,
    key: Option<Shown<'a>>,
    value: Option<Shown<'a>>,
    headers: Vec<(Shown<'a>, Option<Shown<'a>>)>,
}

struct Bytes(Vec<u8>);

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        match Shown::deserialize(json)? {
            Shown::Text(text) => Ok(Self(text.into_owned().into())),
            Shown::Binary { base64 } => BASE64
                .decode(base64)
                .map(Self)
                .map_err(|error| D::Error::custom(format!("bad base64: {error}"))),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Parsed {
    // Where a printed record was says nothing about where it is sent.
    #[serde(rename = "topic")]
    _topic: IgnoredAny,
    #[serde(rename = "partition")]
    _partition: IgnoredAny,
    #[serde(rename = "offset")]
    _offset: IgnoredAny,
    key: Option<Bytes>,
    value: Option<Bytes>,
    headers: Vec<(Bytes, Option<Bytes>)>,
}

pub fn parse(line: &str) -> anyhow::Result<Message> {
    let Parsed { key, value, headers, .. } = serde_json::from_str(line).map_err(|error| {
        // serde_json ends with its own position, and it has seen this line alone.
        let error = error.to_string().replace("at line 1 column", "at column");
        anyhow!("not a record: {error}\n  help: write {{\"key\": \"k\", \"value\": \"v\", \"headers\": [[\"name\", \"value\"]]}}")
    })?;
    let headers = headers.into_iter().map(|(name, value)| Header {
        name: name.0,
        value: value.map(|bytes| bytes.0),
    });
    Ok(Message {
        key: key.map(|bytes| bytes.0.into()),
        value: value.map(|bytes| bytes.0),
        headers: headers.collect(),
        timestamp_ms: None,
    })
}

pub struct Printer {
    out: BufWriter<Stdout>,
    for_people: bool,
}

impl Printer {
    pub fn new() -> Self {
        Self {
            out: BufWriter::with_capacity(64 * KIB, io::stdout()),
            for_people: io::stdout().is_terminal(),
        }
    }

    pub fn print(
        &mut self,
        topic: &str,
        partition: i32,
        Record { offset, message }: &Record,
    ) -> io::Result<()> {
        let Message {
            key,
            value,
            headers,
            ..
        } = message;
        if self.for_people {
            let text = |bytes: Option<&[u8]>| Printable(bytes.unwrap_or(b"(null)")).to_string();
            writeln!(
                self.out,
                "{topic}/{partition}/{offset}  {}  {}",
                text(key.as_deref()),
                text(value.as_deref())
            )?;
            let mut telling = headers
                .iter()
                .filter(|header| header.name != ID_HEADER.as_bytes());
            return telling.try_for_each(|header| {
                writeln!(
                    self.out,
                    "    {}: {}",
                    Printable(&header.name),
                    text(header.value.as_deref())
                )
            });
        }
        let headers = headers
            .iter()
            .map(|header| (show(&header.name), header.value.as_deref().map(show)))
            .collect();
        let (key, value) = (key.as_deref().map(show), value.as_deref().map(show));
        serde_json::to_writer(
            &mut self.out,
            &Printed {
                topic,
                partition,
                offset: *offset,
                key,
                value,
                headers,
            },
        )?;
        self.out.write_all(b"\n")
    }
}

impl Spill for Printer {
    fn record(&mut self, topic: &str, record: &Record) -> io::Result<()> {
        self.print(topic, 0, record)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_are_read_back_as_they_were_shown() {
        let fragments: [&[u8]; 7] = [b"a", b"\"", b"\\", b"\n", b"\0", b"\xc3", b"\xa9"];
        for bytes in crate::fuzz::mixtures(&fragments) {
            let shown = show(&bytes);
            let line =
                serde_json::json!({"key": shown, "value": shown, "headers": [[shown, null]]})
                    .to_string();
            let expected = Message {
                key: Some(bytes[..].into()),
                value: Some(bytes.clone()),
                headers: vec![Header {
                    name: bytes.clone(),
                    value: None,
                }],
                timestamp_ms: None,
            };
            assert_eq!(parse(&line).unwrap(), expected);
        }
    }

    #[test]
    fn other_json_is_refused_with_the_right_form() {
        let names = ["key", "value", "headers", "base64", "other"];
        for value in crate::fuzz::cases(|random| crate::fuzz::json(random, &names, 3)) {
            match parse(&value.to_string()) {
                Ok(_) => assert!(value.get("other").is_none(), "{value}"),
                Err(error) => assert!(error.to_string().contains("help: write"), "{value}"),
            }
        }
    }
}
