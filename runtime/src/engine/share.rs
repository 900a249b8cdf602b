//! One worker's share of one assignment: its lanes, its waiting records, and its finished work.

use std::cell::RefCell;
use std::mem;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::Instant;
use wasmill_core::lanes::Lanes;

use super::activity::{Phase, Position, Slate, Suspended};
use super::assignment::{Assignment, DrainTicket};
use super::chain::{Chain, Ended, Job};
use super::commit::ToCommit;
use super::lease::Holding;
use super::plan::Plan;
use super::survey::{Sighting, Survey};
use crate::limits;

/// Records started in a row before another partition has its turn.
const TURN_RECORDS: usize = 64;

pub struct Share {
    chain: Rc<Chain>,
    lanes: Lanes<Job>,
    /// Records that are waiting in a call or between two. Dropping them cancels their calls.
    parked: FuturesUnordered<Suspended>,
    /// How many of those the in-flight count includes.
    reported_parked: usize,
    freed_bytes: usize,
    ticket: Option<Arc<DrainTicket>>,
}

impl Share {
    pub fn new(worker: usize, plan: Arc<Plan>, assignment: Arc<Assignment>) -> Self {
        Self {
            chain: Rc::new(Chain {
                worker,
                tenure: Arc::new(Holding {
                    plan: plan.clone(),
                    assignment: assignment.clone(),
                }),
                plan,
                assignment,
                version: RefCell::default(),
                stages_with_state: RefCell::default(),
                activity: Slate::default(),
                recent: RefCell::default(),
                finished: RefCell::default(),
            }),
            lanes: Lanes::default(),
            parked: FuturesUnordered::new(),
            reported_parked: 0,
            freed_bytes: 0,
            ticket: None,
        }
    }

    pub fn belongs_to(&self, assignment: &Arc<Assignment>) -> bool {
        Arc::ptr_eq(&self.chain.assignment, assignment)
    }

    pub fn push(&mut self, jobs: Vec<Job>) {
        jobs.into_iter()
            .for_each(|job| self.lanes.push(job.lane, job));
    }

    pub fn has_ready(&self) -> bool {
        self.lanes.has_ready() && !self.chain.assignment.is_draining()
    }

    pub fn can_start(&self) -> bool {
        self.has_ready()
            && self.chain.assignment.growth.room() > 0
            && self.chain.recent.borrow().lookups < limits::STATE_LOOKUPS
    }

    /// Takes a turn. Returns whether there is time left for another.
    pub fn start_some(&mut self, until: Instant) -> bool {
        for _ in 0..TURN_RECORDS {
            let Some((lane, job)) = self.can_start().then(|| self.lanes.start()).flatten() else {
                break;
            };
            let subject = self.chain.plan.is_watched.then(|| job.subject());
            // Allocating first lets the future be built in place, rather than copied.
            let mut running =
                Box::into_pin(Box::write(Box::new_uninit(), self.chain.clone().run(job)));
            // Most records finish without waiting. One that waits gets a real waker when it is polled again.
            match running
                .as_mut()
                .poll(&mut Context::from_waker(Waker::noop()))
            {
                Poll::Ready(ended) => {
                    self.chain.activity.wipe();
                    self.settle(ended);
                }
                Poll::Pending => self.parked.push(Suspended::new(
                    running,
                    self.chain.clone(),
                    lane,
                    subject.unwrap_or_default(),
                )),
            }
            if Instant::now() >= until {
                return false;
            }
        }
        true
    }

    /// Returns whether there is news to hand over: a record that ended, or a lookup.
    pub fn resume_parked(&mut self, cx: &mut Context<'_>) -> bool {
        let before = self.parked.len();
        while let Poll::Ready(Some(ended)) = self.parked.poll_next_unpin(cx) {
            self.settle(ended);
        }
        self.parked.len() < before || self.chain.recent.borrow().has_unsent()
    }

    fn settle(&mut self, ended: Option<Ended>) {
        // An abandoned job keeps its lane shut, so that no later one of its session can pass it.
        if let Some(Ended { lane, charge }) = ended {
            self.lanes.finish(lane);
            self.freed_bytes += charge;
        }
    }

    pub fn describe(&self, survey: &mut Survey) {
        let partition = self.chain.assignment.partition;
        for job in &self.parked {
            survey.note(&job.subject, Some(job.since_ms), || {
                let (position, last_error) = job.slate.read();
                Sighting {
                    partition,
                    position,
                    last_error,
                    queued: self.lanes.behind(job.lane),
                }
            });
        }
        for job in self.lanes.ready() {
            survey.note(&job.subject(), None, || Sighting {
                partition,
                position: Position {
                    phase: Phase::Turn,
                    ..Position::default()
                },
                last_error: None,
                queued: self.lanes.behind(job.lane),
            });
        }
    }

    pub fn drain(&mut self, ticket: Arc<DrainTicket>) {
        self.lanes = Lanes::default();
        self.ticket = Some(ticket);
    }

    pub fn cancel(mut self) {
        self.parked.clear();
        self.hand_over(usize::MAX / 2);
    }

    /// Passes on what has finished and what must be looked up. Returns false once the share has drained.
    pub fn hand_over(&mut self, recent_bytes: usize) -> bool {
        let Chain {
            plan, assignment, ..
        } = &*self.chain;
        // An idle share must not keep an old version's code alive.
        self.chain.version.take();
        if self.reported_parked != self.parked.len() {
            plan.metrics.in_flight.add(self.parked.len());
            plan.metrics
                .in_flight
                .subtract(mem::replace(&mut self.reported_parked, self.parked.len()));
        }
        if let Some(state) = &assignment.state {
            let mut recent = self.chain.recent.borrow_mut();
            recent.shrink_to(recent_bytes);
            let lookups = recent.take_unsent();
            if !lookups.is_empty() {
                plan.store.look_up(state.cache.clone(), lookups);
            }
        }
        if let Some(finished) = self.chain.finished.borrow_mut().take() {
            plan.metrics.finished.add(finished.offsets.len());
            assignment.uncommitted.add(finished.offsets.len());
            plan.uncommitted.add(finished.bytes);
            plan.commit(ToCommit::Finished(assignment.clone(), finished));
            if assignment.buffer.subtract(mem::take(&mut self.freed_bytes)) {
                plan.reader_bell.notify_one();
            }
        }
        let drained = self.ticket.take_if(|_| self.parked.is_empty());
        drained
            .map(|ticket| plan.commit(ToCommit::Ticket(ticket)))
            .is_none()
    }
}
