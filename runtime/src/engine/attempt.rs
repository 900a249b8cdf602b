//! Calls one stage with one message until it succeeds or becomes a dead letter.

use std::time::Duration;

use wasmill_core::retry::{Attempts, FailureKind, Verdict};
use wasmill_core::state::Draft;

use super::activity::Phase;
use super::canary::{Canary, Passage, Side};
use super::catch_up::Landing;
use super::chain::Chain;
use super::effects::{Effects, Step};
use super::version::StagePlan;
use crate::clock::{now_ms, sleep_closely};
use crate::metrics::{Counted, Ending};
use crate::sandbox::{Call, Failure, Instance, Need, Origin, Outcome, Pool};

/// Rare paths are boxed, which keeps the future of every record small.
impl Chain {
    /// Each attempt is made on the latest version.
    pub(super) async fn settle(
        &self,
        step: &mut Step,
        effects: &mut Effects<'_>,
    ) -> Option<Result<(), Failure>> {
        let (mut attempts, mut need, mut passage) =
            (Attempts::default(), Need::Any, Passage::default());
        loop {
            if !self.plan.is_latest(&effects.version) {
                match Box::pin(self.catch_up(step, effects)).await? {
                    Landing::SameStage => {}
                    Landing::OtherStage => {
                        (attempts, need, passage) =
                            (Attempts::default(), Need::Any, Passage::default())
                    }
                    Landing::Output => return Some(Ok(())),
                }
            }
            let version = effects.version.clone();
            let stage = &*version.stages[step.stage];
            if passage.choose(stage.canary.as_ref(), &step.call) {
                (attempts, need) = (Attempts::default(), Need::Any);
            }
            let canary = stage
                .canary
                .as_ref()
                .filter(|_| passage.side == Side::Canary);
            let pool = canary.map_or(&*stage.pool, |canary| &*canary.pool);
            let displaced = || self.plan.displaces(pool, &version, canary);

            step.call.attempt = attempts.next();
            step.call.tenure = stage.reaches_outside.then(|| self.tenure.clone());
            self.activity.begin_attempt(step.stage, step.call.attempt);
            let at_hand = (need == Need::Any && self.may_call())
                .then(|| pool.try_take(self.worker))
                .flatten();
            let instance = match at_hand {
                Some(instance) => Ok(instance),
                None => {
                    match Box::pin(self.wait_for_instance(step, pool, need, displaced())).await? {
                        Some(taken) => taken,
                        None => continue,
                    }
                }
            };
            let outcome = match instance {
                Ok(mut instance) => {
                    let kept = effects.kept.as_ref().filter(|_| pool.keeps_state());
                    step.call.state =
                        kept.map(|kept| Box::new(Draft::new(kept.session(), &stage.name)));
                    self.activity.enter(Phase::Calling);
                    let stopwatch = self
                        .plan
                        .is_watched
                        .then(|| stage.metrics.begin(self.worker));
                    let span = self
                        .plan
                        .tracer
                        .and_then(|tracer| tracer.begin(&mut step.call, step.stage == 0));
                    let outcome = instance.handle(&mut step.call).await;
                    if let Some(stopwatch) = stopwatch {
                        stage.metrics.end(self.worker, stopwatch, ending(&outcome));
                    }
                    if let Some(span) = span {
                        span.end(
                            &self.plan.pipeline,
                            &stage.name,
                            &step.call,
                            &outcome,
                            &version.secrets,
                        );
                    }
                    pool.put_back(self.worker, instance);
                    outcome
                }
                // The plugin did start once, so this is no fault of the message.
                Err(failure) => Outcome::Failed(Failure::transient(&format!(
                    "a new instance failed to start: {}",
                    failure.reason
                ))),
            };
            if let Some(observe) = self.plan.observer {
                observe(&stage.name, &step.call, &outcome);
            }
            let draft = step.call.state.take();
            let result = match outcome {
                Outcome::Succeeded(outputs) => effects.accept(step, outputs),
                Outcome::Failed(failure) => Err(failure),
                Outcome::Postponed(wait) => {
                    drop(draft);
                    self.activity.enter(Phase::Upstream);
                    // The reload may be what mends the upstream, and its breaker would never close.
                    let wait = unless(displaced(), wait);
                    Box::pin(self.assignment.unless_drained(wait)).await?;
                    continue;
                }
                Outcome::NoRoom => {
                    need = Need::WholeLimit;
                    continue;
                }
            };
            if let Some(canary) = &stage.canary
                && let Some(score) = canary.note(self.worker, &mut passage, result.as_ref().err())
            {
                self.plan.withdraw(&stage.name, canary, score);
            }
            let Err(failure) = result else {
                if let Some(draft) = draft {
                    self.adopt(*draft, &stage.name, effects);
                }
                return Some(Ok(()));
            };
            drop(draft);
            let retry = canary.map_or(stage.retry, |_| Canary::retry(&stage.retry));
            let wait;
            (need, wait) = match (attempts.fail(failure.kind, &retry, fastrand::f64()), canary) {
                (Verdict::DeadLetter, None) => return Some(Err(failure)),
                (Verdict::DeadLetter, Some(canary)) => {
                    canary.hand_back(&mut passage);
                    self.note_retry(
                        stage,
                        step,
                        "the canary gave up, so the first plugin gets the message",
                        failure,
                        Duration::ZERO,
                    );
                    continue;
                }
                (Verdict::RetryOnFreshInstance, _) => (Need::Fresh, Duration::ZERO),
                (Verdict::RetryAfter(wait), _) => (Need::Any, wait),
            };
            let action = canary.map_or("retrying", |_| "retrying on the canary");
            self.note_retry(stage, step, action, failure, wait);
            Box::pin(self.assignment.unless_drained(sleep_closely(wait))).await?;
        }
    }

    /// Lets a successful call's state writes stand.
    fn adopt(&self, draft: Draft, stage: &str, effects: &mut Effects<'_>) {
        let mut noted = self.stages_with_state.borrow_mut();
        if draft.keeps_anything() && !noted.iter().any(|name| name == stage) {
            noted.push(stage.into());
            self.assignment
                .stages_with_state
                .lock()
                .insert(stage.into());
        }
        let expiry = &self.plan.store.expiry;
        let session = draft.finish(now_ms(), expiry.slack_ms(stage));
        if let Some((session, kept)) = session.zip(effects.kept.as_mut()) {
            self.plan.note_timers(&session);
            kept.write(&session, expiry);
        }
    }

    fn may_call(&self) -> bool {
        !self.assignment.is_released() && self.plan.lease.is_held()
    }

    /// The inner `None` says that the pool was `displaced` meanwhile.
    async fn wait_for_instance(
        &self,
        step: &Step,
        pool: &Pool,
        need: Need,
        displaced: impl Future<Output = ()>,
    ) -> Option<Option<Result<Box<Instance>, Failure>>> {
        let wait = unless(displaced, async {
            let _waiting = Counted::new(&self.plan.waiting_calls);
            loop {
                self.activity.enter(Phase::Lease);
                self.plan.lease.acquire().await;
                self.activity.enter(Phase::Instance);
                match pool.take(self.worker, need).await {
                    Ok(instance) if !self.plan.lease.is_held() => {
                        pool.put_back(self.worker, instance)
                    }
                    taken => return taken,
                }
            }
        });
        // A drain lets a chain go on once it has begun, or its next owner would repeat those calls.
        let taken = if step.stage == 0 {
            self.assignment.unless_drained(wait).await?
        } else {
            wait.await
        };
        (!self.assignment.is_released()).then_some(taken)
    }

    fn note_retry(
        &self,
        stage: &StagePlan,
        step: &Step,
        action: &str,
        failure: Failure,
        wait: Duration,
    ) {
        self.plan.metrics.retries.add(1);
        self.activity.enter(Phase::BackOff {
            until_ms: now_ms() + wait.as_millis() as i64,
        });
        self.activity.note_error(&failure.reason);
        if let Some(turn) = stage.retry_log.turn() {
            let Call {
                origin: Origin { partition, offset },
                attempt,
                ..
            } = step.call;
            let wait = Duration::from_millis(wait.as_millis() as u64);
            tracing::warn!(
                pipeline = %self.plan.name(), stage = %stage.name, partition, offset, attempt, ?wait, skipped = turn.skipped,
                "{action}: {}", failure.printable()
            );
        }
    }
}

fn ending(outcome: &Outcome) -> Ending {
    match outcome {
        Outcome::Succeeded(_) => Ending::Success,
        Outcome::Failed(failure) => match failure.kind {
            FailureKind::Transient { .. } => Ending::Transient,
            FailureKind::Permanent => Ending::Permanent,
            FailureKind::Crash => Ending::Crash,
        },
        Outcome::NoRoom | Outcome::Postponed(_) => Ending::Postponed,
    }
}

/// `None` if `event` came first.
async fn unless<T>(event: impl Future<Output = ()>, wait: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        () = event => None,
        result = wait => Some(result),
    }
}
