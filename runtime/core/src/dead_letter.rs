//! The stored form of a dead letter, and of an order to redrive or drop one.
//! `docs/formats.md` describes both.

use std::str::FromStr;

use crate::checkpoint::Unreadable;
use crate::id::MessageId;
use crate::message::{Header, Key, Message};

const FORMAT: &str = "wasmill-format";
const VERSION: &[u8] = b"1";
const ORDER: &str = "wasmill-order";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeadLetter {
    /// The id that the failed stage saw.
    pub id: MessageId,
    pub stage: String,
    pub session: Option<Key>,
    /// The failed stage's input.
    pub message: Message,
    pub partition: i32,
    /// The input topic and the record's offset. `None` if a timer began the chain.
    pub origin: Option<(String, i64)>,
    /// The timer's name, if the failed call was its firing.
    pub timer: Option<String>,
    /// 0 if the record was refused before its first stage.
    pub attempts: u32,
    pub error: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Redrive,
    Drop,
}

/// A dead letter on its way back to the process that owns its partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Order {
    pub action: Action,
    pub letter: DeadLetter,
}

/// The record that erases a dead letter or an order.
pub fn tombstone(id: MessageId) -> Message {
    Message {
        key: Some(Key::from(&id.text())),
        ..Message::default()
    }
}

impl DeadLetter {
    pub fn encode(self) -> Message {
        let Message {
            key,
            value,
            mut headers,
            timestamp_ms,
        } = self.message;
        let text = |name, text: Option<String>| Header {
            value: text.map(Vec::from),
            ..Header::new(name, None)
        };
        let origin = self
            .origin
            .map(|(topic, offset)| format!("{topic}/{}/{offset}", self.partition));
        // Ours come last and begin with the version, so they can be told from the message's own,
        // even if that is itself a dead letter.
        headers.extend([
            Header::new(FORMAT, Some(VERSION)),
            Header::new("wasmill-id", Some(&self.id.text())),
            text("wasmill-stage", Some(self.stage)),
            Header::new("wasmill-session", self.session.as_deref()),
            Header::new("wasmill-key", key.as_deref()),
            text("wasmill-timestamp", timestamp_ms.map(|ms| ms.to_string())),
            text("wasmill-partition", Some(self.partition.to_string())),
            text("wasmill-origin", origin),
            text("wasmill-timer", self.timer),
            Header::new("wasmill-null-value", value.is_none().then_some(b"true")),
            text("wasmill-attempts", Some(self.attempts.to_string())),
            text("wasmill-error", Some(self.error)),
        ]);
        // A null value would be a tombstone, which compaction erases.
        Message {
            value: value.or(Some(Vec::new())),
            headers,
            ..tombstone(self.id)
        }
    }

    pub fn decode(mut record: Message) -> Result<Self, Unreadable> {
        let ours = record
            .headers
            .iter()
            .rposition(|header| header.name == FORMAT.as_bytes());
        let ours = Message {
            headers: record.headers.split_off(ours.ok_or(Unreadable::Damaged)?),
            ..Message::default()
        };
        match parse::<u8>(&ours, FORMAT) {
            Some(1) => Self::assemble(record, &ours).ok_or(Unreadable::Damaged),
            Some(version @ 2..) => Err(Unreadable::Newer(version.to_string())),
            _ => Err(Unreadable::Damaged),
        }
    }

    fn assemble(record: Message, ours: &Message) -> Option<Self> {
        let origin = match parse::<String>(ours, "wasmill-origin") {
            Some(origin) => {
                let (topic, place) = origin.split_once('/')?;
                Some((topic.into(), place.split_once('/')?.1.parse().ok()?))
            }
            None => None,
        };
        Some(Self {
            id: MessageId::parse(bytes(ours, "wasmill-id")?)?,
            stage: parse(ours, "wasmill-stage")?,
            session: bytes(ours, "wasmill-session").map(Key::from),
            message: Message {
                key: bytes(ours, "wasmill-key").map(Key::from),
                value: record
                    .value
                    .filter(|_| bytes(ours, "wasmill-null-value").is_none()),
                headers: record.headers,
                timestamp_ms: parse(ours, "wasmill-timestamp"),
            },
            partition: parse(ours, "wasmill-partition").filter(|partition| *partition >= 0)?,
            origin,
            timer: parse(ours, "wasmill-timer"),
            attempts: parse(ours, "wasmill-attempts")?,
            error: parse(ours, "wasmill-error")?,
        })
    }
}

impl Order {
    /// An order to drop carries nothing of what is to be erased.
    pub fn encode(self) -> Message {
        let (name, letter) = match self.action {
            Action::Redrive => ("redrive", self.letter),
            Action::Drop => (
                "drop",
                DeadLetter {
                    message: Message::default(),
                    error: String::new(),
                    ..self.letter
                },
            ),
        };
        let mut record = letter.encode();
        record
            .headers
            .push(Header::new(ORDER, Some(name.as_bytes())));
        record
    }

    pub fn decode(record: Message) -> Result<Self, Unreadable> {
        let action = match bytes(&record, ORDER) {
            Some(b"redrive") => Some(Action::Redrive),
            Some(b"drop") => Some(Action::Drop),
            _ => None,
        };
        let letter = DeadLetter::decode(record)?;
        Ok(Self {
            action: action.ok_or(Unreadable::Damaged)?,
            letter,
        })
    }
}

fn bytes<'a>(record: &'a Message, header: &str) -> Option<&'a [u8]> {
    record.header(header)?.value.as_deref()
}

fn parse<T: FromStr>(record: &Message, header: &str) -> Option<T> {
    str::from_utf8(bytes(record, header)?).ok()?.parse().ok()
}
