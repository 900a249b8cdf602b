//! When a stored record next needs attention: for a timer, `state_ttl`, or the dedup window.

use super::{Mark, Session, StageState};

const LONGEST_SLACK_MS: i64 = 60_000;

/// A pipeline's settings for expiry. They are not stored, so a change applies to old records too.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Expiry {
    pub dedup_window_ms: i64,
    /// By stage name.
    pub ttls_ms: Vec<(String, i64)>,
}

impl Expiry {
    /// How far behind a stage's `last_seen_ms` may be. Its state lives that much longer.
    pub fn slack_ms(&self, stage: &str) -> i64 {
        self.ttl_ms(stage)
            .map_or(LONGEST_SLACK_MS, |ttl| (ttl / 16).min(LONGEST_SLACK_MS))
    }

    pub fn mark_due_ms(&self, mark: Mark) -> i64 {
        mark.seen_ms + self.dedup_window_ms
    }

    pub fn session_due_ms(&self, session: &Session) -> Option<i64> {
        let due = |state: &StageState| {
            state
                .timers
                .values()
                .map(|timer| timer.due_ms)
                .min()
                .or(self.expires_ms(state))
        };
        session.stages.iter().filter_map(due).min()
    }

    /// Drops the state that expired before `as_of_ms`. Returns whether there was any.
    pub fn drop_expired(&self, session: &mut Session, as_of_ms: i64) -> bool {
        let before = session.stages.len();
        session.stages.retain(|state| {
            self.expires_ms(state)
                .is_none_or(|expires| expires >= as_of_ms)
        });
        session.stages.len() < before
    }

    fn expires_ms(&self, state: &StageState) -> Option<i64> {
        let ttl = self
            .ttl_ms(&state.stage)
            .filter(|_| state.timers.is_empty() && !state.values.is_empty())?;
        Some(state.last_seen_ms + ttl + self.slack_ms(&state.stage))
    }

    fn ttl_ms(&self, stage: &str) -> Option<i64> {
        self.ttls_ms
            .iter()
            .find(|(name, _)| name == stage)
            .map(|(_, ttl)| *ttl)
    }
}
