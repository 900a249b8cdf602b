//! The probe's account of its calls, from the `TRACE` lines that it logs.

use std::collections::HashMap;
use std::time::Duration;

#[derive(Clone, Debug)]
pub struct Call {
    pub stage: String,
    /// In hex, or `-` for none.
    pub session: String,
    pub partition: i32,
    pub offset: i64,
    pub attempt: u32,
    /// By the wall clock, so that calls of different processes compare.
    pub start: Duration,
    /// `None` if the call still runs, trapped or was cancelled.
    pub end: Option<Duration>,
}

#[derive(Default)]
pub(super) struct Trace {
    pub calls: Vec<Call>,
    /// Calls that ended after their session had started another.
    pub overlaps: Vec<Call>,
    /// Indexes of calls that have not ended, by stage, partition and offset.
    open: HashMap<(String, i32, i64), usize>,
    /// The index of each session's latest call, by stage.
    latest: HashMap<(String, String), usize>,
}

impl Call {
    pub fn was_running_at(&self, time: Duration) -> bool {
        self.start <= time && self.end.is_some_and(|end| time < end)
    }
}

impl Trace {
    /// Returns whether the line was a trace.
    pub fn take(&mut self, line: &str) -> bool {
        let (fields, ended) = if let Some((_, fields)) = line.split_once("TRACE start ") {
            (fields, false)
        } else if let Some((_, fields)) = line.split_once("TRACE end ") {
            (fields, true)
        } else {
            return false;
        };
        let event = parse(fields).unwrap_or_else(|| panic!("a malformed trace: {line}"));
        let record = (event.stage.clone(), event.partition, event.offset);
        let session = (event.stage.clone(), event.session.clone());
        if ended {
            // With no open call, this is a second end for a record that was started twice.
            let index = self.open.remove(&record);
            if let Some(index) = index {
                self.calls[index].end = Some(event.start);
            }
            if event.session != "-" && index != self.latest.get(&session).copied() {
                self.overlaps.push(event);
            }
        } else {
            self.open.insert(record, self.calls.len());
            self.latest.insert(session, self.calls.len());
            self.calls.push(event);
        }
        true
    }
}

fn parse(fields: &str) -> Option<Call> {
    let mut words = fields.split_whitespace();
    Some(Call {
        stage: words.next()?.into(),
        session: words.next()?.into(),
        partition: words.next()?.parse().ok()?,
        offset: words.next()?.parse().ok()?,
        attempt: words.next()?.parse().ok()?,
        start: Duration::from_micros(words.next()?.parse().ok()?),
        end: None,
    })
}

pub fn offsets(calls: &[Call]) -> Vec<i64> {
    calls.iter().map(|call| call.offset).collect()
}

pub fn attempts(calls: &[Call]) -> Vec<u32> {
    calls.iter().map(|call| call.attempt).collect()
}

/// The greatest number of calls that ran at the same moment.
pub fn most_at_once(calls: &[Call]) -> usize {
    let running_at = |time| calls.iter().filter(|c| c.was_running_at(time)).count();
    let counts = calls.iter().map(|call| running_at(call.start));
    counts.max().unwrap_or(0)
}

/// From the start of the first call to the start of the last.
pub fn span(calls: &[Call]) -> Duration {
    let (first, last) = (calls.first().unwrap(), calls.last().unwrap());
    last.start.saturating_sub(first.start)
}
