//! A pipeline's only writer. Each round makes all that has finished permanent in one transaction.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep, timeout_at};
use wasmill_core::retry::RetryPolicy;

use super::assignment::{Assignment, DrainTicket};
use super::plan::Plan;
use super::round::{Finished, Part};
use crate::limits::UNCOMMITTED_BYTES;
use crate::throttle::Throttle;
use crate::topics::{CommitError, Destinations, Sink};

const RETRY: RetryPolicy = RetryPolicy {
    attempts: None,
    base: Duration::from_millis(5),
    cap: Duration::from_secs(1),
};

pub enum ToCommit {
    Finished(Arc<Assignment>, Finished),
    /// The assignment is new, or its watermark moved with no record finishing.
    Moved(Arc<Assignment>),
    /// Dropped once all that came before it is committed.
    Ticket(Arc<DrainTicket>),
    /// A reload has added topics. This comes before any write to them.
    Extended(Destinations),
}

pub struct CommitLoop<Out> {
    plan: Arc<Plan>,
    sink: Out,
    inbox: UnboundedReceiver<ToCommit>,
    parts: Vec<Part>,
    tickets: Vec<Arc<DrainTicket>>,
    last_round: Instant,
    /// How long after that the next may begin, given all that has been gathered.
    patience: Duration,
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
            last_round: Instant::now(),
            patience: Duration::ZERO,
            failure_log: Throttle::new(),
        }
    }

    /// Ends only on a fault.
    pub async fn run(mut self) -> anyhow::Result<()> {
        let mut failures = 0;
        loop {
            if failures == 0 {
                self.patience = self.sink.longest_round();
                self.wait_for_work().await;
                self.linger().await;
            } else {
                sleep(RETRY.back_off(failures, fastrand::f64())).await;
            }
            while let Ok(item) = self.inbox.try_recv() {
                self.gather(item);
            }
            match self.transact().await {
                Ok(()) if failures == 0 => {}
                Ok(()) => {
                    failures = 0;
                    self.plan.metrics.commit_error.lock().take();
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

    /// Commits the parts that are due, if any, and settles them.
    async fn transact(&mut self) -> Result<(), CommitError> {
        let began = Instant::now();
        self.last_round = began;
        // Membership first, assignments second. The broker fences by generation, not by partition,
        // so a newer membership would let through the work of a partition that has moved on.
        let membership = self.sink.membership();
        for part in self
            .parts
            .extract_if(.., |part| part.assignment.is_released())
        {
            self.plan.uncommitted.subtract(part.bytes);
        }
        let due: Vec<_> = self
            .parts
            .iter_mut()
            .filter(|part| part.due)
            .map(Part::prepare)
            .collect();
        if !due.is_empty() {
            let mut sync_points = self.sink.commit(membership?, &due).await?.into_iter();
            self.plan.metrics.commits.note(began.elapsed(), 1);
            self.plan.lease.renew(began + self.sink.lease());
            self.parts
                .iter_mut()
                .filter(|part| part.due)
                .for_each(|part| part.settle(&self.plan, sync_points.next()));
        }
        self.tickets.clear();
        Ok(())
    }

    async fn wait_for_work(&mut self) {
        tokio::select! {
            biased;
            Some(item) = self.inbox.recv() => self.gather(item),
            () = self.plan.lease.wanted() => {
                self.patience = Duration::ZERO;
                // Any one offset will do, since the broker fences the member as a whole.
                let live = self.parts.iter_mut().find(|part| !part.assignment.is_released());
                if let Some(part) = live.filter(|_| !self.plan.lease.is_held()) {
                    part.due = true;
                }
            }
        }
    }

    /// A backlog goes faster in fewer transactions. No job is kept waiting for one for longer than
    /// it waited to start, so a pipeline that keeps up commits at once.
    async fn linger(&mut self) {
        while self.plan.uncommitted.level() < UNCOMMITTED_BYTES / 2
            && self.last_round.elapsed() < self.patience
        {
            match timeout_at(self.last_round + self.patience, self.inbox.recv()).await {
                Ok(Some(item)) => self.gather(item),
                _ => return,
            }
        }
    }

    fn gather(&mut self, item: ToCommit) {
        self.patience = match &item {
            ToCommit::Finished(_, finished) => self.patience.min(finished.queued),
            _ => Duration::ZERO,
        };
        let (assignment, finished) = match item {
            ToCommit::Ticket(ticket) => {
                for part in &mut self.parts {
                    part.due |= part.is_ahead_of_sync_point && part.assignment.is_draining();
                }
                return self.tickets.push(ticket);
            }
            ToCommit::Extended(destinations) => return self.sink.extend(destinations),
            ToCommit::Moved(assignment) => (assignment, Finished::default()),
            ToCommit::Finished(assignment, finished) => (assignment, finished),
        };
        match self
            .parts
            .iter()
            .position(|part| Arc::ptr_eq(&part.assignment, &assignment))
        {
            Some(known) => self.parts[known].add(finished),
            None => self.parts.push_mut(Part::new(assignment)).add(finished),
        }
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
        // A rebalance causes a few of these.
        let is_routine = matches!(error, CommitError::Fenced) && failures < 10;
        if !is_routine {
            self.plan.metrics.failed_commits.add(1);
            *self.plan.metrics.commit_error.lock() = Some(error.to_string());
        }
        match error {
            _ if is_routine => {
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
