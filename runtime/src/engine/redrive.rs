//! Carries out an order to redrive or drop a dead letter, in its session's lane.

use wasmill_core::dead_letter::{Action, DeadLetter, Order, tombstone};
use wasmill_core::state::Next;

use super::chain::Chain;
use super::effects::Effects;
use crate::sandbox::{Call, Failure, Origin};
use crate::topics::{TopicSlot, Write};

impl Chain {
    /// The order is erased in the same transaction as all that it causes, so it counts once.
    pub(super) async fn carry_out(
        &self,
        Order { action, letter }: Order,
        refusal: Option<String>,
        effects: &mut Effects<'_>,
    ) -> Option<()> {
        let DeadLetter {
            id,
            stage,
            session,
            message,
            partition,
            origin,
            timer,
            ..
        } = letter;
        effects.push_write(Write {
            topic: TopicSlot::ORDERS,
            message: tombstone(id),
            id: None,
        });
        let origin = Origin {
            partition,
            offset: origin.map(|(_, offset)| offset),
        };
        let call = Call {
            id,
            session,
            message,
            origin,
            timer,
            ..Call::default()
        };
        if let Some(reason) = refusal {
            return self
                .dead_letter_as(&stage, call, Failure::permanent(&reason), effects)
                .await;
        }

        self.load_hold(call.session.as_deref(), effects).await?;
        let unblocked = effects.queue.as_mut().map(|queue| {
            queue
                .hold
                .blockers
                .extract_if(.., |blocker| *blocker == id)
                .count()
        });
        if action == Action::Redrive {
            effects.is_out_of_turn = unblocked.unwrap_or(0) == 0;
            self.resume(Next::Stage(stage), call, effects).await?;
            effects.is_out_of_turn = false;
            effects.start_next_chain();
            self.plan.metrics.redriven.add(1);
        }
        self.release(effects).await
    }
}
