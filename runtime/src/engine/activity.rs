//! What each job that has had to wait is doing, for whoever asks why its session is stuck.
//!
//! The job that is running writes to its chain's one [`Slate`]. Most jobs end before anyone could
//! look. One that waits takes what is written along, and has it put back whenever it runs again.

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use wasmill_core::message::Key;
use wasmill_core::routing::LaneId;

use super::chain::{Chain, Ended};
use crate::clock::now_ms;

#[derive(Clone, Copy, Default)]
pub enum Phase {
    /// For the job's turn to start.
    Turn,
    #[default]
    State,
    Lease,
    Instance,
    Calling,
    Upstream,
    BackOff {
        until_ms: i64,
    },
    Unwritable,
}

#[derive(Clone, Copy, Default)]
pub struct Position {
    pub stage: usize,
    pub attempt: u32,
    pub phase: Phase,
}

#[derive(Default)]
pub struct Slate {
    position: Cell<Position>,
    last_error: RefCell<Option<String>>,
}

/// Whom a job is for.
#[derive(Clone, Default)]
pub struct Subject {
    pub session: Option<Key>,
    /// Both are `None` unless it is for a record of the input.
    pub offset: Option<i64>,
    pub timestamp_ms: Option<i64>,
}

/// A job that is waiting. Dropping it cancels its call.
pub struct Suspended {
    job: Pin<Box<dyn Future<Output = Option<Ended>>>>,
    chain: Rc<Chain>,
    pub lane: LaneId,
    pub subject: Subject,
    pub since_ms: i64,
    pub slate: Slate,
}

impl Slate {
    pub fn begin_attempt(&self, stage: usize, attempt: u32) {
        self.position.set(Position {
            stage,
            attempt,
            phase: Phase::Instance,
        });
    }

    pub fn enter(&self, phase: Phase) {
        self.position
            .update(|position| Position { phase, ..position });
    }

    pub fn note_error(&self, reason: &str) {
        self.last_error.replace(Some(reason.into()));
    }

    pub fn wipe(&self) {
        self.position.take();
        self.last_error.take();
    }

    pub fn read(&self) -> (Position, Option<String>) {
        (self.position.get(), self.last_error.borrow().clone())
    }

    fn swap(&self, other: &Self) {
        self.position.swap(&other.position);
        self.last_error.swap(&other.last_error);
    }
}

impl Suspended {
    /// For the job that has just run.
    pub fn new(
        job: Pin<Box<dyn Future<Output = Option<Ended>>>>,
        chain: Rc<Chain>,
        lane: LaneId,
        subject: Subject,
    ) -> Self {
        let slate = Slate::default();
        slate.swap(&chain.activity);
        let since_ms = if chain.plan.is_watched { now_ms() } else { 0 };
        Self {
            job,
            chain,
            lane,
            subject,
            since_ms,
            slate,
        }
    }
}

impl Future for Suspended {
    type Output = Option<Ended>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.slate.swap(&self.chain.activity);
        let poll = self.job.as_mut().poll(cx);
        self.slate.swap(&self.chain.activity);
        poll
    }
}
