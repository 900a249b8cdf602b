//! Turns one partition's records, due timers and orders into jobs, batched for the workers that own them.

use std::sync::Arc;

use tokio::sync::mpsc::UnboundedSender;
use wasmill_core::dead_letter::{Action, Order};
use wasmill_core::message::Key;
use wasmill_core::routing::{LaneId, Router};
use wasmill_core::state::StateKey;

use super::arrivals::{Batch, Label};
use super::assignment::Assignment;
use super::chain::{Job, Work};
use super::plan::Plan;
use super::session::session_of;
use super::worker::Mail;
use crate::config::SessionSource;
use crate::limits::PARTITION_RECORDS;
use crate::topics::Record;

/// Jobs taken from one partition before the next has its turn.
const BATCH_JOBS: usize = 512;

pub struct Intake<'a> {
    plan: &'a Plan,
    router: &'a Router,
    assignment: &'a Arc<Assignment>,
    workers: &'a [UnboundedSender<Mail>],
    batches: Vec<Batch>,
    room: usize,
    charged: usize,
    /// Records that had finished before, and are only passed over.
    skipped: usize,
    records: usize,
    wakes: usize,
}

impl<'a> Intake<'a> {
    pub fn new(
        plan: &'a Plan,
        router: &'a Router,
        assignment: &'a Arc<Assignment>,
        workers: &'a [UnboundedSender<Mail>],
    ) -> Self {
        let room = assignment.buffer.room();
        Self {
            plan,
            router,
            assignment,
            workers,
            batches: Vec::new(),
            room,
            charged: 0,
            skipped: 0,
            records: 0,
            wakes: 0,
        }
    }

    pub fn has_room(&self) -> bool {
        self.charged < self.room && self.skipped + self.records + self.wakes < BATCH_JOBS
    }

    pub fn has_jobs(&self) -> bool {
        !self.batches.is_empty()
    }

    pub fn skip(&mut self) {
        self.skipped += 1;
    }

    pub fn push_record(&mut self, record: Record) {
        let source = &self.plan.pipeline.session;
        let session = session_of(&record.message, source, self.assignment.partitions);
        let lane = match &session {
            Ok(_) if *source == SessionSource::None => self.router.lane_of_its_own(record.offset),
            Ok(session) => self.lane(session.as_deref()),
            Err(_) => self.lane(None),
        };
        self.records += 1;
        let Record { offset, message } = record;
        let charge = self.charge(message.footprint());
        self.batch(lane).records.push(
            Label {
                offset,
                session,
                lane,
                charge,
            },
            message,
        );
    }

    pub fn push_wake(&mut self, key: Key, as_of_ms: i64) {
        let lane = self.lane(
            StateKey::decode(&key)
                .ok()
                .and_then(|(_, key)| key.session()),
        );
        self.wakes += 1;
        // Counted before the schedule lets go of its lock, so that it is always in one or the other.
        self.assignment.wakes.add(1);
        self.push(
            lane,
            size_of::<Job>() + key.len(),
            Work::Wake { key, as_of_ms },
        );
    }

    pub fn push_order(&mut self, mut order: Order) {
        let (letter, source) = (&mut order.letter, &self.plan.pipeline.session);
        // The record was refused for want of a session, which the config may give it by now.
        let mut refusal = None;
        if order.action == Action::Redrive && letter.session.is_none() && letter.attempts == 0 {
            match session_of(&letter.message, source, self.assignment.partitions) {
                Ok(session) => letter.session = session,
                Err(reason) => refusal = Some(reason),
            }
        }
        let lane = match source {
            SessionSource::None => self.router.lane_of_its_own(fastrand::i64(..0)),
            _ => self.lane(letter.session.as_deref()),
        };
        self.wakes += 1;
        self.assignment.wakes.add(1);
        self.push(
            lane,
            order.letter.message.footprint(),
            Work::Order {
                order: Box::new(order),
                refusal,
            },
        );
    }

    /// Returns whether anything was read.
    pub fn send(self) -> bool {
        if self.has_jobs() {
            self.assignment.buffer.add(self.charged);
            self.plan.arriving.add(self.records + self.wakes);
            self.plan.metrics.read.add(self.records);
        }
        for (worker, batch) in self
            .workers
            .iter()
            .zip(self.batches)
            .filter(|(_, batch)| batch.len() > 0)
        {
            // A worker ends only by a panic, which is already stopping the process.
            drop(worker.send(Mail::Jobs(self.assignment.clone(), batch)));
        }
        self.skipped + self.records + self.wakes > 0
    }

    fn lane(&self, session: Option<&[u8]>) -> LaneId {
        self.router.lane(self.assignment.partition, session)
    }

    fn push(&mut self, lane: LaneId, bytes: usize, work: Work) {
        let charge = self.charge(bytes);
        let Batch {
            others, read_at, ..
        } = self.batch(lane);
        others.push_back(Job {
            work,
            lane,
            charge,
            read_at: *read_at,
        });
    }

    fn charge(&mut self, bytes: usize) -> usize {
        let charge = bytes.max(self.plan.pipeline.buffer.div_ceil(PARTITION_RECORDS));
        self.charged += charge;
        charge
    }

    fn batch(&mut self, lane: LaneId) -> &mut Batch {
        if self.batches.is_empty() {
            self.batches.resize_with(self.workers.len(), Batch::begin);
        }
        &mut self.batches[self.router.worker(lane)]
    }
}
