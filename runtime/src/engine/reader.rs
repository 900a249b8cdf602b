//! Moves a pipeline's records from its source to its workers, and its partitions in and out.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::ensure;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use wasmill_core::routing::Router;

use super::alarm::Alarm;
use super::assignment::{Assignment, DrainTicket};
use super::commit::ToCommit;
use super::intake::Intake;
use super::plan::Plan;
use super::worker::Mail;
use crate::clock::alarm_ms;
use crate::limits::LAST_COMMIT_WAIT;
use crate::topics::{Event, Source};

struct Owned {
    assignment: Arc<Assignment>,
    drain: Option<Drain>,
    alarm: Alarm,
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
            self.publish();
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
                    self.plan.admit(&resume)?;
                    tracing::info!(pipeline = %self.plan.name(), partition, offset, "partition assigned");
                    let assignment = Assignment::new(&self.plan.pipeline, resume);
                    self.plan.commit(ToCommit::Moved(assignment.clone()));
                    self.owned.insert(
                        partition,
                        Owned {
                            assignment,
                            drain: None,
                            alarm: Alarm::default(),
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
                Event::LogEnd { partition, offset } => {
                    self.owned
                        .entry(partition)
                        .and_modify(|owned| owned.alarm.hear_log_end(offset));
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
        self.plan.metrics.lost.add(lost as usize);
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
                ..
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
        let over = self.owned.extract_if(
            ..,
            |_,
             Owned {
                 assignment, drain, ..
             }| match drain {
                _ if assignment.is_released() => true,
                _ if assignment
                    .state
                    .as_ref()
                    .is_some_and(|state| state.cache.is_unusable()) =>
                {
                    true
                }
                None => false,
                Some(drain) if drain.ticket.strong_count() == 0 => true,
                Some(drain) if now >= drain.deadline && !drain.cancelled => {
                    tell_all(&self.workers, || Mail::Cancel(assignment.clone()));
                    (drain.deadline, drain.cancelled) = (now + LAST_COMMIT_WAIT, true);
                    false
                }
                Some(drain) => now >= drain.deadline,
            },
        );
        for (
            partition,
            Owned {
                assignment, drain, ..
            },
        ) in over
        {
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

    /// Gives each partition with room a turn. Returns whether any had work.
    fn read(&mut self) -> bool {
        let (before, after) = self
            .owned
            .iter_mut()
            .partition::<Vec<_>, _>(|(partition, _)| **partition <= self.last_read);
        let (mut any, now_ms) = (false, alarm_ms());
        for (
            &partition,
            Owned {
                assignment, alarm, ..
            },
        ) in after.into_iter().chain(before)
        {
            let cache = assignment.state.as_ref().map(|state| &*state.cache);
            if cache.is_some_and(|cache| alarm.should_ask(cache, now_ms)) {
                self.source.find_end(partition);
            }
            let mut intake = Intake::new(&self.plan, &self.router, assignment, &self.workers);
            if !intake.has_room() || assignment.is_draining() || self.plan.arriving.room() == 0 {
                continue;
            }
            let mut progress = assignment.progress.lock();
            let (watermark, position) = (progress.watermark(), progress.position());
            if let Some(cache) = cache {
                alarm.ring(cache, position, |key, as_of_ms| {
                    intake.push_wake(key, as_of_ms);
                    intake.has_room()
                });
            }
            while let Some(order) = intake
                .has_room()
                .then(|| self.source.next_order(partition))
                .flatten()
            {
                intake.push_order(order);
            }
            let end = intake.has_room().then(|| {
                self.source.read(partition, |record| {
                    if progress.read(record.offset) {
                        intake.push_record(record)
                    } else {
                        intake.skip()
                    }
                    intake.has_room()
                })
            });
            progress.skip_to(end.flatten().unwrap_or(0));
            // With nothing to run, no finished job will bring on a commit.
            if !intake.has_jobs() && progress.watermark() != watermark {
                self.plan.commit(ToCommit::Moved(assignment.clone()));
            }
            let moved = progress.position() != position;
            drop(progress);
            if intake.send() || moved {
                (any, self.last_read) = (true, partition);
            }
        }
        any
    }

    /// Tells the plan what is owned, for the status and for those who wait for its timers.
    fn publish(&self) {
        let mut published = self.plan.owned.lock();
        let owned = || self.owned.values().map(|owned| &owned.assignment);
        published.is_settled = self.source.is_settled();
        if !published
            .assignments
            .iter()
            .map(Arc::as_ptr)
            .eq(owned().map(Arc::as_ptr))
        {
            published.assignments = owned().cloned().collect();
        }
    }

    async fn wait(&mut self) {
        let (now, now_ms) = (Instant::now(), alarm_ms());
        let deadlines = self.owned.values().flat_map(
            |Owned {
                 assignment,
                 drain,
                 alarm,
             }| {
                let alarm_ms = assignment
                    .state
                    .as_ref()
                    .and_then(|state| alarm.next_ms(&state.cache));
                let alarm = alarm_ms.map(|due_ms| {
                    now + Duration::from_millis((due_ms - now_ms).max(0).cast_unsigned())
                });
                [drain.as_ref().map(|drain| drain.deadline), alarm]
            },
        );
        let deadline = deadlines.flatten().min();
        tokio::select! {
            () = self.source.changed() => {}
            () = self.plan.store.changed() => {}
            () = self.plan.reader_bell.notified() => {}
            _ = self.stop.changed(), if !self.stopping => {}
            () = async { sleep_until(deadline.unwrap_or_else(Instant::now)).await }, if deadline.is_some() => {}
        }
    }
}

/// A worker ends only by a panic, which is already stopping the process.
fn tell_all(workers: &[UnboundedSender<Mail>], mail: impl Fn() -> Mail) {
    workers.iter().for_each(|worker| drop(worker.send(mail())));
}
