//! Runs one pipeline's share of the lanes on one thread, without locks.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::yield_now;
use tokio::time::{Instant, sleep};

use super::arrivals::Batch;
use super::assignment::{Assignment, DrainTicket};
use super::plan::Plan;
use super::share::Share;
use super::survey::Enquiry;
use crate::limits::RECENT_STATE_BYTES;

/// How long records are started before finished ones are handed over and timers are served.
const SLICE: Duration = Duration::from_millis(1);
/// How often arrivals are made to join their lanes, and so how long a new session waits for a turn.
const READ_AHEAD_INTERVAL: Duration = Duration::from_millis(10);
/// How many then have: enough to read past a slow session, and fewer than quick stages finish
/// meanwhile. The rest hold the reader back, which keeps lanes short when CPU is the limit.
const READ_AHEAD_JOBS: usize = 256;
/// How often a worker that may start nothing looks again.
const HELD_BACK_INTERVAL: Duration = Duration::from_millis(2);

pub enum Mail {
    Jobs(Arc<Assignment>, Batch),
    /// Start no more records, and pass the ticket on when those under way have ended.
    Drain(Arc<Assignment>, Arc<DrainTicket>),
    /// End those under way now.
    Cancel(Arc<Assignment>),
}

pub struct Worker {
    index: usize,
    plan: Arc<Plan>,
    inbox: UnboundedReceiver<Mail>,
    enquiries: UnboundedReceiver<Enquiry>,
    shares: Vec<Share>,
    /// The share whose turn it is to start records.
    turn: usize,
}

impl Worker {
    pub fn new(
        index: usize,
        plan: Arc<Plan>,
        inbox: UnboundedReceiver<Mail>,
        enquiries: UnboundedReceiver<Enquiry>,
    ) -> Self {
        Self {
            index,
            plan,
            inbox,
            enquiries,
            shares: Vec::new(),
            turn: 0,
        }
    }

    pub async fn run(mut self) {
        let mut last_read_ahead = Instant::now();
        loop {
            while let Ok(mail) = self.inbox.try_recv() {
                self.open(mail);
            }
            if last_read_ahead.elapsed() >= READ_AHEAD_INTERVAL {
                let least = READ_AHEAD_JOBS.div_ceil(self.shares.len().max(1));
                self.shares
                    .iter_mut()
                    .for_each(|share| share.read_ahead(least));
                while let Ok(enquiry) = self.enquiries.try_recv() {
                    self.answer(enquiry);
                }
                last_read_ahead = Instant::now();
            }
            self.start_records();
            poll_fn(|cx| Poll::Ready(resume_parked(&mut self.shares, cx))).await;
            let recent_bytes = RECENT_STATE_BYTES / (self.plan.workers * self.shares.len()).max(1);
            self.shares
                .retain_mut(|share| share.hand_over(recent_bytes));

            if self.can_start() {
                yield_now().await;
                continue;
            }
            let held_back = self.shares.iter().any(Share::has_ready);
            let mail = tokio::select! {
                biased;
                mail = self.inbox.recv() => mail,
                Some(enquiry) = self.enquiries.recv() => {
                    self.answer(enquiry);
                    continue;
                }
                () = poll_fn(|cx| if resume_parked(&mut self.shares, cx) { Poll::Ready(()) } else { Poll::Pending }) => continue,
                () = async { sleep(HELD_BACK_INTERVAL).await }, if held_back => continue,
            };
            match mail {
                Some(mail) => self.open(mail),
                None => return,
            }
            // A steady stream of mail must not keep the timers of parked calls from firing.
            yield_now().await;
        }
    }

    fn open(&mut self, mail: Mail) {
        let (Mail::Jobs(assignment, _) | Mail::Drain(assignment, _) | Mail::Cancel(assignment)) =
            &mail;
        let position = self
            .shares
            .iter()
            .position(|share| share.belongs_to(assignment));
        match (mail, position) {
            (Mail::Jobs(assignment, batch), _) => {
                let share = match position {
                    Some(position) => &mut self.shares[position],
                    None => {
                        self.shares
                            .push_mut(Share::new(self.index, self.plan.clone(), assignment))
                    }
                };
                share.push(batch);
            }
            (Mail::Drain(_, ticket), Some(position)) => self.shares[position].drain(ticket),
            (Mail::Cancel(_), Some(position)) => self.shares.swap_remove(position).cancel(),
            (_, None) => {}
        }
    }

    fn answer(&mut self, Enquiry { mut survey, answer }: Enquiry) {
        self.shares
            .iter_mut()
            .for_each(|share| share.describe(&mut survey));
        drop(answer.send(survey));
    }

    fn can_start(&self) -> bool {
        self.shares.iter().any(Share::can_start) && self.plan.can_start_records()
    }

    fn start_records(&mut self) {
        let until = Instant::now() + SLICE;
        let mut idle_shares = 0;
        while idle_shares < self.shares.len() {
            self.turn = (self.turn + 1) % self.shares.len();
            let share = &mut self.shares[self.turn];
            if !share.can_start() {
                idle_shares += 1;
            } else if self.plan.can_start_records() && share.start_some(until) {
                idle_shares = 0;
            } else {
                return;
            }
        }
    }
}

/// Returns whether any share has news to hand over.
fn resume_parked(shares: &mut [Share], cx: &mut Context<'_>) -> bool {
    shares
        .iter_mut()
        .fold(false, |any, share| share.resume_parked(cx) | any)
}
