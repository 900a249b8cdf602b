//! Takes one record through its pipeline's stages, retrying each in place.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use wasmill_core::message::Key;
use wasmill_core::retry::{Attempts, Verdict};
use wasmill_core::routing::LaneId;

use super::assignment::Assignment;
use super::dead_letter;
use super::outputs::{Effects, Step, Writes};
use super::plan::Plan;
use crate::sandbox::{Call, Failure, Instance, Need, Origin, Outcome};
use crate::topics::Record;

/// How often a record that can go nowhere is reported.
const STUCK_REPORT_INTERVAL: Duration = Duration::from_secs(30);

pub struct Job {
    pub record: Record,
    /// The error says why the record has none.
    pub session: Result<Option<Key>, String>,
    pub lane: LaneId,
    /// What the record takes of its partition's buffer.
    pub charge: usize,
}

pub struct Ended {
    pub offset: i64,
    pub lane: LaneId,
    pub charge: usize,
    /// All that the record caused. `None` if it was abandoned to the partition's next owner.
    pub writes: Option<Writes>,
}

pub struct Chain {
    pub worker: usize,
    pub plan: Arc<Plan>,
    pub assignment: Arc<Assignment>,
}

impl Chain {
    pub async fn run(self: Rc<Self>, job: Job) -> Ended {
        let Job {
            record: Record { offset, message },
            session,
            lane,
            charge,
        } = job;
        let id = self
            .assignment
            .root_id
            .child(offset.cast_unsigned())
            .at_stage(self.plan.stages[0].salt);
        let origin = Origin {
            partition: self.assignment.partition,
            offset: Some(offset),
        };
        let mut step = Step {
            stage: 0,
            call: Call {
                id,
                session: None,
                message,
                origin,
                ..Call::default()
            },
        };
        let mut effects = Effects::new(&self.assignment.growth, charge);

        let finished = match session {
            Ok(session) => {
                step.call.session = session;
                self.run_steps(&mut step, &mut effects).await
            }
            Err(reason) => {
                Box::pin(self.dead_letter(&mut step, Failure::permanent(&reason), &mut effects))
                    .await
            }
        };
        Ended {
            offset,
            lane,
            charge,
            writes: finished.map(|()| effects.take_writes()),
        }
    }

    /// Each of these returns `None` to abandon the record, which happens only in a drain.
    async fn run_steps(&self, step: &mut Step, effects: &mut Effects<'_>) -> Option<()> {
        loop {
            if let Err(failure) = self.settle(step, effects).await? {
                Box::pin(self.dead_letter(step, failure, effects)).await?;
            }
            match effects.next_step() {
                Some(next) => *step = next,
                None => return Some(()),
            }
        }
    }

    /// Calls one stage until it succeeds, or fails for good.
    async fn settle(
        &self,
        step: &mut Step,
        effects: &mut Effects<'_>,
    ) -> Option<Result<(), Failure>> {
        let stage = &self.plan.stages[step.stage];
        let mut attempts = Attempts::default();
        let mut need = Need::Any;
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
            let failure = match outcome {
                Outcome::Succeeded(outputs) => {
                    return Some(effects.accept(&self.plan, step, outputs));
                }
                Outcome::Failed(failure) => failure,
                Outcome::Postponed(wait) => {
                    Box::pin(self.assignment.unless_drained(wait)).await?;
                    continue;
                }
                Outcome::NoRoom => {
                    need = Need::WholeLimit;
                    continue;
                }
            };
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

    async fn dead_letter(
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
