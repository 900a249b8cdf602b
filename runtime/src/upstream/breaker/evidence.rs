//! What the breaker knows of a request, a failure and a message.

use std::time::Duration;

use http::StatusCode;
use tokio::time::Instant;

/// How a request failed, by what that says about the upstream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// No connection, so the message cannot be to blame.
    Unreachable,
    /// The upstream says that it serves nobody, or not us.
    Unavailable,
    Throttled,
    /// This and the next look the same whether the upstream or the message is bad.
    TimedOut,
    Failed,
}

impl Fault {
    pub fn of_status(status: StatusCode) -> Option<Self> {
        match status.as_u16() {
            401 | 407 | 502 | 503 | 529 => Some(Self::Unavailable),
            429 => Some(Self::Throttled),
            500..600 => Some(Self::Failed),
            _ => None,
        }
    }

    pub(super) fn is_ambiguous(self) -> bool {
        matches!(self, Self::TimedOut | Self::Failed)
    }
}

#[derive(Clone, Debug)]
pub struct Report {
    pub fault: Fault,
    /// For the log.
    pub cause: String,
    pub retry_after: Duration,
}

/// Leave to send one request. Requests are numbered from 1, in the order in which they start.
#[derive(Debug)]
pub struct Ticket(pub(super) u64);

/// A failed request, whose blame is still to be settled.
#[derive(Debug)]
pub struct Setback {
    pub report: Report,
    pub(super) at: Instant,
    /// The success of a request with a higher number shows that the upstream was working.
    pub(super) bar: u64,
    pub(super) request: u64,
    /// Whether its message is known to fail while others succeed.
    pub(super) is_suspect: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    /// The failure stands, and spends an attempt.
    Message,
    Upstream,
}

/// One message's past with one upstream.
#[derive(Clone, Copy, Debug, Default)]
pub struct Standing {
    pub(super) last_failure: Option<Mark>,
    /// How often it has failed again after another request succeeded.
    pub(super) strikes: u32,
    /// The streak in which it last failed as a probe.
    pub(super) probed_in: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Mark {
    pub bar: u64,
    pub streak: u64,
}

/// Messages that have not failed wait apart, so that bad ones cannot keep them from probing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    Untried,
    Tried,
}

impl Standing {
    pub fn queue(&self) -> Queue {
        match self.last_failure {
            None => Queue::Untried,
            Some(_) => Queue::Tried,
        }
    }

    /// An overloaded upstream refuses good messages too, so its word takes longer to doubt.
    pub(super) fn is_suspect(&self, fault: Fault) -> bool {
        match fault {
            Fault::Unreachable => false,
            Fault::Unavailable | Fault::Throttled => self.strikes >= 3,
            Fault::TimedOut | Fault::Failed => self.strikes >= 1,
        }
    }
}
