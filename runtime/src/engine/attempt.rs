//! Calls one stage with one message until it succeeds or becomes a dead letter.

use std::time::Duration;

use wasmill_core::retry::{Attempts, Verdict};
use wasmill_core::state::Draft;

use super::chain::Chain;
use super::dead_letter;
use super::effects::{Effects, Step};
use crate::clock::now_ms;
use crate::sandbox::{Call, Failure, Instance, Need, Origin, Outcome};

/// How often a record that can go nowhere is reported.
const STUCK_REPORT_INTERVAL: Duration = Duration::from_secs(30);

/// Rare paths are boxed, which keeps the future of every record small.
impl Chain {
    pub(super) async fn settle(
        &self,
        step: &mut Step,
        effects: &mut Effects<'_>,
    ) -> Option<Result<(), Failure>> {
        let stage = &self.plan.stages[step.stage];
        let mut attempts = Attempts::default();
        let mut need = Need::Any;
        step.call.tenure = stage.reaches_outside.then(|| self.tenure.clone());
        loop {
            step.call.attempt = attempts.next();
            let at_hand = (need == Need::Any && self.may_call())
                .then(|| stage.pool.try_take(self.worker))
                .flatten();
            let instance = match at_hand {
                Some(instance) => Ok(instance),
                None => Box::pin(self.wait_for_instance(step, need)).await?,
            };
            let outcome = match instance {
                Ok(mut instance) => {
                    let kept = effects.kept.as_ref().filter(|_| stage.keeps_state);
                    step.call.state =
                        kept.map(|kept| Box::new(Draft::new(kept.session(), &stage.name)));
                    let outcome = instance.handle(&mut step.call).await;
                    stage.pool.put_back(self.worker, instance);
                    outcome
                }
                // The plugin did start once, so this is no fault of the message.
                Err(failure) => Outcome::Failed(Failure::transient(&format!(
                    "a new instance failed to start: {}",
                    failure.reason
                ))),
            };
            let draft = step.call.state.take();
            let failure = match outcome {
                Outcome::Succeeded(outputs) => {
                    let accepted = effects.accept(&self.plan, step, outputs);
                    if let Some(draft) = draft.filter(|_| accepted.is_ok()) {
                        self.adopt(*draft, step.stage, effects);
                    }
                    return Some(accepted);
                }
                Outcome::Failed(failure) => failure,
                Outcome::Postponed(wait) => {
                    drop(draft);
                    Box::pin(self.assignment.unless_drained(wait)).await?;
                    continue;
                }
                Outcome::NoRoom => {
                    need = Need::WholeLimit;
                    continue;
                }
            };
            drop(draft);
            let wait;
            (need, wait) = match attempts.fail(failure.kind, &stage.retry, fastrand::f64()) {
                Verdict::DeadLetter => return Some(Err(failure)),
                Verdict::RetryOnFreshInstance => (Need::Fresh, Duration::ZERO),
                Verdict::RetryAfter(wait) => (Need::Any, wait),
            };
            self.note_retry(step, failure, wait);
            Box::pin(self.assignment.unless_drained(tokio::time::sleep(wait))).await?;
        }
    }

    /// Lets a successful call's state writes stand.
    fn adopt(&self, draft: Draft, stage: usize, effects: &mut Effects<'_>) {
        if draft.keeps_anything() {
            self.assignment.note_state_of(stage);
        }
        let expiry = &self.plan.store.expiry;
        let session = draft.finish(now_ms(), expiry.slack_ms(&self.plan.stages[stage].name));
        if let Some((session, kept)) = session.zip(effects.kept.as_mut()) {
            self.plan.note_timers(&session);
            kept.write(&session, expiry);
        }
    }

    fn may_call(&self) -> bool {
        !self.assignment.is_released() && self.plan.lease.is_held()
    }

    async fn wait_for_instance(
        &self,
        step: &Step,
        need: Need,
    ) -> Option<Result<Box<Instance>, Failure>> {
        let pool = &self.plan.stages[step.stage].pool;
        let wait = async {
            loop {
                self.plan.lease.acquire().await;
                match pool.take(self.worker, need).await {
                    Ok(instance) if !self.plan.lease.is_held() => {
                        pool.put_back(self.worker, instance)
                    }
                    taken => return taken,
                }
            }
        };
        // A drain lets a chain go on once it has begun, or its next owner would repeat those calls.
        let taken = if step.stage == 0 {
            self.assignment.unless_drained(wait).await?
        } else {
            wait.await
        };
        (!self.assignment.is_released()).then_some(taken)
    }

    fn note_retry(&self, step: &Step, failure: Failure, wait: Duration) {
        let stage = &self.plan.stages[step.stage];
        self.plan.metrics.retries.add(1);
        if let Some(turn) = stage.retry_log.turn() {
            let Call {
                origin: Origin { partition, offset },
                attempt,
                ..
            } = step.call;
            let wait = Duration::from_millis(wait.as_millis() as u64);
            tracing::warn!(
                pipeline = %self.plan.name(), stage = %stage.name, partition, offset, attempt, ?wait, skipped = turn.skipped,
                "retrying: {}", failure.printable()
            );
        }
    }

    pub(super) async fn dead_letter(
        &self,
        step: &mut Step,
        failure: Failure,
        effects: &mut Effects<'_>,
    ) -> Option<()> {
        let (plan, stage) = (&*self.plan, &self.plan.stages[step.stage]);
        let Call {
            origin: Origin { partition, offset },
            attempt,
            ..
        } = step.call;
        match dead_letter::compose(plan, &stage.name, std::mem::take(&mut step.call), &failure) {
            Ok(write) => {
                if let Some(turn) = stage.dead_letter_log.turn() {
                    tracing::warn!(
                        pipeline = %plan.name(), stage = %stage.name, partition, offset, attempt, skipped = turn.skipped,
                        "dead letter: {}", failure.printable()
                    );
                }
                effects.push_dead_letter(write);
                Some(())
            }
            // Skipping the record would lose it, so it stays unfinished and holds its session.
            Err(why) => loop {
                if let Some(turn) = stage.dead_letter_log.turn() {
                    tracing::error!(
                        pipeline = %plan.name(), stage = %stage.name, partition, offset, skipped = turn.skipped,
                        "a session is stuck, since its record's dead letter {why}; raise that limit and restart wasmill"
                    );
                }
                self.assignment
                    .unless_drained(tokio::time::sleep(STUCK_REPORT_INTERVAL))
                    .await?;
            },
        }
    }
}
