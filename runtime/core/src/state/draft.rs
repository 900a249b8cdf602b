//! One call's view of its session. It is a copy, so a call that fails is undone by dropping it.

use super::{Session, StageState, Timer};

pub const MAX_NAME_BYTES: usize = 256;
pub const MAX_VALUE_BYTES: usize = 1 << 20;
/// All stages together. It must fit one record of the state topic.
pub const MAX_SESSION_BYTES: usize = 4 << 20;
/// A hundred years.
pub const MAX_DELAY_MS: u64 = 100 * 366 * 24 * 60 * 60 * 1000;
/// What a value or a timer counts for beyond its bytes: more than storing it adds.
const ENTRY_BYTES: usize = 48;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TooLarge {
    #[error("a state or timer name of {0} bytes is over the limit of {MAX_NAME_BYTES}")]
    Name(usize),
    #[error("the value of {0:?} has {1} bytes, over the limit of 1 MiB for a state or timer value")]
    Value(String, usize),
    #[error("with {0:?} the session's state and timers would pass the limit of 4 MiB")]
    Session(String),
}

#[derive(Debug)]
pub struct Draft {
    session: Session,
    stage: usize,
    bytes: usize,
    changed: bool,
}

fn value_bytes(name: &str, value: &[u8]) -> usize {
    ENTRY_BYTES + name.len() + value.len()
}

fn timer_bytes(name: &str, timer: &Timer) -> usize {
    value_bytes(name, &timer.value) + timer.key.as_ref().map_or(0, |key| key.len())
}

impl Draft {
    pub fn new(mut session: Session, stage: &str) -> Self {
        let known = session.stages.iter().position(|state| state.stage == stage);
        let stage = known.unwrap_or_else(|| {
            session.stages.push(StageState {
                stage: stage.into(),
                ..StageState::default()
            });
            session.stages.len() - 1
        });
        let bytes = session.stages.iter().map(|state| {
            let values = state
                .values
                .iter()
                .map(|(name, value)| value_bytes(name, value));
            values
                .chain(
                    state
                        .timers
                        .iter()
                        .map(|(name, timer)| timer_bytes(name, timer)),
                )
                .sum::<usize>()
        });
        Self {
            bytes: bytes.sum(),
            session,
            stage,
            changed: false,
        }
    }

    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.own().values.get(name).map(Vec::as_slice)
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.own().values.keys()
    }

    pub fn set(&mut self, name: String, value: Vec<u8>) -> Result<(), TooLarge> {
        let old = self.get(&name).map_or(0, |old| value_bytes(&name, old));
        self.admit(&name, &value, old, value_bytes(&name, &value))?;
        self.session.stages[self.stage].values.insert(name, value);
        Ok(())
    }

    pub fn delete(&mut self, name: &str) {
        let old = self.session.stages[self.stage].values.remove(name);
        self.free(old.map(|old| value_bytes(name, &old)));
    }

    pub fn set_timer(&mut self, name: String, timer: Timer) -> Result<(), TooLarge> {
        let old = self
            .own()
            .timers
            .get(&name)
            .map_or(0, |old| timer_bytes(&name, old));
        self.admit(&name, &timer.value, old, timer_bytes(&name, &timer))?;
        self.session.stages[self.stage].timers.insert(name, timer);
        Ok(())
    }

    pub fn cancel_timer(&mut self, name: &str) {
        let old = self.session.stages[self.stage].timers.remove(name);
        self.free(old.map(|old| timer_bytes(name, &old)));
    }

    /// Whether this stage keeps anything for the session.
    pub fn keeps_anything(&self) -> bool {
        !self.own().is_empty()
    }

    /// The session as the call leaves it, or `None` if it need not be written. A call that only
    /// reads is noted once in `slack_ms`, which spares a write for each message.
    pub fn finish(mut self, now_ms: i64, slack_ms: i64) -> Option<Session> {
        let own = &mut self.session.stages[self.stage];
        let is_stale = !own.is_empty() && now_ms - own.last_seen_ms > slack_ms;
        own.last_seen_ms = now_ms;
        (self.changed || is_stale).then_some(self.session)
    }

    fn own(&self) -> &StageState {
        &self.session.stages[self.stage]
    }

    fn admit(
        &mut self,
        name: &str,
        value: &[u8],
        old_bytes: usize,
        new_bytes: usize,
    ) -> Result<(), TooLarge> {
        let bytes = self.bytes - old_bytes + new_bytes;
        if name.len() > MAX_NAME_BYTES {
            Err(TooLarge::Name(name.len()))
        } else if value.len() > MAX_VALUE_BYTES {
            Err(TooLarge::Value(name.into(), value.len()))
        } else if bytes > MAX_SESSION_BYTES {
            Err(TooLarge::Session(name.into()))
        } else {
            (self.bytes, self.changed) = (bytes, true);
            Ok(())
        }
    }

    fn free(&mut self, bytes: Option<usize>) {
        if let Some(bytes) = bytes {
            (self.bytes, self.changed) = (self.bytes - bytes, true);
        }
    }
}
