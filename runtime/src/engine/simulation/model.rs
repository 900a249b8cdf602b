//! Makes the input, and says what must come of it. It goes through each session's records one by
//! one, and uses nothing of the engine's.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};
use wasmill_core::message::Message;

use super::PARTITIONS;
use crate::clock::now_ms;

const SESSIONS: usize = 10;

/// A committed record.
#[derive(Clone, PartialEq)]
pub struct Written {
    pub is_dead_letter: bool,
    pub value: Vec<u8>,
    pub at_ms: i64,
}

#[derive(Debug, PartialEq)]
struct Fate {
    seq: u64,
    is_dead_letter: bool,
    /// Of the session's records that have passed the first stage.
    count: Option<u64>,
}

#[derive(Default)]
struct Session {
    count: u64,
    fates: Vec<Fate>,
    sent_ms: Vec<i64>,
    /// By the record that sets it: the earliest that it can fall due.
    timers: BTreeMap<u64, i64>,
}

#[derive(Default)]
pub struct Model {
    sessions: [Session; SESSIONS],
    sent: Vec<(usize, Message)>,
}

impl Model {
    pub fn sent(&self) -> usize {
        self.sent.len()
    }

    pub fn expected(&self) -> usize {
        self.sessions
            .iter()
            .map(|session| session.fates.len() + session.timers.len())
            .sum()
    }

    /// With its partition. One in ten is an earlier record, sent again.
    pub fn next_record(&mut self, random: &mut Rng) -> (usize, Message) {
        if let Some(again) = random.choice(&self.sent).filter(|_| random.u8(..10) == 0) {
            return again.clone();
        }
        let number = random.usize(..SESSIONS);
        let session = &mut self.sessions[number];
        let seq = session.fates.len() as u64;
        let ((mut first, passes_first), (second, passes_second)) = (orders(random), orders(random));
        first["count"] = true.into();
        if random.u8(..5) == 0 {
            let delay_ms = random.i64(0..4_000);
            first["timers"] = json!([{"name": seq.to_string(), "delay_ms": delay_ms, "value": {"session": number, "seq": seq}}]);
            session
                .timers
                .extend(passes_first.then(|| (seq, now_ms() + delay_ms)));
        }
        session.count += u64::from(passes_first);
        session.sent_ms.push(now_ms());
        session.fates.push(Fate {
            seq,
            is_dead_letter: !(passes_first && passes_second),
            count: passes_first.then_some(session.count),
        });
        let message = Message {
            key: Some(format!("s{number}").as_bytes().into()),
            value: Some(
                json!({"session": number, "seq": seq, "first": first, "second": second})
                    .to_string()
                    .into(),
            ),
            timestamp_ms: Some(now_ms()),
            ..Message::default()
        };
        self.sent.push_mut((number % PARTITIONS, message)).clone()
    }

    pub fn check(&self, written: &[Written]) -> Result<(), String> {
        let mut seen = [0; SESSIONS];
        let mut pending: Vec<_> = self
            .sessions
            .iter()
            .map(|session| session.timers.clone())
            .collect();
        for record in written {
            let value: Value = serde_json::from_slice(&record.value).unwrap();
            let (number, seq) = (
                value["session"].as_u64().unwrap() as usize,
                value["seq"].as_u64().unwrap(),
            );
            let (session, seen) = (&self.sessions[number], &mut seen[number]);
            if value["timer"].is_string() && !record.is_dead_letter {
                let due_ms = pending[number]
                    .remove(&seq)
                    .ok_or_else(|| format!("{value} fired twice, or was never set"))?;
                let passes_a_record = session
                    .sent_ms
                    .get(*seen)
                    .is_some_and(|sent_ms| *sent_ms < due_ms);
                if record.at_ms < due_ms || *seen as u64 <= seq || passes_a_record {
                    return Err(format!("{value} fired too soon, after {seen} records"));
                }
                continue;
            }
            let fate = Fate {
                seq,
                is_dead_letter: record.is_dead_letter,
                count: value["count"].as_u64(),
            };
            if session.fates.get(*seen) != Some(&fate) {
                return Err(format!(
                    "session {number} has {fate:?} in the place of {:?}",
                    session.fates.get(*seen)
                ));
            }
            *seen += 1;
        }
        let is_short = |number: &usize| {
            seen[*number] < self.sessions[*number].fates.len() || !pending[*number].is_empty()
        };
        (0..SESSIONS).find(is_short).map_or(Ok(()), |number| {
            Err(format!(
                "session {number} ends after {} records, and lacks the timers {:?}",
                seen[number], pending[number]
            ))
        })
    }
}

/// For the probe, with whether the message gets past it in the end.
fn orders(random: &mut Rng) -> (Value, bool) {
    match random.u8(..40) {
        0 => (json!({"permanent": "on purpose"}), false),
        1 => (json!({"trap_until_attempt": 2}), true),
        2..6 => (json!({"fail_until_attempt": random.u8(2..6)}), true),
        6 => (json!({"sleep_ms": random.u16(..3_000)}), true),
        7..20 => (json!({"sleep_ms": random.u16(..150)}), true),
        _ => (json!({}), true),
    }
}
