//! One worker's share of one assignment: its lanes, its waiting records, and its finished work.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;
use std::{iter, mem};

use tokio::time::Instant;
use wasmill_core::lanes::Lanes;

use super::activity::{Phase, Position, Slate, Suspended};
use super::arrivals::{Arrivals, Batch};
use super::assignment::{Assignment, DrainTicket};
use super::chain::{Chain, Ended, Job};
use super::commit::ToCommit;
use super::lease::Holding;
use super::parked::Parked;
use super::plan::Plan;
use super::survey::{Sighting, Survey};
use crate::limits;

/// Records started in a row before another partition has its turn.
const TURN_RECORDS: usize = 64;
/// How long waiting records go on before another partition has its turn.
const PARKED_TURN: Duration = Duration::from_micros(500);

pub struct Share {
    chain: Rc<Chain>,
    /// One of them whose lane is idle starts without joining it, which is all that most ever need.
    arrivals: Arrivals,
    /// How many have left them since the last [`Self::read_ahead`].
    admitted: usize,
    lanes: Lanes<Job>,
    /// Records that are waiting in a call or between two. Dropping them cancels their calls.
    parked: Parked<Suspended>,
    /// How many of those the in-flight count includes.
    reported_parked: usize,
    freed_bytes: usize,
    ticket: Option<Arc<DrainTicket>>,
}

impl Share {
    pub fn new(worker: usize, plan: Arc<Plan>, assignment: Arc<Assignment>) -> Self {
        Self {
            arrivals: Arrivals::new(plan.clone()),
            admitted: 0,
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
            parked: Parked::default(),
            reported_parked: 0,
            freed_bytes: 0,
            ticket: None,
        }
    }

    pub fn belongs_to(&self, assignment: &Arc<Assignment>) -> bool {
        Arc::ptr_eq(&self.chain.assignment, assignment)
    }

    pub fn push(&mut self, batch: Batch) {
        self.arrivals.push(batch);
    }

    /// Puts arrivals in their lanes, until `least` have started or done so since the last call.
    pub fn read_ahead(&mut self, least: usize) {
        let wanted = least.saturating_sub(mem::take(&mut self.admitted) + self.arrivals.report());
        for job in iter::from_fn(|| self.arrivals.take()).take(wanted) {
            self.lanes.push(job.lane, job);
        }
        self.arrivals.report();
    }

    pub fn has_ready(&self) -> bool {
        (self.lanes.has_ready() || !self.arrivals.is_empty())
            && !self.chain.assignment.is_draining()
    }

    pub fn can_start(&self) -> bool {
        self.has_ready()
            && self.chain.assignment.growth.room() > 0
            && self.chain.recent.borrow().lookups < limits::STATE_LOOKUPS
    }

    /// Takes a turn. Returns whether there is time left for another.
    pub fn start_some(&mut self, until: Instant) -> bool {
        let mut now = Instant::now();
        for _ in 0..TURN_RECORDS {
            if !self.can_start() {
                break;
            }
            self.start_next(now);
            now = Instant::now();
            if now >= until {
                break;
            }
        }
        now < until
    }

    /// Or puts the next arrival in its lane, if that is busy.
    fn start_next(&mut self, now: Instant) {
        let job = match self.lanes.start() {
            Some((_, job)) => job,
            None => match self.arrivals.take() {
                Some(job) if self.lanes.is_live(job.lane) => return self.lanes.push(job.lane, job),
                Some(job) => job,
                None => return,
            },
        };
        let (lane, queued) = (job.lane, now - job.read_at);
        let subject = self.chain.plan.is_watched.then(|| job.subject());
        // Allocating first lets the future be built in place, rather than copied.
        let mut running = Box::into_pin(Box::write(
            Box::new_uninit(),
            self.chain.clone().run(job, queued),
        ));
        match running
            .as_mut()
            .poll(&mut Context::from_waker(self.parked.next_waker()))
        {
            Poll::Ready(ended) => {
                self.chain.activity.wipe();
                if ended.is_none() {
                    self.lanes.occupy(lane);
                }
                self.settle(ended);
            }
            Poll::Pending => {
                self.lanes.occupy(lane);
                self.parked.push(Suspended::new(
                    running,
                    self.chain.clone(),
                    lane,
                    subject.unwrap_or_default(),
                ));
            }
        }
    }

    /// Returns whether there is news to hand over: a record that ended, or a lookup.
    pub fn resume_parked(&mut self, cx: &mut Context<'_>) -> bool {
        let (mut any_ended, mut turn_ends) = (false, None);
        for _ in 0..self.parked.due(cx.waker()) {
            let now = Instant::now();
            if now > *turn_ends.get_or_insert(now + PARKED_TURN) {
                cx.waker().wake_by_ref();
                break;
            }
            if let Some(ended) = self.parked.poll_next() {
                any_ended = true;
                self.settle(ended);
                // At once, while the instance that has come free is still in the processor's cache.
                if self.can_start() && self.chain.plan.can_start_records() {
                    self.start_next(now);
                }
            }
        }
        any_ended || self.chain.recent.borrow().has_unsent()
    }

    fn settle(&mut self, ended: Option<Ended>) {
        // An abandoned job keeps its lane shut, so that no later one of its session can pass it.
        if let Some(Ended { lane, charge }) = ended {
            self.lanes.finish(lane);
            self.freed_bytes += charge;
        }
    }

    pub fn describe(&mut self, survey: &mut Survey) {
        self.read_ahead(usize::MAX);
        let partition = self.chain.assignment.partition;
        for job in self.parked.iter() {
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
        self.arrivals.clear();
        self.lanes = Lanes::default();
        self.ticket = Some(ticket);
    }

    pub fn cancel(mut self) {
        self.parked = Parked::default();
        self.hand_over(usize::MAX / 2);
    }

    /// Passes on what has finished and what must be looked up. Returns false once the share has drained.
    pub fn hand_over(&mut self, recent_bytes: usize) -> bool {
        if self.can_start() {
            self.admitted += self.arrivals.report();
        } else {
            // Its arrivals must not use up what the reader may send for other partitions.
            self.read_ahead(usize::MAX);
        }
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
        let drained = self.ticket.take_if(|_| self.parked.len() == 0);
        drained
            .map(|ticket| plan.commit(ToCommit::Ticket(ticket)))
            .is_none()
    }
}
