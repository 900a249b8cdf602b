//! A stage's second plugin: which messages it takes, how it fares, and its withdrawal.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;
use wasmill_core::canary::{Judge, Score, Share, Tally};
use wasmill_core::retry::{FailureKind, RetryPolicy};

use super::status::CanaryStatus;
use crate::limits::CANARY_ATTEMPTS;
use crate::metrics::{CanaryMetrics, SideMetrics};
use crate::sandbox::{Call, Failure, Pool};

pub struct Canary {
    pub pool: Arc<Pool>,
    share: Share,
    trial: Arc<Trial>,
}

/// Lasts through reloads, until the canary's plugin or settings change.
struct Trial {
    metrics: CanaryMetrics,
    judge: Mutex<Judge>,
    withdrawn: AtomicBool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Side {
    #[default]
    First,
    Canary,
}

/// One message's dealings with the two sides of its stage.
#[derive(Default)]
pub struct Passage {
    pub side: Side,
    has_called: bool,
    handed_back: bool,
    blame: Blame,
}

/// A message is held against a side once at most, however many attempts it takes.
#[derive(Default, PartialEq, Eq)]
enum Blame {
    #[default]
    None,
    /// The canary rejected it or crashed. That counts only if the message then passes.
    Suspected,
    Laid,
}

impl Passage {
    /// Picks the side for the next attempt. Returns whether that is a change.
    pub fn choose(&mut self, canary: Option<&Canary>, call: &Call) -> bool {
        let is_taken = canary.is_some_and(|canary| !self.handed_back && canary.takes(call));
        let side = if is_taken { Side::Canary } else { Side::First };
        let changes = std::mem::replace(&mut self.side, side) != side;
        self.has_called &= !changes;
        changes
    }
}

impl Canary {
    pub fn new(pool: Arc<Pool>, share: Share, workers: usize, earlier: Option<&Self>) -> Self {
        let trial = match earlier.filter(|earlier| earlier.pool.runs_same_as(&pool)) {
            Some(earlier) => earlier.trial.clone(),
            None => Arc::new(Trial {
                metrics: CanaryMetrics::new(workers),
                judge: Mutex::default(),
                withdrawn: AtomicBool::new(false),
            }),
        };
        Self { pool, share, trial }
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.pool, &other.pool) && self.share == other.share
    }

    pub fn continues(&self, earlier: &Self) -> bool {
        Arc::ptr_eq(&self.trial, &earlier.trial)
    }

    pub fn is_withdrawn(&self) -> bool {
        self.trial.withdrawn.load(SeqCst)
    }

    /// A message with no session goes by its id, which is the same on every attempt and replay.
    fn takes(&self, call: &Call) -> bool {
        !self.is_withdrawn()
            && match &call.session {
                Some(session) => self.share.includes(session),
                None => self.share.includes(&call.id.text()),
            }
    }

    /// The stage's, except that a canary may not hold a session for ever.
    pub fn retry(stage: &RetryPolicy) -> RetryPolicy {
        RetryPolicy {
            attempts: stage.attempts.or(Some(CANARY_ATTEMPTS)),
            ..*stage
        }
    }

    /// Gives the first plugin a message that the canary would have made a dead letter.
    pub fn hand_back(&self, passage: &mut Passage) {
        passage.handed_back = true;
        self.trial.metrics.handed_back.add(1);
    }

    /// Counts an attempt. If that withdraws the canary, gives the score that condemned it.
    pub fn note(
        &self,
        worker: usize,
        passage: &mut Passage,
        failure: Option<&Failure>,
    ) -> Option<Score> {
        let CanaryMetrics { first, canary, .. } = &self.trial.metrics;
        let counts = &if passage.side == Side::Canary {
            canary
        } else {
            first
        }
        .0[worker];
        counts.calls.add(1);
        if !std::mem::replace(&mut passage.has_called, true) {
            counts.messages.add(1);
        }
        if failure.is_some() {
            counts.failed_calls.add(1);
        }
        match (
            passage.side,
            failure.map(|failure| failure.kind),
            &passage.blame,
        ) {
            (Side::First, Some(_), Blame::None) => {
                passage.blame = Blame::Laid;
                counts.failed.add(1);
                None
            }
            // Not left for later, as retries can take minutes.
            (Side::Canary, Some(FailureKind::Transient { .. }), Blame::None | Blame::Suspected)
            | (_, None, Blame::Suspected) => {
                passage.blame = Blame::Laid;
                self.judge(worker)
            }
            (Side::Canary, Some(_), Blame::None) => {
                passage.blame = Blame::Suspected;
                None
            }
            _ => None,
        }
    }

    fn judge(&self, worker: usize) -> Option<Score> {
        let Trial {
            metrics,
            judge,
            withdrawn,
        } = &*self.trial;
        let tally = |side: &SideMetrics| Tally {
            messages: side.total(|counts| &counts.messages),
            failed: side.total(|counts| &counts.failed),
        };
        let mut judge = judge.lock();
        metrics.canary.0[worker].failed.add(1);
        let evidence = judge.hear_failure(Score {
            first: tally(&metrics.first),
            canary: tally(&metrics.canary),
        })?;
        (!withdrawn.swap(true, SeqCst)).then_some(evidence)
    }

    /// Completes a sentence that begins with the canary.
    pub fn standing(&self) -> String {
        if self.is_withdrawn() {
            "stays withdrawn until its plugin or settings change".into()
        } else {
            format!("takes {}% of sessions", self.share.percent())
        }
    }

    pub fn status(&self) -> CanaryStatus {
        let sides = [&self.trial.metrics.first, &self.trial.metrics.canary];
        CanaryStatus {
            percent: self.share.percent(),
            is_withdrawn: self.is_withdrawn(),
            messages: sides.map(|side| side.total(|counts| &counts.messages)),
            failed: sides.map(|side| side.total(|counts| &counts.failed)),
        }
    }

    pub fn log_totals(&self, pipeline: &str, stage: &str) {
        let CanaryMetrics {
            first,
            canary,
            handed_back,
        } = &self.trial.metrics;
        tracing::info!(
            %pipeline,
            %stage,
            canary_messages = canary.total(|counts| &counts.messages),
            canary_failed = canary.total(|counts| &counts.failed),
            canary_calls = canary.total(|counts| &counts.calls),
            canary_failed_calls = canary.total(|counts| &counts.failed_calls),
            handed_back = handed_back.get(),
            first_messages = first.total(|counts| &counts.messages),
            first_failed = first.total(|counts| &counts.failed),
            first_calls = first.total(|counts| &counts.calls),
            first_failed_calls = first.total(|counts| &counts.failed_calls),
            percent = self.share.percent(),
            withdrawn = self.is_withdrawn(),
            "canary totals"
        );
    }
}
