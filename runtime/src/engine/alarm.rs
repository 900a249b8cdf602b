//! Holds a partition's due timers back until the records that came before them are in their lanes.
//!
//! Once something is due, the alarm asks where the log ends. When the reader has got that far,
//! all that was due at the time of asking may join its lane, behind those records.

use wasmill_core::message::Key;

use crate::state::PartitionState;

#[derive(Default)]
pub enum Alarm {
    #[default]
    Quiet,
    Asking {
        as_of_ms: i64,
    },
    Ringing {
        as_of_ms: i64,
        log_end: i64,
    },
}

impl Alarm {
    /// When [`Self::should_ask`] will next say yes.
    pub fn next_ms(&self, state: &PartitionState) -> Option<i64> {
        matches!(self, Self::Quiet)
            .then(|| state.next_due_ms())?
            .map(|due_ms| due_ms + 1)
    }

    pub fn should_ask(&mut self, state: &PartitionState, now_ms: i64) -> bool {
        let is_due = self.next_ms(state).is_some_and(|next_ms| next_ms <= now_ms);
        if is_due {
            *self = Self::Asking { as_of_ms: now_ms };
        }
        is_due
    }

    pub fn hear_log_end(&mut self, log_end: i64) {
        if let Self::Asking { as_of_ms } = *self {
            *self = Self::Ringing { as_of_ms, log_end };
        }
    }

    /// Offers the keys whose turn has come to `wake`, each with the time that it goes by, until
    /// that returns false.
    pub fn ring(
        &mut self,
        state: &PartitionState,
        position: i64,
        mut wake: impl FnMut(Key, i64) -> bool,
    ) {
        let Self::Ringing { as_of_ms, log_end } = *self else {
            return;
        };
        if position >= log_end {
            state.take_due(as_of_ms, |key| wake(key, as_of_ms));
            if state.clear_until_ms() >= as_of_ms {
                *self = Self::Quiet;
            }
        }
    }
}
