//! Turns a failed step into a dead letter.

use std::mem;
use std::time::Duration;

use wasmill_core::dead_letter::DeadLetter;

use super::activity::Phase;
use super::chain::Chain;
use super::effects::{Effects, Step};
use crate::limits::ERROR_BYTES;
use crate::sandbox::{Call, Failure, Origin};
use crate::text::shortened;
use crate::topics::{Shape, TopicSlot, Write};

/// How often a record that can go nowhere is reported.
const STUCK_REPORT_INTERVAL: Duration = Duration::from_secs(30);

impl Chain {
    /// Under `hold`, the job's other steps are then parked behind it.
    pub(super) async fn dead_letter(
        &self,
        step: &mut Step,
        failure: Failure,
        effects: &mut Effects<'_>,
    ) -> Option<()> {
        let stage = effects.version.stages[step.stage].clone();
        stage.metrics.note_dead_letter(self.worker);
        self.dead_letter_as(&stage.name, mem::take(&mut step.call), failure, effects)
            .await
    }

    /// For a stage that the chain may not have.
    pub(super) async fn dead_letter_as(
        &self,
        stage: &str,
        call: Call,
        failure: Failure,
        effects: &mut Effects<'_>,
    ) -> Option<()> {
        let Call {
            id,
            origin: Origin { partition, offset },
            attempt,
            ..
        } = call;
        let letter = DeadLetter {
            id,
            stage: stage.into(),
            session: call.session,
            message: call.message,
            partition,
            origin: offset.map(|offset| (self.plan.pipeline.input.clone(), offset)),
            timer: call.timer,
            attempts: attempt,
            error: shortened(
                &effects.version.secrets.redact(&failure.reason),
                ERROR_BYTES,
            ),
        };
        let message = letter.encode();
        self.ensure_fits(
            TopicSlot::DEAD_LETTERS,
            "record's dead letter",
            message.size(),
            effects,
        )
        .await?;

        let log = effects
            .version
            .stage(stage)
            .map_or(&self.plan.stuck_log, |stage| &stage.dead_letter_log);
        if let Some(turn) = log.turn() {
            tracing::warn!(
                pipeline = %self.plan.name(), %stage, partition, offset, attempt, %id, skipped = turn.skipped,
                "dead letter: {}", failure.printable()
            );
        }
        effects.push_write(Write {
            topic: TopicSlot::DEAD_LETTERS,
            message,
            id: None,
        });
        self.hold_behind(id, effects).await
    }

    /// Skipping what does not fit would lose it, so its job stays unfinished and holds its session.
    pub(super) async fn ensure_fits(
        &self,
        topic: TopicSlot,
        what: &str,
        size: usize,
        effects: &Effects<'_>,
    ) -> Option<()> {
        let Err(why) = effects.version.destinations[topic].check(Shape {
            size,
            has_key: true,
            timestamp_ms: None,
        }) else {
            return Some(());
        };
        let trouble = format!(
            "a session is stuck, since its {what} {why}; raise that limit and restart wasmill"
        );
        self.activity.enter(Phase::Unwritable);
        self.activity.note_error(&trouble);
        loop {
            if let Some(turn) = self.plan.stuck_log.turn() {
                tracing::error!(pipeline = %self.plan.name(), partition = self.assignment.partition, skipped = turn.skipped, "{trouble}");
            }
            self.assignment
                .unless_drained(tokio::time::sleep(STUCK_REPORT_INTERVAL))
                .await?;
        }
    }
}
