//! What finished jobs hand to the commit loop, and how it adds up to a round.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use wasmill_core::checkpoint::{Checkpoint, Lineage};
use wasmill_core::message::Key;
use wasmill_core::pack::Pack;
use wasmill_core::state::{Anchor, StateKey};

use super::assignment::Assignment;
use super::effects::Writes;
use super::plan::Plan;
use crate::state::{Changes, Entry, SyncPoint, footprint};
use crate::topics::{Address, PartitionCommit, TopicSlot, Write};

/// What a finished job counts for even with no writes, so that their number is bounded too.
const JOB_BYTES: usize = 64;
/// The most jobs that room is made for before they have finished.
const ROOM_AHEAD: usize = 256;

/// Jobs of one assignment, in the order in which they finished, with all that they caused.
#[derive(Default)]
pub struct Finished {
    pub offsets: Vec<i64>,
    wakes: usize,
    writes: Pack<Address>,
    changes: Vec<(Key, Entry)>,
    pub bytes: usize,
    /// The shortest time for which one of them waited to start.
    pub queued: Duration,
}

impl Finished {
    /// Only a record of the input has an offset.
    pub fn push(&mut self, offset: Option<i64>, queued: Duration, writes: &mut Writes) {
        let is_first = self.offsets.is_empty() && self.wakes == 0;
        self.queued = if is_first {
            queued
        } else {
            queued.min(self.queued)
        };
        match offset {
            Some(offset) => self.offsets.push(offset),
            None => self.wakes += 1,
        }
        self.bytes += JOB_BYTES;
        for Write { topic, message, id } in writes.drain(..) {
            self.bytes += message.footprint();
            self.writes.push((topic, id), message);
        }
    }

    pub fn push_change(&mut self, key: Key, entry: Entry) {
        self.bytes += footprint(&key, &entry.value);
        self.changes.push((key, entry));
    }

    /// Leaves room for about as much again. `None` if nothing has finished.
    pub fn take(&mut self) -> Option<Self> {
        fn like<T>(old: &[T]) -> Vec<T> {
            Vec::with_capacity(old.len().min(ROOM_AHEAD))
        }
        (self.bytes > 0).then(|| {
            let next = Self {
                offsets: like(&self.offsets),
                writes: self.writes.successor(ROOM_AHEAD),
                changes: like(&self.changes),
                ..Self::default()
            };
            mem::replace(self, next)
        })
    }
}

/// One assignment's part of the next round.
pub struct Part {
    pub assignment: Arc<Assignment>,
    /// Whether the next round includes it.
    pub due: bool,
    pub bytes: usize,
    records: usize,
    wakes: usize,
    writes: Vec<Pack<Address>>,
    /// Only a key's last change in a round is written.
    changes: Changes,
    /// Once it does, every commit carries an anchor.
    holds_state: bool,
    /// Whether the cache has changes beyond its sync point, which a restart would read again.
    pub is_ahead_of_sync_point: bool,
}

impl Part {
    pub fn new(assignment: Arc<Assignment>) -> Self {
        let holds_state = assignment
            .state
            .as_ref()
            .is_some_and(|state| state.stages.is_some());
        Self {
            assignment,
            due: false,
            bytes: 0,
            records: 0,
            wakes: 0,
            writes: Vec::new(),
            changes: Changes::new(),
            holds_state,
            is_ahead_of_sync_point: false,
        }
    }

    /// Only here do records count as finished, so a checkpoint covers just what is in its round.
    pub fn add(&mut self, finished: Finished) {
        let mut progress = self.assignment.progress.lock();
        finished
            .offsets
            .iter()
            .for_each(|offset| progress.finish(*offset));
        self.assignment.in_round.add(finished.offsets.len());
        drop(progress);
        self.due = true;
        self.bytes += finished.bytes;
        self.records += finished.offsets.len();
        self.wakes += finished.wakes;
        self.writes.push(finished.writes);
        self.holds_state |= !finished.changes.is_empty();
        self.changes.extend(finished.changes);
    }

    pub fn prepare(&mut self) -> PartitionCommit<'_> {
        let assignment = &*self.assignment;
        let lineage = Lineage {
            stateful_partitions: self.holds_state.then_some(assignment.partitions),
            ..assignment.lineage
        };
        let checkpoint = Checkpoint::of(&assignment.progress.lock(), lineage);
        if self.holds_state {
            let stages = assignment.stages_with_state.lock().clone();
            let anchor = Anchor {
                watermark: checkpoint.watermark,
                metadata: checkpoint.metadata.clone(),
                stages,
            };
            self.changes.insert(
                StateKey::Anchor.encode(assignment.partition),
                Entry {
                    value: anchor.encode().into(),
                    due_ms: None,
                },
            );
        }
        PartitionCommit {
            partition: assignment.partition,
            lineage,
            checkpoint,
            writes: &self.writes,
            state: &self.changes,
            is_draining: assignment.is_draining(),
        }
    }

    /// For when Kafka has confirmed the round. Only then may the cache learn of it.
    pub fn settle(&mut self, plan: &Plan, sync_point: Option<SyncPoint>) {
        if let Some(state) = self.assignment.state.as_ref().filter(|_| self.holds_state) {
            state.cache.apply(self.changes.drain(), sync_point);
            self.is_ahead_of_sync_point = sync_point.is_none();
        }
        self.assignment.in_round.subtract(self.records);
        let (mut outputs, mut dead_letters) = (0, 0);
        for writes in self.writes.drain(..) {
            for ((topic, _), _) in writes.iter() {
                outputs += usize::from(topic.is_output());
                dead_letters += usize::from(*topic == TopicSlot::DEAD_LETTERS);
            }
        }
        plan.metrics.written.add(outputs);
        plan.metrics.dead_letters.add(dead_letters);
        plan.metrics.committed.add(self.records);
        plan.uncommitted.subtract(mem::take(&mut self.bytes));
        self.assignment
            .uncommitted
            .subtract(mem::take(&mut self.records));
        self.assignment.wakes.subtract(mem::take(&mut self.wakes));
        self.due = false;
    }
}
