//! `on_dead_letter = "hold"`: a session's later work waits in the state topic, behind its dead letter.
//!
//! A parked record is finished as far as its offset goes, so it takes up no buffer and holds no
//! watermark. Timers are not parked: they stay where a parked record can cancel them.

use std::time::Duration;

use tokio::time::Instant;
use wasmill_core::id::MessageId;
use wasmill_core::message::Key;
use wasmill_core::state::{Anchor, Hold, Next, Parked, StateKey};

use super::chain::Chain;
use super::effects::{Effects, Step};
use crate::limits::TURN_BYTES;
use crate::sandbox::{Call, Failure, Origin};
use crate::state::Entry;
use crate::topics::TopicSlot;

/// How long one job goes on through a queue. Its work shows only when it ends.
const TURN: Duration = Duration::from_millis(50);

/// A session's hold, as the job has left it.
pub struct Queue {
    pub hold: Hold,
    stored: Hold,
    key: Key,
    session: Option<Key>,
}

impl Queue {
    pub fn into_change(self) -> Option<(Key, Entry)> {
        (self.hold != self.stored).then(|| {
            (
                self.key,
                Entry {
                    value: self.hold.encode().into(),
                    due_ms: self.hold.due_ms(),
                },
            )
        })
    }
}

impl Chain {
    /// Returns whether the session is held.
    pub(super) async fn load_hold(
        &self,
        session: Option<&[u8]>,
        effects: &mut Effects<'_>,
    ) -> Option<bool> {
        if self.assignment.may_hold {
            let key = StateKey::Hold(session).encode(self.assignment.partition);
            let stored = Hold::decode(self.recall(&key).await?.as_deref().unwrap_or_default())
                .expect("a record is checked on its way into the cache");
            effects.queue = Some(Box::new(Queue {
                hold: stored.clone(),
                stored,
                key,
                session: session.map(Key::from),
            }));
        }
        Some(effects.is_held())
    }

    /// Parks the steps that the job has left, ahead of all else that waits.
    pub(super) async fn hold_behind(
        &self,
        dead_letter: MessageId,
        effects: &mut Effects<'_>,
    ) -> Option<()> {
        let Some(queue) = effects
            .queue
            .as_mut()
            .filter(|_| self.plan.pipeline.holds_sessions)
        else {
            return Some(());
        };
        queue.hold.blockers.push(dead_letter);
        self.assignment
            .stages_with_state
            .lock()
            .insert(Anchor::HOLDS.into());
        let steps: Vec<Step> = std::iter::from_fn(|| effects.next_step()).collect();
        for Step { stage, call } in steps.into_iter().rev() {
            let next = Next::Stage(effects.version.stages[stage].name.clone());
            self.park(Hold::push_front, next, call, effects).await?;
        }
        Some(())
    }

    pub(super) async fn park_record(
        &self,
        id: MessageId,
        call: Call,
        refusal: Option<String>,
        effects: &mut Effects<'_>,
    ) -> Option<()> {
        let next = refusal.map_or(Next::Chain, Next::Refusal);
        self.park(Hold::push_back, next, Call { id, ..call }, effects)
            .await?;
        // Or a queue that new records keep joining might never run out.
        self.release(effects).await
    }

    async fn park(
        &self,
        take_place: fn(&mut Hold) -> i64,
        next: Next,
        call: Call,
        effects: &mut Effects<'_>,
    ) -> Option<()> {
        let queue = effects.queue.as_mut()?;
        let place = take_place(&mut queue.hold);
        let key = StateKey::Parked {
            session: queue.session.as_deref(),
            place,
        }
        .encode(self.assignment.partition);
        let value = Parked {
            next,
            id: call.id,
            offset: call.origin.offset,
            message: call.message,
        }
        .encode();
        self.ensure_fits(
            TopicSlot::STATE,
            "parked record",
            key.len() + value.len(),
            effects,
        )
        .await?;
        effects.changes.push((
            key,
            Entry {
                value: value.into(),
                due_ms: None,
            },
        ));
        self.plan.metrics.parked.add(1);
        Some(())
    }

    /// Runs what is parked, for one turn, unless a dead letter is in the way. What is left falls due.
    pub(super) async fn release(&self, effects: &mut Effects<'_>) -> Option<()> {
        let Some(session) = effects.queue.as_ref().map(|queue| queue.session.clone()) else {
            return Some(());
        };
        let (partition, turn_ends) = (self.assignment.partition, Instant::now() + TURN);
        let call = |id, offset, message| Call {
            id,
            session: session.clone(),
            message,
            origin: Origin { partition, offset },
            ..Call::default()
        };

        let mut bytes = 0;
        while let Some(place) = effects.queue.as_mut()?.hold.pop() {
            let key = StateKey::Parked {
                session: session.as_deref(),
                place,
            }
            .encode(partition);
            let value = match effects.changes.iter().rfind(|(changed, _)| *changed == key) {
                Some((_, entry)) => Some(entry.value.clone()),
                None => self.recall(&key).await?,
            };
            effects.changes.push((key, Entry::deletion()));
            // Only `state forget` or a reset that was cut short leaves a gap.
            if let Ok(Parked {
                next,
                id,
                offset,
                message,
            }) = Parked::decode(value.as_deref().unwrap_or_default())
            {
                bytes += message.footprint();
                self.resume(next, call(id, offset, message), effects)
                    .await?;
            }
            if bytes + effects.start_next_chain() >= TURN_BYTES || Instant::now() >= turn_ends {
                break;
            }
        }

        // Writing the session's record again puts the timers that it passed over back on the schedule.
        let Queue { hold, stored, .. } = &**effects.queue.as_ref()?;
        if hold.is_over() && !stored.is_over() {
            if effects.kept.is_none() {
                self.load_session(
                    &Call {
                        session,
                        ..Call::default()
                    },
                    effects,
                )
                .await?;
            }
            if let Some(kept) = effects
                .kept
                .as_mut()
                .filter(|kept| !kept.session().stages.is_empty())
            {
                kept.write(&kept.session(), &self.plan.store.expiry);
            }
        }
        Some(())
    }

    /// Runs a message that was put aside, on the latest version.
    pub(super) async fn resume(
        &self,
        next: Next,
        mut call: Call,
        effects: &mut Effects<'_>,
    ) -> Option<()> {
        effects.version = self.latest();
        let stages = &effects.version.stages;
        let stage = match &next {
            Next::Stage(name) => match stages.iter().position(|stage| stage.name == *name) {
                Some(stage) => stage,
                None => {
                    let reason = format!(
                        "the pipeline has no stage {name:?} now; redrive it with --to-stage, or drop it"
                    );
                    return self
                        .dead_letter_as(name, call, Failure::permanent(&reason), effects)
                        .await;
                }
            },
            Next::Chain | Next::Refusal(_) => {
                call.id = call.id.at_stage(stages[0].salt);
                0
            }
        };
        let mut step = Step { stage, call };
        if let Next::Refusal(reason) = next {
            return self
                .dead_letter(&mut step, Failure::permanent(&reason), effects)
                .await;
        }
        if effects.version.stages_keep_state && effects.kept.is_none() {
            self.load_session(&step.call, effects).await?;
        }
        self.run_steps(&mut step, effects).await
    }
}
