//! A config's tests, checked against its pipelines and upstreams.

use std::time::Duration;

use http::{HeaderMap, StatusCode};
use serde_json::Value;
use wasmill_core::message::Message;

use crate::config::Place;

pub struct Test {
    pub name: String,
    pub place: Place,
    pub steps: Vec<Step>,
}

pub struct Step {
    pub place: Place,
    /// Each replaces the earlier replies of the upstream of that name.
    pub mocks: Vec<(String, Vec<Reply>)>,
    pub send: Vec<Sent>,
    pub advance: Option<Duration>,
    /// The simulated time in which a record or a timer must finish.
    pub within: Duration,
    pub expect: Expect,
}

pub struct Sent {
    pub place: Place,
    pub topic: String,
    pub message: Message,
    /// Whether it names no key, and so is keyed as a line of `--input` is.
    pub keyed_by_session: bool,
    /// Present if it skips the input, as a redriven dead letter does.
    pub entry: Option<Entry>,
}

/// Where a message enters its pipeline's chain, and as what.
pub struct Entry {
    pub stage: String,
    /// Default: the one that the pipeline finds in it.
    pub session: Option<Vec<u8>>,
    pub timer: Option<String>,
}

#[derive(Clone)]
pub struct Reply {
    /// This and the next say which requests it answers.
    pub method: Option<String>,
    pub path: Option<String>,
    pub delay: Duration,
    pub answer: Answer,
}

#[derive(Clone)]
pub enum Answer {
    Response {
        status: StatusCode,
        headers: HeaderMap,
        body: bytes::Bytes,
    },
    Refused,
    Reset,
}

/// A list that is absent is not checked, apart from the dead letters.
#[derive(Default)]
pub struct Expect {
    pub outputs: Option<Listed<Output>>,
    pub dead_letters: Option<Listed<Item>>,
    pub requests: Option<Listed<Item>>,
    pub state: Vec<State>,
    pub logs: Vec<Item>,
}

pub struct Listed<T> {
    pub place: Place,
    pub items: Vec<T>,
}

pub struct Output {
    pub topic: String,
    pub item: Item,
}

pub struct State {
    pub pipeline: Option<String>,
    pub stage: Option<String>,
    pub session: Vec<u8>,
    pub item: Item,
}

/// What one record, request or log line must be like.
pub struct Item {
    pub place: Place,
    pub parts: Vec<Part>,
}

pub struct Part {
    pub key: &'static str,
    pub place: Place,
    pub pattern: Pattern,
}

pub enum Pattern {
    Content(Content),
    Number(i64),
    Entries(Vec<(Vec<u8>, Content)>, Coverage),
    /// Sorted.
    Names(Vec<String>),
}

/// Which of the entries that are there a list of them speaks for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Coverage {
    /// All, in order.
    All,
    /// All of the names that it has, in order within each name.
    EachOfName,
    /// The last of each name that it has.
    LastOfName,
}

pub enum Content {
    Exact(Option<Vec<u8>>),
    Json(Value),
    Has(Value),
    Contains(Vec<u8>),
}

impl Expect {
    pub fn is_empty(&self) -> bool {
        self.outputs.is_none()
            && self.dead_letters.is_none()
            && self.requests.is_none()
            && self.state.is_empty()
            && self.logs.is_empty()
    }
}
