//! What goes into a plugin, and what can come back.

use std::sync::Arc;
use std::time::Duration;

use wasmill_core::id::MessageId;
use wasmill_core::message::{Key, Message};
use wasmill_core::retry::FailureKind;
use wasmill_core::state::Draft;
use wasmill_core::trace::TraceParent;

use super::Output;
use crate::limits;
use crate::text::{Printable, shortened};
use crate::upstream::{History, Tenure, Wait};

/// One message as a stage sees it.
#[derive(Default)]
pub struct Call {
    pub id: MessageId,
    pub session: Option<Key>,
    pub message: Message,
    pub origin: Origin,
    pub attempt: u32,
    /// The name of the timer that is firing. The message's value is then the timer's.
    pub timer: Option<String>,
    /// Present if the plugin keeps state and the message has a session.
    pub state: Option<Box<Draft>>,
    /// Present if the stage can reach the outside.
    pub tenure: Option<Arc<dyn Tenure>>,
    /// Present if traces are on and the attempt is in one. Its requests and outputs carry this.
    pub trace: Option<Box<TraceParent>>,
    /// What its earlier attempts met at its upstreams.
    pub history: History,
}

/// Where the record that began a chain was read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin {
    pub partition: i32,
    /// `None` in a chain that a timer began.
    pub offset: Option<i64>,
}

pub enum Outcome {
    Succeeded(Vec<Output>),
    Failed(Failure),
    /// The call was cancelled because it wanted to grow while the process had no memory to spare.
    /// That is no fault of the message, and spends no attempt.
    NoRoom,
    /// The call failed through no fault of its message, and spends no attempt.
    /// It is made again after the wait.
    Postponed(Wait),
}

#[derive(Debug)]
pub struct Failure {
    pub kind: FailureKind,
    /// Bounded, since a plugin may return megabytes.
    pub reason: String,
}

impl Failure {
    pub fn new(kind: FailureKind, reason: &str) -> Self {
        // Twice what a dead letter keeps, so that a secret is not cut in two before it is redacted.
        Self {
            kind,
            reason: shortened(reason, 2 * limits::ERROR_BYTES),
        }
    }

    pub fn permanent(reason: &str) -> Self {
        Self::new(FailureKind::Permanent, reason)
    }

    pub fn transient(reason: &str) -> Self {
        Self::new(
            FailureKind::Transient {
                after: Duration::ZERO,
            },
            reason,
        )
    }

    pub fn printable(&self) -> Printable<'_> {
        Printable(self.reason.as_bytes())
    }
}
