//! A process's two ends of the simulated broker.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use tokio::sync::Notify;
use tokio::time::sleep;
use wasmill_core::checkpoint::{DoneSet, Lineage, Stored};
use wasmill_core::dead_letter::Order;
use wasmill_core::id::TopicId;
use wasmill_core::progress::Progress;
use wasmill_core::state::{Anchor, StateKey};

use super::PARTITIONS;
use super::broker::{Broker, Flaw, Partition, Shared};
use super::group::Rebalance;
use crate::config::Pipeline;
use crate::state::{Entry, Store, SyncPoint};
use crate::topics::{
    CommitError, Connection, Destinations, Event, PartitionCommit, Record, Resume, ResumedState,
    Sink, Source, TopicRules,
};

pub struct Consumer {
    id: usize,
    broker: Shared,
    bell: Arc<Notify>,
    store: Arc<Store>,
    /// Where each partition is being read. `None` while it waits to be resumed.
    positions: BTreeMap<i32, Option<i64>>,
    ends_wanted: BTreeSet<i32>,
    revoking: Option<(Vec<i32>, bool)>,
}

pub struct Producer {
    id: usize,
    broker: Shared,
}

pub fn connect(broker: &Shared, id: usize, pipeline: &Pipeline) -> Connection<Consumer, Producer> {
    let store = Store::in_memory(pipeline);
    let source = Consumer {
        id,
        broker: broker.clone(),
        bell: broker
            .lock()
            .group
            .members
            .entry(id)
            .or_default()
            .bell
            .clone(),
        store: store.clone(),
        positions: BTreeMap::new(),
        ends_wanted: BTreeSet::new(),
        revoking: None,
    };
    let sink = Producer {
        id,
        broker: broker.clone(),
    };
    let destinations = Destinations::of(pipeline, |_| TopicRules::ANYTHING);
    Connection {
        source,
        sink,
        destinations,
        store,
    }
}

impl Consumer {
    fn resume(&self, broker: &Broker, partition: i32) -> anyhow::Result<Resume> {
        let Partition {
            input,
            checkpoint,
            state,
        } = &broker.partitions[partition as usize];
        let mut progress = Progress::starting_at(0);
        if let Some(checkpoint) = checkpoint {
            let stored = Stored::parse(checkpoint.watermark, checkpoint.metadata.as_bytes())?;
            let Some(DoneSet::Inline(inline)) = stored.map(|stored| stored.done_set) else {
                panic!("no run is large enough to overflow a done-set");
            };
            progress = inline;
            if broker.flaw == Some(Flaw::WatermarkAhead) {
                progress =
                    Progress::starting_at((checkpoint.watermark + 1).min(input.len() as i64));
            }
        }
        let (cache, mut stages) = (self.store.open(partition, |_| false)?, None);
        let is_skipped = |key: &StateKey<'_>| {
            broker.flaw == Some(Flaw::PartialRestore) && matches!(key, StateKey::Session(b"s0"))
        };
        for (bytes, value) in state {
            let (_, key) = StateKey::decode(bytes)?;
            if key == StateKey::Anchor {
                stages = Some(Anchor::decode(value)?.stages);
            }
            if !is_skipped(&key) {
                cache.apply(
                    [(bytes.clone(), Entry::read(key, value, &self.store.expiry)?)],
                    None,
                );
            }
        }
        cache.begin_service(stages.is_some());
        Ok(Resume {
            partition,
            partitions: PARTITIONS as i32,
            lineage: Lineage {
                topic_id: TopicId(1),
                first_partitions: 0,
                stateful_partitions: None,
            },
            progress,
            state: Some(ResumedState { cache, stages }),
        })
    }
}

impl Source for Consumer {
    fn next_event(&mut self) -> anyhow::Result<Option<Event>> {
        let mut broker = self.broker.lock();
        while let Some(news) = broker
            .group
            .members
            .get_mut(&self.id)
            .filter(|_| self.revoking.is_none())
            .and_then(|member| member.news.pop_front())
        {
            match news {
                Rebalance::Assign(partition) => drop(self.positions.insert(partition, None)),
                Rebalance::Revoke { partitions, lost } => {
                    self.positions
                        .retain(|partition, _| !partitions.contains(partition));
                    self.revoking = Some((partitions.clone(), lost));
                    return Ok(Some(Event::Revoked { partitions, lost }));
                }
            }
        }
        if let Some(partition) = self.ends_wanted.pop_first() {
            let offset = broker.partitions[partition as usize].input.len() as i64;
            return Ok(Some(Event::LogEnd { partition, offset }));
        }
        let ready = self
            .positions
            .iter()
            .find(|(partition, position)| position.is_none() && broker.is_stable(**partition));
        let Some((&partition, _)) = ready else {
            return Ok(None);
        };
        let resume = self.resume(&broker, partition)?;
        self.positions
            .insert(partition, Some(resume.progress.position()));
        Ok(Some(Event::Assigned(resume)))
    }

    fn read(&mut self, partition: i32, mut take: impl FnMut(Record) -> bool) -> Option<i64> {
        let position = self.positions.get_mut(&partition)?.as_mut()?;
        let broker = self.broker.lock();
        for message in &broker.partitions[partition as usize].input[*position as usize..] {
            *position += 1;
            if !take(Record {
                offset: *position - 1,
                message: message.clone(),
            }) {
                return None;
            }
        }
        Some(*position)
    }

    fn next_order(&mut self, _: i32) -> Option<Order> {
        None
    }

    fn find_end(&mut self, partition: i32) {
        self.ends_wanted.insert(partition);
        self.bell.notify_one();
    }

    fn is_settled(&self) -> bool {
        self.positions.values().all(Option::is_some)
    }

    async fn changed(&mut self) {
        self.bell.notified().await;
    }

    fn reload(&mut self, partition: i32) {
        self.positions
            .entry(partition)
            .and_modify(|position| *position = None);
        self.bell.notify_one();
    }

    fn release(&mut self) {
        if let Some((partitions, lost)) = self.revoking.take() {
            self.broker
                .lock()
                .group
                .hand_back(self.id, &partitions, lost);
            self.bell.notify_one();
        }
    }

    fn leave(self) {
        self.broker.lock().group.leave(self.id);
    }
}

impl Producer {
    /// A freeze or a crash can strike during each of these.
    async fn round_trip(&self) {
        let delay_ms = self.broker.lock().random.u64(1..30);
        sleep(Duration::from_millis(delay_ms)).await;
    }

    fn end(&self, transaction: u64) -> Result<(), CommitError> {
        let mut broker = self.broker.lock();
        let unknown = Err(CommitError::Reload(anyhow!(
            "a commit may or may not have landed"
        )));
        let (fault, result) = match broker.is_faulty.then(|| broker.random.u8(..60)) {
            Some(0..3) => {
                broker.end(transaction, false);
                (
                    "aborted",
                    Err(CommitError::Aborted(anyhow!("a write failed"))),
                )
            }
            Some(3) => {
                broker.land_late(transaction);
                ("ambiguous-landed", unknown)
            }
            Some(4) => ("ambiguous-lost", unknown),
            _ if broker.end(transaction, true) => return Ok(()),
            _ => return unknown,
        };
        broker.count(fault);
        result
    }
}

impl Sink for Producer {
    type Membership = u64;

    fn membership(&mut self) -> Result<u64, CommitError> {
        self.broker
            .lock()
            .group
            .generation_known_to(self.id)
            .ok_or(CommitError::Fenced)
    }

    async fn commit(
        &mut self,
        generation: u64,
        partitions: &[PartitionCommit<'_>],
    ) -> Result<Vec<SyncPoint>, CommitError> {
        self.round_trip().await;
        let transaction = self
            .broker
            .lock()
            .begin(generation, partitions)
            .ok_or(CommitError::Fenced)?;
        self.round_trip().await;
        let result = self.end(transaction);
        self.round_trip().await;
        result.map(|()| Vec::new())
    }

    fn extend(&mut self, _: Destinations) {}

    fn longest_round(&self) -> Duration {
        self.lease() / 16
    }

    fn lease(&self) -> Duration {
        Duration::from_secs(3)
    }
}
