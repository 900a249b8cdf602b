//! Moves a pipeline's records from its source to its workers, and its partitions in and out.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use anyhow::ensure;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use wasmill_core::routing::Router;

use super::assignment::{Assignment, DrainTicket};
use super::chain::Job;
use super::commit::ToCommit;
use super::plan::Plan;
use super::session::session_of;
use super::worker::Mail;
use crate::config::SessionSource;
use crate::limits::{LAST_COMMIT_WAIT, PARTITION_RECORDS};
use crate::topics::{Event, Record, Source};

/// Records taken from one partition before the next has its turn.
const BATCH_RECORDS: usize = 512;

struct Owned {
    assignment: Arc<Assignment>,
    drain: Option<Drain>,
}

struct Drain {
    ticket: Weak<DrainTicket>,
    /// When running calls are cancelled or, after that, when the last commit is given up on.
    deadline: Instant,
    cancelled: bool,
}

pub struct Reader<In> {
    plan: Arc<Plan>,
    source: In,
    workers: Vec<UnboundedSender<Mail>>,
    router: Router,
    stop: watch::Receiver<bool>,
    stopping: bool,
    owned: BTreeMap<i32, Owned>,
    /// The partitions that the group is waiting for.
    revoked: Option<Vec<i32>>,
    /// The partition that was read last, so that all get their turn when room is short.
    last_read: i32,
    uncommitted_at_stop: u64,
}

impl<In: Source> Reader<In> {
    pub fn new(
        plan: Arc<Plan>,
        source: In,
        workers: Vec<UnboundedSender<Mail>>,
        stop: watch::Receiver<bool>,
    ) -> Self {
        Self {
            plan,
            source,
            router: Router::new(fastrand::u64(..), workers.len()),
            workers,
            stop,
            stopping: false,
            owned: BTreeMap::new(),
            revoked: None,
            last_read: 0,
            uncommitted_at_stop: 0,
        }
    }

    pub async fn run(mut self) -> anyhow::Result<()> {
        let mut fault = Ok(());
        loop {
            if fault.is_ok() {
                fault = self.follow_events();
            }
            if !self.stopping && (fault.is_err() || *self.stop.borrow()) {
                self.stopping = true;
                self.drain(&self.owned.keys().copied().collect::<Vec<_>>());
            }
            self.release_drained();
            if self.stopping && self.owned.is_empty() {
                break;
            }
            if !self.read() {
                self.wait().await;
            }
        }
        self.source.leave();
        let (count, name) = (self.uncommitted_at_stop, self.plan.name());
        fault?;
        ensure!(
            count == 0,
            "pipeline {name} stopped with {count} finished records uncommitted; they will run again"
        );
        Ok(())
    }

    fn follow_events(&mut self) -> anyhow::Result<()> {
        while let Some(event) = self.source.next_event()? {
            match event {
                Event::Assigned(_) if self.stopping => {}
                Event::Assigned(resume) => {
                    let (partition, offset) = (resume.partition, resume.progress.watermark());
                    tracing::info!(pipeline = %self.plan.name(), partition, offset, "partition assigned");
                    let assignment = Assignment::new(&self.plan.pipeline, resume);
                    self.plan.commit(ToCommit::Moved(assignment.clone()));
                    self.owned.insert(
                        partition,
                        Owned {
                            assignment,
                            drain: None,
                        },
                    );
                }
                Event::Revoked { partitions, lost } => {
                    if lost {
                        tracing::warn!(pipeline = %self.plan.name(), ?partitions, "the group no longer counts this process as a member");
                        partitions
                            .iter()
                            .filter_map(|partition| self.owned.get(partition))
                            .for_each(|owned| owned.assignment.release());
                    }
                    self.drain(&partitions);
                    self.revoked = Some(partitions);
                }
                Event::Deleted {
                    partition,
                    log_start,
                } => self.report_deleted(partition, log_start),
                Event::Invalidated { partition } => self
                    .owned
                    .get(&partition)
                    .into_iter()
                    .for_each(|owned| owned.assignment.release()),
            }
        }
        Ok(())
    }

    fn report_deleted(&self, partition: i32, log_start: i64) {
        let Some(Owned { assignment, .. }) = self.owned.get(&partition) else {
            return;
        };
        let lost = assignment.progress.lock().skip_to(log_start);
        if lost > 0 {
            tracing::error!(
                pipeline = %self.plan.name(),
                partition,
                "{lost} records were lost: the broker deleted them from {} before they were processed; \
                 resuming at offset {log_start}. Raise the topic's retention",
                self.plan.pipeline.input
            );
        }
        self.plan.commit(ToCommit::Moved(assignment.clone()));
    }

    fn drain(&mut self, partitions: &[i32]) {
        for partition in partitions {
            if let Some(Owned {
                assignment,
                drain: drain @ None,
            }) = self.owned.get_mut(partition)
            {
                assignment.drain();
                let ticket = Arc::new(DrainTicket(self.plan.reader_bell.clone()));
                tell_all(&self.workers, || {
                    Mail::Drain(assignment.clone(), ticket.clone())
                });
                let deadline = Instant::now() + self.plan.drain_timeout;
                *drain = Some(Drain {
                    ticket: Arc::downgrade(&ticket),
                    deadline,
                    cancelled: false,
                });
                self.plan.commit(ToCommit::Ticket(ticket));
            }
        }
    }

    /// Lets go of each partition that has drained or run out of time, or that was released
    /// because what is in memory cannot be trusted.
    fn release_drained(&mut self) {
        let now = Instant::now();
        let over = self
            .owned
            .extract_if(.., |_, Owned { assignment, drain }| match drain {
                _ if assignment.is_released() => true,
                None => false,
                Some(drain) if drain.ticket.strong_count() == 0 => true,
                Some(drain) if now >= drain.deadline && !drain.cancelled => {
                    tell_all(&self.workers, || Mail::Cancel(assignment.clone()));
                    (drain.deadline, drain.cancelled) = (now + LAST_COMMIT_WAIT, true);
                    false
                }
                Some(drain) => now >= drain.deadline,
            });
        for (partition, Owned { assignment, drain }) in over {
            assignment.release();
            // This reaches each worker before any record of a later assignment, so calls never overlap.
            tell_all(&self.workers, || Mail::Cancel(assignment.clone()));
            let uncommitted = assignment.uncommitted.get();
            tracing::info!(pipeline = %self.plan.name(), partition, uncommitted, "partition released");
            if self.stopping {
                self.uncommitted_at_stop += uncommitted;
            } else if drain.is_none() {
                self.source.reload(partition);
            }
        }
        if self
            .revoked
            .take_if(|revoked| {
                revoked
                    .iter()
                    .all(|partition| !self.owned.contains_key(partition))
            })
            .is_some()
        {
            self.source.release();
        }
    }

    /// Gives each partition with room a turn. Returns whether any had records.
    fn read(&mut self) -> bool {
        let in_turn = self
            .owned
            .range(self.last_read + 1..)
            .chain(self.owned.range(..=self.last_read));
        let mut any = false;
        for (&partition, Owned { assignment, .. }) in in_turn {
            let mut room = assignment.buffer.room();
            if room == 0 || assignment.is_draining() || self.plan.in_inboxes.room() == 0 {
                continue;
            }
            let mut batches: Vec<Vec<Job>> = Vec::new();
            let (mut count, mut charged, mut queued) = (0, 0, 0);
            let mut progress = assignment.progress.lock();
            let watermark = progress.watermark();
            let end = self.source.read(partition, |record| {
                count += 1;
                if progress.read(record.offset) {
                    let job = job(&self.plan, &self.router, assignment, record);
                    (room, charged, queued) = (
                        room.saturating_sub(job.charge),
                        charged + job.charge,
                        queued + 1,
                    );
                    batches.resize_with(self.workers.len(), Vec::new);
                    batches[self.router.worker(job.lane)].push(job);
                }
                room > 0 && count < BATCH_RECORDS
            });
            progress.skip_to(end.unwrap_or(0));
            // With nothing to run, no finished record will bring on a commit.
            let moved = queued == 0 && progress.watermark() != watermark;
            drop(progress);
            if moved {
                self.plan.commit(ToCommit::Moved(assignment.clone()));
            }
            if count == 0 {
                continue;
            }
            (any, self.last_read) = (true, partition);
            assignment.buffer.add(charged);
            self.plan.in_inboxes.add(queued);
            self.plan.metrics.read.add(queued);
            for (worker, jobs) in self
                .workers
                .iter()
                .zip(batches)
                .filter(|(_, jobs)| !jobs.is_empty())
            {
                drop(worker.send(Mail::Jobs(assignment.clone(), jobs)));
            }
        }
        any
    }

    async fn wait(&mut self) {
        let deadline = self
            .owned
            .values()
            .filter_map(|owned| Some(owned.drain.as_ref()?.deadline))
            .min();
        tokio::select! {
            () = self.source.changed() => {}
            () = self.plan.reader_bell.notified() => {}
            _ = self.stop.changed(), if !self.stopping => {}
            () = async { sleep_until(deadline.unwrap_or_else(Instant::now)).await }, if deadline.is_some() => {}
        }
    }
}

fn job(plan: &Plan, router: &Router, assignment: &Assignment, record: Record) -> Job {
    let pipeline = &plan.pipeline;
    let session = session_of(&record.message, &pipeline.session, assignment.partitions);
    let lane = match &session {
        Ok(session) if pipeline.session != SessionSource::None => {
            router.lane(assignment.partition, session.as_deref())
        }
        Ok(_) => router.lane_of_its_own(record.offset),
        Err(_) => router.lane(assignment.partition, None),
    };
    let charge = record
        .message
        .footprint()
        .max(pipeline.buffer.div_ceil(PARTITION_RECORDS));
    Job {
        record,
        session,
        lane,
        charge,
    }
}

/// A worker ends only by a panic, which is already stopping the process.
fn tell_all(workers: &[UnboundedSender<Mail>], mail: impl Fn() -> Mail) {
    workers.iter().for_each(|worker| drop(worker.send(mail())));
}
