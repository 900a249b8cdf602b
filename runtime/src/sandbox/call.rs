//! What goes into a plugin, and what can come back.

use std::time::Duration;

use wasmill_core::id::MessageId;
use wasmill_core::message::{Key, Message};
use wasmill_core::retry::FailureKind;

use super::Output;
use crate::limits;
use crate::text::{Printable, shortened};

/// One message as a stage sees it.
#[derive(Debug, Default)]
pub struct Call {
    pub id: MessageId,
    pub session: Option<Key>,
    pub message: Message,
    pub origin: Origin,
    pub attempt: u32,
}

/// Where the record that began a chain was read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin {
    pub partition: i32,
    pub offset: i64,
}

#[derive(Debug)]
pub enum Outcome {
    Succeeded(Vec<Output>),
    Failed(Failure),
    /// The call was cancelled because it wanted to grow while the process had no memory to spare.
    /// That is no fault of the message, and spends no attempt.
    NoRoom,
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
