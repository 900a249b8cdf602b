//! What the host would store for one session.

use std::collections::BTreeMap;

const NAME_BYTES: usize = 256;
const VALUE_BYTES: usize = 1 << 20;
const SESSION_BYTES: usize = 4 << 20;

#[derive(Clone, Default)]
pub(crate) struct Session {
    pub state: BTreeMap<String, Vec<u8>>,
    /// In the order of setting, which breaks a tie between two that are due together.
    pub timers: Vec<PendingTimer>,
}

#[derive(Clone)]
pub(crate) struct PendingTimer {
    pub name: String,
    pub due_ms: u64,
    pub key: Option<Vec<u8>>,
    pub value: Vec<u8>,
    pub failed_attempts: u32,
}

impl Session {
    pub fn cancel(&mut self, name: &str) {
        self.timers.retain(|timer| timer.name != name);
    }

    pub fn count_failure(&mut self, name: &str) {
        if let Some(timer) = self.timers.iter_mut().find(|timer| timer.name == name) {
            timer.failed_attempts += 1;
        }
    }

    pub fn broken_limit(&self) -> Option<&'static str> {
        let timers = self.timers.iter().map(|timer| (&timer.name, &timer.value));
        let mut total = 0;
        for (name, value) in self.state.iter().chain(timers) {
            if name.len() > NAME_BYTES {
                return Some("a name is longer than the limit of 256 bytes");
            }
            if value.len() > VALUE_BYTES {
                return Some("a value is larger than the limit of 1 MiB");
            }
            total += name.len() + value.len();
        }
        (total > SESSION_BYTES).then_some("the session is larger than the limit of 4 MiB")
    }
}
