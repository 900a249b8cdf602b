//! What a session's lane does when one of its stored records falls due.

use wasmill_core::message::{Key, Message};
use wasmill_core::state::{Mark, StateKey};

use super::chain::Chain;
use super::effects::{Effects, Kept, Step};
use crate::limits::TURN_BYTES;
use crate::sandbox::{Call, Origin};
use crate::state::Entry;

impl Chain {
    /// Does what the record was due for, unless a job ahead in the lane has changed that.
    pub(super) async fn wake(
        &self,
        key: Key,
        as_of_ms: i64,
        effects: &mut Effects<'_>,
    ) -> Option<()> {
        match StateKey::decode(&key) {
            Ok((_, StateKey::Session(session))) => {
                // Its timers are looked at again when the hold is over.
                if !self.load_hold(Some(session), effects).await? {
                    let kept = Kept::new(key.clone(), self.recall(&key).await?);
                    self.fire_timers(session, kept, as_of_ms, effects).await?;
                }
            }
            Ok((_, StateKey::Hold(session))) => {
                self.load_hold(session, effects).await?;
                self.release(effects).await?;
            }
            _ => {
                let mark = self
                    .recall(&key)
                    .await?
                    .and_then(|bytes| Mark::decode(&bytes).ok());
                if mark.is_some_and(|mark| self.plan.store.expiry.mark_due_ms(mark) < as_of_ms) {
                    effects.changes.push((key, Entry::deletion()));
                }
            }
        }
        Some(())
    }

    async fn fire_timers(
        &self,
        session: &[u8],
        kept: Kept,
        as_of_ms: i64,
        effects: &mut Effects<'_>,
    ) -> Option<()> {
        let (partition, expiry) = (self.assignment.partition, &self.plan.store.expiry);
        let mut state = effects.keep(kept).session();
        for (stage, name) in state.due_timers(as_of_ms) {
            let position = effects
                .version
                .stages
                .iter()
                .position(|known| known.name == stage);
            let Some((stage, timer)) = position.zip(state.take_due_timer(&stage, &name, as_of_ms))
            else {
                continue;
            };
            effects.kept.as_mut()?.write(&state, expiry);
            let call = Call {
                id: timer.id,
                session: Some(Key::from(session)),
                message: Message {
                    key: timer.key,
                    value: Some(timer.value),
                    headers: Vec::new(),
                    timestamp_ms: Some(timer.due_ms),
                },
                origin: Origin {
                    partition,
                    offset: None,
                },
                timer: Some(name),
                ..Call::default()
            };
            self.run_steps(&mut Step { stage, call }, effects).await?;
            self.plan.metrics.timers.add(1);
            if effects.start_next_chain() >= TURN_BYTES || effects.is_held() {
                return Some(());
            }
            state = effects.kept.as_ref()?.session();
        }
        if expiry.drop_expired(&mut state, as_of_ms) {
            effects.kept.as_mut()?.write(&state, expiry);
        }
        Some(())
    }
}
