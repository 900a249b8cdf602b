//! A pipeline's only writer. Each round makes all that has finished permanent in one transaction.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep};
use wasmill_core::checkpoint::Checkpoint;
use wasmill_core::retry::RetryPolicy;

use super::assignment::{Assignment, DrainTicket};
use super::outputs::Writes;
use super::plan::Plan;
use crate::throttle::Throttle;
use crate::topics::{CommitError, PartitionCommit, Sink, TopicSlot, Write};

const RETRY: RetryPolicy = RetryPolicy {
    attempts: None,
    base: Duration::from_millis(5),
    cap: Duration::from_secs(1),
};
/// What a finished record counts for even with no writes, so that their number is bounded too.
const OFFSET_BYTES: usize = 64;

/// Records of one assignment, in the order in which they finished, with all that they caused.
#[derive(Default)]
pub struct Finished {
    pub offsets: Vec<i64>,
    pub writes: Vec<Write>,
    pub bytes: usize,
}

impl Finished {
    pub fn push(&mut self, offset: i64, writes: Writes) {
        self.offsets.push(offset);
        self.bytes += OFFSET_BYTES;
        for write in writes {
            self.bytes += write.message.footprint();
            self.writes.push(write);
        }
    }

    /// Leaves room for as much again.
    pub fn take(&mut self) -> Self {
        let (offsets, writes) = (
            Vec::with_capacity(self.offsets.len()),
            Vec::with_capacity(self.writes.len().min(256)),
        );
        mem::replace(
            self,
            Self {
                offsets,
                writes,
                bytes: 0,
            },
        )
    }
}

pub enum ToCommit {
    Finished(Arc<Assignment>, Finished),
    /// The assignment is new, or its watermark moved with no record finishing.
    Moved(Arc<Assignment>),
    /// Dropped once all that came before it is committed.
    Ticket(Arc<DrainTicket>),
}

/// One assignment's part of the next round.
struct Part {
    assignment: Arc<Assignment>,
    due: bool,
    records: usize,
    bytes: usize,
    writes: Vec<Vec<Write>>,
}

pub struct CommitLoop<Out> {
    plan: Arc<Plan>,
    sink: Out,
    inbox: UnboundedReceiver<ToCommit>,
    parts: Vec<Part>,
    tickets: Vec<Arc<DrainTicket>>,
    failure_log: Throttle,
}

impl<Out: Sink> CommitLoop<Out> {
    pub fn new(plan: Arc<Plan>, sink: Out, inbox: UnboundedReceiver<ToCommit>) -> Self {
        Self {
            plan,
            sink,
            inbox,
            parts: Vec::new(),
            tickets: Vec::new(),
            failure_log: Throttle::new(),
        }
    }

    /// Ends only on a fault.
    pub async fn run(mut self) -> anyhow::Result<()> {
        let mut failures = 0;
        loop {
            if failures == 0 {
                self.wait_for_work().await;
            } else {
                sleep(RETRY.back_off(failures, fastrand::f64())).await;
            }
            while let Ok(item) = self.inbox.try_recv() {
                self.gather(item);
            }
            let began = Instant::now();
            match self.transact().await {
                Ok(committed) => {
                    if committed {
                        self.plan.lease.renew(began + self.sink.lease());
                    }
                    self.settle();
                    failures = 0;
                }
                Err(CommitError::Fatal(error)) => {
                    self.release(|_| true);
                    return Err(error);
                }
                Err(error) => {
                    self.report(&error, failures);
                    if matches!(error, CommitError::Reload(_)) {
                        self.release(|part| part.due);
                    }
                    failures = failures.saturating_add(1);
                }
            }
        }
    }

    /// Returns whether there was anything to commit.
    async fn transact(&mut self) -> Result<bool, CommitError> {
        // Membership first, assignments second. The broker fences by generation, not by partition,
        // so a newer membership would let through the work of a partition that has moved on.
        let membership = self.sink.membership();
        for part in self
            .parts
            .extract_if(.., |part| part.assignment.is_released())
        {
            self.plan.uncommitted.subtract(part.bytes);
        }
        let due = self.parts.iter().filter(|part| part.due).map(
            |Part {
                 assignment, writes, ..
             }| PartitionCommit {
                partition: assignment.partition,
                topic_id: assignment.lineage.topic_id,
                checkpoint: Checkpoint::of(&assignment.progress.lock(), assignment.lineage),
                writes,
            },
        );
        let due: Vec<_> = due.collect();
        if due.is_empty() {
            return Ok(false);
        }
        self.sink.commit(membership?, &due).await.map(|()| true)
    }

    async fn wait_for_work(&mut self) {
        tokio::select! {
            biased;
            Some(item) = self.inbox.recv() => self.gather(item),
            () = self.plan.lease.wanted() => {
                // Any one offset will do, since the broker fences the member as a whole.
                let live = self.parts.iter_mut().find(|part| !part.assignment.is_released());
                if let Some(part) = live.filter(|_| !self.plan.lease.is_held()) {
                    part.due = true;
                }
            }
        }
    }

    fn gather(&mut self, item: ToCommit) {
        let (assignment, finished) = match item {
            ToCommit::Ticket(ticket) => return self.tickets.push(ticket),
            ToCommit::Moved(assignment) => (assignment, Finished::default()),
            ToCommit::Finished(assignment, finished) => (assignment, finished),
        };
        // Only here do records count as finished, so a checkpoint covers just what is in its round.
        let mut progress = assignment.progress.lock();
        finished
            .offsets
            .iter()
            .for_each(|offset| progress.finish(*offset));
        drop(progress);

        let part = match self
            .parts
            .iter()
            .position(|part| Arc::ptr_eq(&part.assignment, &assignment))
        {
            Some(known) => &mut self.parts[known],
            None => self.parts.push_mut(Part {
                assignment,
                due: false,
                records: 0,
                bytes: 0,
                writes: Vec::new(),
            }),
        };
        part.due = true;
        part.records += finished.offsets.len();
        part.bytes += finished.bytes;
        part.writes.push(finished.writes);
    }

    fn settle(&mut self) {
        let metrics = &self.plan.metrics;
        for part in self.parts.iter_mut().filter(|part| part.due) {
            let (mut outputs, mut dead_letters) = (0, 0);
            for write in part.writes.drain(..).flatten() {
                *(if write.topic == TopicSlot::DEAD_LETTERS {
                    &mut dead_letters
                } else {
                    &mut outputs
                }) += 1;
            }
            metrics.written.add(outputs);
            metrics.dead_letters.add(dead_letters);
            metrics.committed.add(part.records);
            part.assignment
                .uncommitted
                .subtract(mem::take(&mut part.records));
            self.plan.uncommitted.subtract(mem::take(&mut part.bytes));
            part.due = false;
        }
        self.tickets.clear();
    }

    /// The reader then starts those partitions over from what Kafka holds.
    fn release(&self, which: impl Fn(&Part) -> bool) {
        self.parts
            .iter()
            .filter(|part| which(part))
            .for_each(|part| part.assignment.release());
        self.plan.reader_bell.notify_one();
    }

    fn report(&self, error: &CommitError, failures: u32) {
        let pipeline = self.plan.name();
        match error {
            // A rebalance causes a few of these.
            CommitError::Fenced if failures < 10 => {
                tracing::debug!(%pipeline, "commit delayed: {error}")
            }
            CommitError::Reload(_) => {
                tracing::warn!(%pipeline, "starting over from the last commit: {error}")
            }
            _ => {
                if let Some(turn) = self.failure_log.turn() {
                    tracing::error!(%pipeline, skipped = turn.skipped, "cannot commit, and will try again: {error}");
                }
            }
        }
    }
}
