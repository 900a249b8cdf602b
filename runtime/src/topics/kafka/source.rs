//! A pipeline's input on Kafka: turns rebalances and fetches into the seam's events and records.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::mem;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use wasmill_core::dead_letter::Order;

use super::client::{Fetcher, Rebalance};
use super::group::Group;
use super::lookup::{Answer, Interest, Question, Reply};
use super::orders::{Inbox, Lookout};
use super::prefetch::{Allowance, Feed};
use super::resume::Resumer;
use crate::topics::{Event, Record, Source};

const BUSY_UPKEEP: Duration = Duration::from_millis(10);
const IDLE_UPKEEP: Duration = Duration::from_millis(500);

#[derive(Default)]
struct Partition {
    feed: Option<Feed>,
    inbox: Option<Inbox>,
    wants_end: bool,
    /// Set while the partition waits for an answer. It asks one question at a time.
    asking: Option<Interest>,
}

pub struct KafkaSource {
    partitions: HashMap<i32, Partition>,
    group: Group,
    fetcher: Fetcher,
    resumer: Resumer,
    lookout: Lookout,
    bell: Arc<Notify>,
    replies: (mpsc::Sender<Reply>, mpsc::Receiver<Reply>),
    events: VecDeque<Event>,
    joined: bool,
    /// The revocation that the engine is draining for.
    revoking: Option<Rebalance>,
    allowance: Allowance,
    last_upkeep: Instant,
    holds_records: bool,
}

impl KafkaSource {
    /// `group`, `fetcher` and `lookout` ring `bell`.
    pub(super) fn new(
        group: Group,
        fetcher: Fetcher,
        resumer: Resumer,
        lookout: Lookout,
        bell: Arc<Notify>,
    ) -> Self {
        Self {
            partitions: HashMap::new(),
            group,
            fetcher,
            resumer,
            lookout,
            bell,
            replies: mpsc::channel(),
            events: VecDeque::new(),
            joined: false,
            revoking: None,
            allowance: Allowance::default(),
            last_upkeep: Instant::now(),
            holds_records: false,
        }
    }

    fn rebalance(&mut self, rebalance: Rebalance) {
        self.joined = rebalance.assign || !rebalance.lost;
        if rebalance.assign {
            self.partitions.extend(
                rebalance
                    .partitions
                    .iter()
                    .map(|partition| (*partition, Partition::default())),
            );
            self.group.acknowledge(&rebalance);
        } else {
            self.partitions
                .retain(|partition, _| !rebalance.partitions.contains(partition));
            self.events.push_back(Event::Revoked {
                partitions: rebalance.partitions.clone(),
                lost: rebalance.lost,
            });
            self.revoking = Some(rebalance);
        }
    }

    /// Asks one question for all the partitions that `need` it.
    fn ask(
        &mut self,
        need: impl Fn(&mut Partition) -> bool,
        find: fn(&Resumer, &mut Question) -> anyhow::Result<()>,
    ) -> std::io::Result<()> {
        let mut unanswered = BTreeMap::new();
        for (number, partition) in &mut self.partitions {
            if partition.asking.is_none() && need(partition) {
                unanswered.insert(
                    *number,
                    Arc::downgrade(partition.asking.insert(Interest::new(()))),
                );
            }
        }
        if unanswered.is_empty() {
            return Ok(());
        }
        let question = Question {
            unanswered,
            replies: self.replies.0.clone(),
            bell: self.bell.clone(),
        };
        let resumer = self.resumer.clone();
        question.ask(resumer.pipeline.name.clone(), move |question| {
            find(&resumer, question)
        })
    }

    fn apply(
        &mut self,
        Reply {
            partition: number,
            interest,
            answer,
        }: Reply,
    ) -> anyhow::Result<()> {
        // Only the partition that asked holds the interest, so it is gone if the answer is stale.
        let Some(partition) = self
            .partitions
            .get_mut(&number)
            .filter(|_| interest.strong_count() > 0)
        else {
            return Ok(());
        };
        partition.asking = None;
        let event = match (answer?, &mut partition.feed) {
            (Answer::Resume(resume), feed) => {
                let position = resume.progress.position();
                let stream = self
                    .fetcher
                    .stream(&self.resumer.pipeline.input, number, position)?;
                *feed = Some(Feed::new(stream, resume.lineage.topic_id, position));
                partition.inbox = Some(self.lookout.watch(number));
                Event::Assigned(*resume)
            }
            (Answer::LogEnd(offset), _) => Event::LogEnd {
                partition: number,
                offset,
            },
            (
                Answer::Located {
                    topic_id,
                    log_start,
                },
                Some(feed),
            ) if topic_id == feed.topic_id && log_start > feed.position => {
                (feed.position, feed.out_of_range, self.holds_records) = (log_start, false, true);
                Event::Deleted {
                    partition: number,
                    log_start,
                }
            }
            // The topic was made again, or its log was cut back. Resuming anew deals with both.
            (Answer::Located { .. }, feed) => {
                feed.as_mut().into_iter().for_each(Feed::abandon);
                Event::Invalidated { partition: number }
            }
        };
        self.events.push_back(event);
        Ok(())
    }
}

impl Source for KafkaSource {
    fn next_event(&mut self) -> anyhow::Result<Option<Event>> {
        if let Some(event) = self.events.pop_front() {
            return Ok(Some(event));
        }
        while let Some(rebalance) = self
            .revoking
            .is_none()
            .then(|| self.group.next_rebalance())
            .flatten()
        {
            self.rebalance(rebalance);
        }
        while let Ok(reply) = self.replies.1.try_recv() {
            self.apply(reply)?;
        }
        self.ask(|partition| partition.feed.is_none(), Resumer::resume)?;
        self.ask(
            |partition| {
                partition
                    .feed
                    .as_ref()
                    .is_some_and(|feed| feed.out_of_range)
            },
            Resumer::locate,
        )?;
        if self.last_upkeep.elapsed() >= BUSY_UPKEEP {
            self.last_upkeep = Instant::now();
            // Paced, since busy timers would otherwise ask without pause.
            self.ask(
                |partition| mem::take(&mut partition.wants_end),
                Resumer::find_ends,
            )?;
            self.group.check()?;
            let feeds = self
                .partitions
                .values_mut()
                .filter_map(|partition| partition.feed.as_mut());
            self.holds_records = self.allowance.enforce(feeds)?;
        }
        Ok(self.events.pop_front())
    }

    fn read(&mut self, partition: i32, take: impl FnMut(Record) -> bool) -> Option<i64> {
        let feed = self.partitions.get_mut(&partition)?.feed.as_mut()?;
        let position = feed.position;
        let end = feed.read(take);
        self.holds_records |= feed.position != position || feed.out_of_range;
        end
    }

    fn next_order(&mut self, partition: i32) -> Option<Order> {
        self.partitions
            .get(&partition)?
            .inbox
            .as_ref()?
            .orders
            .try_recv()
            .ok()
    }

    fn find_end(&mut self, partition: i32) {
        self.partitions
            .entry(partition)
            .and_modify(|partition| partition.wants_end = true);
        self.bell.notify_one();
    }

    fn is_settled(&self) -> bool {
        self.joined
            && self.events.is_empty()
            && self
                .partitions
                .values()
                .all(|partition| partition.feed.is_some())
    }

    async fn changed(&mut self) {
        let busy = self.holds_records
            || self
                .partitions
                .values()
                .any(|partition| partition.wants_end);
        let upkeep = self.last_upkeep + if busy { BUSY_UPKEEP } else { IDLE_UPKEEP };
        drop(tokio::time::timeout_at(upkeep.into(), self.bell.notified()).await);
    }

    fn reload(&mut self, partition: i32) {
        self.partitions
            .entry(partition)
            .and_modify(|partition| *partition = Partition::default());
        self.bell.notify_one();
    }

    fn release(&mut self) {
        if let Some(rebalance) = self.revoking.take() {
            self.group.acknowledge(&rebalance);
            self.bell.notify_one();
        }
    }

    fn leave(mut self) {
        self.release();
        self.group.leave();
    }
}
