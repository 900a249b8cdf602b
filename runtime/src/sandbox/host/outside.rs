//! What both HTTP interfaces keep for a call, and how its requests bear on its outcome.

use std::mem;
use std::sync::Arc;

use wasmill_core::retry::FailureKind;

use super::Host;
use crate::sandbox::instance::Blueprint;
use crate::sandbox::{Call, Failure, Outcome};
use crate::upstream::{Caller, Ending, Error, Timing, Verdict, refused};

pub struct Outside {
    pub(super) blueprint: Arc<Blueprint>,
    timing: Arc<Timing>,
    /// Made on first use, so that a call with no request pays nothing.
    caller: Option<Arc<Caller>>,
    /// Whether the call used `wasi:http`, whose errors carry no reason.
    pub(super) uses_error_codes: bool,
    /// Has a clone in each streamed body that is still being sent.
    pub(super) open_uploads: Arc<()>,
}

impl Host {
    /// Gives the call in progress a caller, if it has none yet.
    pub(super) fn introduce_call(&mut self) {
        let (outside, call) = (&mut self.outside, &mut self.call);
        if self.initialised && outside.caller.is_none() {
            let (history, tenure) = (mem::take(&mut call.history), call.tenure.clone());
            let timing = outside.timing.clone();
            outside.caller = Some(Caller::new(
                call.id,
                call.trace.as_deref().copied(),
                history,
                tenure,
                timing,
            ));
        }
    }
}

impl Outside {
    pub fn new(blueprint: Arc<Blueprint>, timing: Arc<Timing>) -> Self {
        Self {
            blueprint,
            timing,
            caller: None,
            uses_error_codes: false,
            open_uploads: Arc::default(),
        }
    }

    pub(super) fn caller(&self) -> Result<&Arc<Caller>, Error> {
        // It would be sent once for each instance, by a process that may own no partition.
        let in_init = || refused("no request may be made during init; make it for a message");
        self.caller.as_ref().ok_or_else(in_init)
    }

    /// `None` if the call made no request.
    pub fn end_call(&mut self) -> Option<Box<Ending>> {
        let mut ending = self.caller.take()?.end();
        ending.left_open |= Arc::strong_count(&self.open_uploads) > 1;
        if !mem::take(&mut self.uses_error_codes) {
            ending.last_error = None;
        }
        Some(Box::new(ending))
    }
}

/// The plugin does not have the last word: whatever it makes of an outage, its message waits.
pub async fn review(outcome: Outcome, ending: Box<Ending>, call: &mut Call) -> Outcome {
    let mut failure = match (outcome, ending.turned_back) {
        (Outcome::Succeeded(outputs), None) => return Outcome::Succeeded(outputs),
        (Outcome::Failed(failure), None) => failure,
        (other, wait) => {
            call.history = ending.history;
            return wait.map_or(other, Outcome::Postponed);
        }
    };
    call.history = ending.history;
    if let Some(Error { kind, reason }) = ending.last_error {
        let reason = format!("{reason} ({})", failure.reason);
        failure = if kind.is_permanent() {
            Failure::permanent(&reason)
        } else {
            Failure::new(failure.kind, &reason)
        };
    }
    if let Some(trouble) = ending.trouble {
        match (trouble.verdict().await, &mut failure.kind) {
            (Verdict::Excused(wait), _) => return Outcome::Postponed(wait),
            (Verdict::Stands(wait), FailureKind::Transient { after }) => *after = wait.max(*after),
            (Verdict::Stands(_), _) => {}
        }
    }
    Outcome::Failed(failure)
}
