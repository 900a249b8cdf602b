//! All that happens in a test, kept until its step is checked.

use std::collections::{HashMap, VecDeque};
use std::mem;

use bytesize::ByteSize;
use parking_lot::Mutex;
use tokio::sync::Notify;
use wasmill_core::message::Header;

use crate::limits::{STEP_BYTES, STEP_EVENTS};
use crate::state::Value;

/// Enough of the log to explain a failure.
const LOG_LINES: usize = 200;

/// A record, request, log line or state, by the keys that a test has for its parts.
pub struct Event(pub Vec<(&'static str, Fact)>);

pub enum Fact {
    Bytes(Option<Vec<u8>>),
    Number(i64),
    Entries(Vec<Header>),
    /// Sorted.
    Names(Vec<String>),
}

#[derive(Default)]
pub struct Events {
    /// Each with its topic.
    pub outputs: Vec<(String, Event)>,
    pub dead_letters: Vec<Event>,
    pub requests: Vec<Event>,
    pub logs: Vec<Event>,
    count: usize,
    bytes: usize,
}

#[derive(Default)]
pub struct Journal {
    events: Mutex<Events>,
    /// The committed state, by pipeline and session.
    pub sessions: Mutex<HashMap<(String, Vec<u8>), Value>>,
    log: Mutex<VecDeque<String>>,
    /// Why the test cannot go on, and the fix.
    halt: Mutex<Option<(String, String)>>,
    /// Rung on each commit, and on a halt.
    pub changed: Notify,
}

impl Event {
    pub fn get(&self, key: &str) -> Option<&Fact> {
        let found = self.0.iter().find(|(name, _)| *name == key);
        found.map(|(_, fact)| fact)
    }

    fn size(&self) -> usize {
        let size = |fact: &Fact| match fact {
            Fact::Bytes(bytes) => bytes.as_ref().map_or(0, Vec::len),
            Fact::Entries(entries) => entries.iter().map(Header::size).sum(),
            Fact::Number(_) | Fact::Names(_) => 0,
        };
        self.0.iter().map(|(_, fact)| size(fact)).sum()
    }
}

impl Fact {
    pub fn of(bytes: impl Into<Vec<u8>>) -> Self {
        Self::Bytes(Some(bytes.into()))
    }
}

impl Journal {
    /// `file` puts the event in its list, unless the step is over its limits.
    pub fn note(&self, event: Event, file: impl FnOnce(&mut Events, Event)) {
        let mut events = self.events.lock();
        events.count += 1;
        events.bytes += event.size();
        if events.count <= STEP_EVENTS && events.bytes <= STEP_BYTES {
            return file(&mut events, event);
        }
        let bytes = ByteSize(STEP_BYTES as u64);
        self.halt(
            format!("the step caused more than {STEP_EVENTS} records, requests and log lines, or {bytes:.0} of them"),
            "look for a loop through a route or a timer, or split the step".into(),
        );
    }

    /// Begins the next step.
    pub fn take_events(&self) -> Events {
        mem::take(&mut self.events.lock())
    }

    pub fn note_line(&self, line: String) {
        let mut log = self.log.lock();
        if log.len() == LOG_LINES {
            log.pop_front();
        }
        log.push_back(line);
    }

    /// Its last lines.
    pub fn log(&self) -> Vec<String> {
        self.log.lock().iter().cloned().collect()
    }

    /// Only the first reason counts.
    pub fn halt(&self, reason: String, help: String) {
        self.halt.lock().get_or_insert((reason, help));
        self.changed.notify_one();
    }

    pub fn halted(&self) -> Option<(String, String)> {
        self.halt.lock().clone()
    }
}
