//! Jobs on their way from the reader to their lanes, in the order in which they were read.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use tokio::time::Instant;
use wasmill_core::message::{Key, Message};
use wasmill_core::pack::{Pack, Unpack};
use wasmill_core::routing::LaneId;

use super::chain::{Job, Work};
use super::plan::Plan;
use crate::topics::Record;

/// What one worker gets of one turn of the reader.
pub struct Batch {
    pub read_at: Instant,
    /// Timers and orders, which go before the records.
    pub others: VecDeque<Job>,
    pub records: Pack<Label>,
}

/// All of a record's job but its message.
pub struct Label {
    pub offset: i64,
    pub session: Result<Option<Key>, String>,
    pub lane: LaneId,
    pub charge: usize,
}

/// They count against what the reader may send, until they are taken or dropped.
pub struct Arrivals {
    plan: Arc<Plan>,
    batches: VecDeque<(Instant, VecDeque<Job>, Unpack<Label>)>,
    count: usize,
    /// Since the reader was last told.
    taken: usize,
}

impl Label {
    #[inline]
    fn job(self, message: Message, read_at: Instant) -> Job {
        let Self {
            offset,
            session,
            lane,
            charge,
        } = self;
        Job {
            work: Work::Record {
                record: Record { offset, message },
                session,
            },
            lane,
            charge,
            read_at,
        }
    }
}

impl Batch {
    pub fn begin() -> Self {
        Self {
            read_at: Instant::now(),
            others: VecDeque::new(),
            records: Pack::default(),
        }
    }

    pub fn len(&self) -> usize {
        self.others.len() + self.records.len()
    }
}

impl Arrivals {
    pub fn new(plan: Arc<Plan>) -> Self {
        Self {
            plan,
            batches: VecDeque::new(),
            count: 0,
            taken: 0,
        }
    }

    pub fn push(&mut self, batch: Batch) {
        self.count += batch.len();
        self.batches
            .push_back((batch.read_at, batch.others, batch.records.unpack()));
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    #[inline]
    pub fn take(&mut self) -> Option<Job> {
        loop {
            let (read_at, others, records) = self.batches.front_mut()?;
            if let Some(job) = others.pop_front().or_else(|| {
                records
                    .next()
                    .map(|(label, message)| label.job(message, *read_at))
            }) {
                (self.count, self.taken) = (self.count - 1, self.taken + 1);
                return Some(job);
            }
            self.batches.pop_front();
        }
    }

    pub fn clear(&mut self) {
        self.batches.clear();
        self.taken += mem::take(&mut self.count);
    }

    /// Lets the reader make up for those taken since the last call. Returns their number.
    pub fn report(&mut self) -> usize {
        if self.count == 0 {
            self.batches.clear();
        }
        if self.taken > 0 && self.plan.arriving.subtract(self.taken) {
            self.plan.reader_bell.notify_one();
        }
        mem::take(&mut self.taken)
    }
}

impl Drop for Arrivals {
    fn drop(&mut self) {
        self.clear();
        self.report();
    }
}
