//! All that a session's stages keep. It is one record, so one lookup serves a whole chain.

use std::collections::BTreeMap;

use super::{VERSION, open};
use crate::checkpoint::Unreadable;
use crate::codec::{
    put_bytes, put_number, put_optional, take_array, take_bytes, take_number, take_optional,
    take_text,
};
use crate::id::MessageId;
use crate::message::Key;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Session {
    pub stages: Vec<StageState>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StageState {
    pub stage: String,
    /// When the stage last ran for this session, or a little before.
    pub last_seen_ms: i64,
    pub values: BTreeMap<String, Vec<u8>>,
    pub timers: BTreeMap<String, Timer>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Timer {
    pub due_ms: i64,
    /// The id of its firing.
    pub id: MessageId,
    /// The key of the message that set it.
    pub key: Option<Key>,
    pub value: Vec<u8>,
}

impl StageState {
    pub fn is_empty(&self) -> bool {
        self.values.is_empty() && self.timers.is_empty()
    }

    fn encode(&self, bytes: &mut Vec<u8>) {
        put_bytes(bytes, self.stage.as_bytes());
        put_number(bytes, self.last_seen_ms);
        put_number(bytes, self.values.len() as i64);
        for (name, value) in &self.values {
            put_bytes(bytes, name.as_bytes());
            put_bytes(bytes, value);
        }
        put_number(bytes, self.timers.len() as i64);
        for (name, timer) in &self.timers {
            put_bytes(bytes, name.as_bytes());
            put_number(bytes, timer.due_ms);
            bytes.extend(timer.id.to_bytes());
            put_optional(bytes, timer.key.as_deref());
            put_bytes(bytes, &timer.value);
        }
    }

    fn decode(rest: &mut &[u8]) -> Option<Self> {
        let mut state = Self {
            stage: take_text(rest)?.into(),
            last_seen_ms: take_number(rest)?,
            ..Self::default()
        };
        for _ in 0..take_number(rest)? {
            state
                .values
                .insert(take_text(rest)?.into(), take_bytes(rest)?.into());
        }
        for _ in 0..take_number(rest)? {
            let (name, due_ms, id) = (
                take_text(rest)?,
                take_number(rest)?,
                MessageId::from_bytes(take_array(rest)?),
            );
            let key = take_optional(rest)?.map(Key::from);
            state.timers.insert(
                name.into(),
                Timer {
                    due_ms,
                    id,
                    key,
                    value: take_bytes(rest)?.into(),
                },
            );
        }
        Some(state)
    }
}

impl Session {
    /// No bytes at all stand for a session that keeps nothing.
    pub fn decode(bytes: &[u8]) -> Result<Self, Unreadable> {
        if bytes.is_empty() {
            return Ok(Self::default());
        }
        open(bytes, |rest| {
            let mut stages = Vec::with_capacity(1);
            while !rest.is_empty() {
                stages.push(StageState::decode(rest)?);
            }
            Some(Self { stages })
        })
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for stage in self.stages.iter().filter(|stage| !stage.is_empty()) {
            if bytes.is_empty() {
                bytes.reserve(512);
                bytes.push(VERSION);
            }
            stage.encode(&mut bytes);
        }
        bytes
    }

    /// The timers that fell due before `as_of_ms`, in the order in which they fire, each as its
    /// stage's name and its own.
    pub fn due_timers(&self, as_of_ms: i64) -> Vec<(String, String)> {
        let all = self.stages.iter().flat_map(|state| {
            state
                .timers
                .iter()
                .map(move |(name, timer)| (timer.due_ms, &state.stage, name))
        });
        let mut due: Vec<_> = all.filter(|(due_ms, ..)| *due_ms < as_of_ms).collect();
        due.sort_unstable();
        due.into_iter()
            .map(|(_, stage, name)| (stage.clone(), name.clone()))
            .collect()
    }

    /// Removes a timer in order to fire it, unless it has been cancelled or put off.
    pub fn take_due_timer(&mut self, stage: &str, name: &str, as_of_ms: i64) -> Option<Timer> {
        let timers = &mut self
            .stages
            .iter_mut()
            .find(|state| state.stage == stage)?
            .timers;
        (timers.get(name)?.due_ms < as_of_ms).then(|| timers.remove(name))?
    }
}
