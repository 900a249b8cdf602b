//! Records, as tests write and read them.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

pub type Header = (Vec<u8>, Option<Vec<u8>>);

#[derive(Clone, Default)]
pub struct Record {
    pub topic: String,
    /// `None` leaves the choice to the key.
    pub partition: Option<i32>,
    pub offset: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<Header>,
    pub timestamp_ms: Option<i64>,
}

/// One turn of a conversation, keyed by its session.
pub fn turn(session: &str, seq: usize) -> Record {
    Record::of(json!({"session": session, "seq": seq}).to_string()).keyed(session)
}

/// Turns of one session.
pub fn turns(session: &str, seqs: std::ops::Range<usize>) -> Vec<Record> {
    seqs.map(|seq| turn(session, seq)).collect()
}

/// The sessions `s0`, `s1` and so on, taking turns.
pub fn round_robin(sessions: usize, turns_each: usize) -> Vec<Record> {
    (0..sessions * turns_each)
        .map(|index| turn(&format!("s{}", index % sessions), index / sessions))
        .collect()
}

pub fn header(name: impl AsRef<[u8]>, value: Option<&str>) -> Header {
    (name.as_ref().into(), value.map(Into::into))
}

/// The session and number of each turn, as in `a/0`.
pub fn labels(records: &[Record]) -> Vec<String> {
    records.iter().map(Record::label).collect()
}

/// For turns of several sessions, which have no order among them.
pub fn sorted_labels(records: &[Record]) -> Vec<String> {
    let mut labels = labels(records);
    labels.sort();
    labels
}

/// As the probe prints bytes.
pub fn hex(bytes: impl AsRef<[u8]>) -> String {
    let pairs = bytes.as_ref().iter().map(|byte| format!("{byte:02x}"));
    pairs.collect()
}

impl Record {
    pub fn of(value: impl Into<Vec<u8>>) -> Self {
        Self {
            value: Some(value.into()),
            ..Self::default()
        }
    }

    pub fn keyed(mut self, key: impl AsRef<[u8]>) -> Self {
        self.key = Some(key.as_ref().into());
        self
    }

    pub fn keyless(mut self) -> Self {
        self.key = None;
        self
    }

    pub fn on(mut self, partition: i32) -> Self {
        self.partition = Some(partition);
        self
    }

    pub fn at(mut self, timestamp_ms: i64) -> Self {
        self.timestamp_ms = Some(timestamp_ms);
        self
    }

    pub fn with_header(mut self, name: impl AsRef<[u8]>, value: &str) -> Self {
        self.headers.push(header(name, Some(value)));
        self
    }

    /// Sets a field of the JSON value. A field named after a probe stage gives it orders.
    pub fn with(mut self, field: &str, content: impl Into<Value>) -> Self {
        let mut value = self.json();
        value[field] = content.into();
        self.value = Some(value.to_string().into());
        self
    }

    /// Orders for the stage that [`probe`](super::probe) makes.
    pub fn ordering(self, orders: Value) -> Self {
        self.with("probe", orders)
    }

    pub fn padded(self, bytes: usize) -> Self {
        self.with("padding", "x".repeat(bytes))
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(self.value.as_deref().unwrap_or_default())
            .unwrap_or_else(|error| panic!("the value is not JSON ({error}): {self:?}"))
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.value.as_ref().expect("a value")).into()
    }

    pub fn label(&self) -> String {
        let (session, seq) = self.session_and_seq();
        format!("{session}/{seq}")
    }

    pub fn session_and_seq(&self) -> (String, u64) {
        let value = self.json();
        match (value["session"].as_str(), value["seq"].as_u64()) {
            (Some(session), Some(seq)) => (session.into(), seq),
            _ => panic!("not a turn: {self:?}"),
        }
    }

    /// The value of the last header of this name, which must be there.
    #[track_caller]
    pub fn header_bytes(&self, name: &str) -> Option<&[u8]> {
        match self.headers.iter().rfind(|(key, _)| key == name.as_bytes()) {
            Some((_, value)) => value.as_deref(),
            None => panic!("no header {name}: {self:?}"),
        }
    }

    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        str::from_utf8(self.header_bytes(name).expect("a header value")).unwrap()
    }

    /// A line for `--format records`.
    pub fn to_line(&self) -> String {
        let headers: Vec<_> = self
            .headers
            .iter()
            .map(|(name, value)| [encode(Some(name)), encode(value.as_ref())])
            .collect();
        let (key, value) = (encode(self.key.as_ref()), encode(self.value.as_ref()));
        json!({"key": key, "value": value, "headers": headers}).to_string() + "\n"
    }

    /// Parses a line that wasmill printed, insisting on every documented field.
    pub fn from_line(line: &str) -> Option<Self> {
        let printed: Value = serde_json::from_str(line).ok()?;
        let headers = printed["headers"].as_array()?.iter();
        Some(Self {
            topic: printed["topic"].as_str()?.into(),
            partition: Some(printed["partition"].as_i64()? as i32),
            offset: printed["offset"].as_i64()?,
            key: decode(printed.get("key")?),
            value: decode(printed.get("value")?),
            headers: headers
                .map(|pair| Some((decode(&pair[0])?, decode(&pair[1]))))
                .collect::<Option<_>>()?,
            timestamp_ms: None,
        })
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.to_line();
        write!(f, "{}@{} {:.1500}", self.topic, self.offset, line.trim())
    }
}

fn encode(bytes: Option<&Vec<u8>>) -> Value {
    bytes.map_or(Value::Null, |bytes| match str::from_utf8(bytes) {
        Ok(text) => text.into(),
        Err(_) => json!({"base64": BASE64_STANDARD.encode(bytes)}),
    })
}

fn decode(printed: &Value) -> Option<Vec<u8>> {
    match printed {
        Value::Null => None,
        Value::String(text) => Some(text.as_bytes().into()),
        other => {
            let base64 = other["base64"].as_str().expect("text, null or base64");
            Some(BASE64_STANDARD.decode(base64).unwrap())
        }
    }
}
