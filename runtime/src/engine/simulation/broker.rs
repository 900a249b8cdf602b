//! What stands in for Kafka: the input, the transactions, and what they have committed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use tokio::time::Instant;
use wasmill_core::checkpoint::Checkpoint;
use wasmill_core::message::{Key, Message};

use super::group::Group;
use super::model::Written;
use super::{PARTITIONS, Tally};
use crate::clock::now_ms;
use crate::state::Value;
use crate::topics::{PartitionCommit, TopicSlot};

const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(5);

pub type Shared = Arc<Mutex<Broker>>;

/// A bug put in on purpose, which the model must notice.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    WatermarkAhead,
    NoFencing,
    PartialRestore,
}

#[derive(Default)]
pub struct Partition {
    pub input: Vec<Message>,
    pub checkpoint: Option<Checkpoint>,
    pub state: BTreeMap<Key, Value>,
}

struct Transaction {
    checkpoints: Vec<(i32, Checkpoint)>,
    state: Vec<(i32, Key, Value)>,
    /// Each with whether it is a dead letter.
    writes: Vec<(bool, Vec<u8>)>,
    began: Instant,
    /// Its commit is on the way, though its writer has given up on it.
    lands_late: bool,
}

pub struct Broker {
    pub random: Rng,
    pub flaw: Option<Flaw>,
    /// Whether commits may fail.
    pub is_faulty: bool,
    pub group: Group,
    pub partitions: [Partition; PARTITIONS],
    pub written: Vec<Written>,
    pub tally: Tally,
    open: BTreeMap<u64, Transaction>,
    transactions: u64,
}

impl Broker {
    pub fn new(random: Rng, flaw: Option<Flaw>) -> Self {
        Self {
            random,
            flaw,
            is_faulty: true,
            group: Group::default(),
            partitions: Default::default(),
            written: Vec::new(),
            tally: Tally::new(),
            open: BTreeMap::new(),
            transactions: 0,
        }
    }

    pub fn count(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    pub fn append(&mut self, partition: usize, message: Message) {
        self.partitions[partition].input.push(message);
        self.group.ring();
    }

    pub fn tick(&mut self) {
        for (id, lands_late, age) in self
            .open
            .iter()
            .map(|(id, open)| (*id, open.lands_late, open.began.elapsed()))
            .collect::<Vec<_>>()
        {
            if lands_late {
                self.end(id, true);
            } else if age > TRANSACTION_TIMEOUT {
                self.end(id, false);
                self.count("timed-out");
            }
        }
        for _ in 0..self.group.tick(&mut self.random) {
            self.count("expelled");
        }
    }

    /// A partition's new owner must wait until this is true.
    pub fn is_stable(&self, partition: i32) -> bool {
        let mut pending = self.open.values().flat_map(|open| &open.checkpoints);
        pending.all(|(number, _)| *number != partition)
    }

    /// `None` if that generation is over.
    pub fn begin(&mut self, generation: u64, commits: &[PartitionCommit<'_>]) -> Option<u64> {
        if generation != self.group.generation && self.flaw != Some(Flaw::NoFencing) {
            self.count("fenced");
            return None;
        }
        let state = commits.iter().flat_map(|commit| {
            let entries = commit.state.iter();
            entries.map(|(key, entry)| (commit.partition, key.clone(), entry.value.clone()))
        });
        let writes = commits.iter().flat_map(PartitionCommit::copy_writes);
        let transaction = Transaction {
            checkpoints: commits
                .iter()
                .map(|commit| (commit.partition, commit.checkpoint.clone()))
                .collect(),
            state: state.collect(),
            writes: writes
                .map(|write| {
                    (
                        write.topic == TopicSlot::DEAD_LETTERS,
                        write.message.value.clone().unwrap(),
                    )
                })
                .collect(),
            began: Instant::now(),
            lands_late: false,
        };
        self.transactions += 1;
        self.open.insert(self.transactions, transaction);
        Some(self.transactions)
    }

    pub fn land_late(&mut self, id: u64) {
        self.open
            .entry(id)
            .and_modify(|open| open.lands_late = true);
    }

    /// Returns false if it has timed out.
    pub fn end(&mut self, id: u64, commit: bool) -> bool {
        let Some(transaction) = self.open.remove(&id) else {
            return false;
        };
        self.group.ring();
        if !commit {
            return true;
        }
        for (partition, checkpoint) in transaction.checkpoints {
            self.partitions[partition as usize].checkpoint = Some(checkpoint);
        }
        for (partition, key, value) in transaction.state {
            self.partitions[partition as usize].state.insert(key, value);
        }
        self.written.extend(
            transaction
                .writes
                .into_iter()
                .map(|(is_dead_letter, value)| Written {
                    is_dead_letter,
                    value,
                    at_ms: now_ms(),
                }),
        );
        true
    }
}
