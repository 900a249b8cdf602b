//! A pipeline's input on Kafka: turns rebalances and fetches into the seam's events and records.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use wasmill_core::id::TopicId;

use super::Cluster;
use super::client::{Fetcher, Rebalance};
use super::group::Group;
use super::prefetch::{Allowance, Feed};
use super::resume::{Resumer, Unrecoverable};
use crate::config::Pipeline;
use crate::topics::{Event, Record, Resume, Source};

const BUSY_UPKEEP: Duration = Duration::from_millis(10);
const IDLE_UPKEEP: Duration = Duration::from_millis(500);

#[derive(Default)]
struct Partition {
    feed: Option<Feed>,
    /// The lookup that the partition waits for. Dropping it cancels the lookup.
    lookup: Option<Arc<()>>,
}

/// What a lookup thread found.
enum Answer {
    Resume(Resume),
    Located {
        partition: i32,
        topic_id: TopicId,
        log_start: i64,
    },
}

type Reply = (Weak<()>, anyhow::Result<Vec<Answer>>);

pub struct KafkaSource {
    partitions: HashMap<i32, Partition>,
    group: Group,
    fetcher: Fetcher,
    resumer: Resumer,
    bell: Arc<Notify>,
    replies: (mpsc::Sender<Reply>, mpsc::Receiver<Reply>),
    events: VecDeque<Event>,
    /// The revocation that the engine is draining for.
    revoking: Option<Rebalance>,
    allowance: Allowance,
    last_upkeep: Instant,
    holds_records: bool,
}

impl KafkaSource {
    pub(super) fn new(cluster: Arc<Cluster>, pipeline: &Pipeline) -> anyhow::Result<Self> {
        let bell = Arc::new(Notify::new());
        let group = Group::new(&cluster.settings, pipeline, bell.clone())?;
        let ring = bell.clone();
        let fetcher = Fetcher::new(&cluster.settings.fetcher(&pipeline.group), move || {
            ring.notify_one()
        })?;
        let first_topic_id = cluster.describe(&pipeline.input)?.id;
        let resumer = Resumer {
            cluster,
            offsets: fetcher.consumer.clone(),
            pipeline: Arc::new(pipeline.clone()),
            first_topic_id,
        };
        Ok(Self {
            partitions: HashMap::new(),
            group,
            fetcher,
            resumer,
            bell,
            replies: mpsc::channel(),
            events: VecDeque::new(),
            revoking: None,
            allowance: Allowance::default(),
            last_upkeep: Instant::now(),
            holds_records: false,
        })
    }

    pub(super) fn group(&self) -> Group {
        self.group.clone()
    }

    fn rebalance(&mut self, rebalance: Rebalance) {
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

    /// Starts a lookup for each partition that needs one.
    fn look_up(&mut self) -> anyhow::Result<()> {
        let (mut unstarted, mut misplaced) = (Vec::new(), Vec::new());
        for (number, partition) in self
            .partitions
            .iter()
            .filter(|(_, partition)| partition.lookup.is_none())
        {
            match &partition.feed {
                None => unstarted.push(*number),
                Some(feed) if feed.out_of_range => misplaced.push(*number),
                Some(_) => {}
            }
        }
        self.ask(unstarted, |resumer, partitions| {
            Ok(resumer
                .resume(partitions)?
                .into_iter()
                .map(Answer::Resume)
                .collect())
        })?;
        self.ask(misplaced, |resumer, partitions| {
            let located = partitions.iter().map(|&partition| {
                let (topic_id, log_start) = resumer.locate(partition)?;
                Ok(Answer::Located {
                    partition,
                    topic_id,
                    log_start,
                })
            });
            located.collect()
        })
    }

    /// Asks on another thread, again and again until there is an answer or nobody waits for one.
    fn ask(
        &mut self,
        partitions: Vec<i32>,
        question: fn(&Resumer, &[i32]) -> anyhow::Result<Vec<Answer>>,
    ) -> anyhow::Result<()> {
        if partitions.is_empty() {
            return Ok(());
        }
        let lookup = Arc::new(());
        for number in &partitions {
            self.partitions.entry(*number).or_default().lookup = Some(lookup.clone());
        }
        let lookup = Arc::downgrade(&lookup);
        let (resumer, replies, bell) = (
            self.resumer.clone(),
            self.replies.0.clone(),
            self.bell.clone(),
        );
        thread::Builder::new().name("kafka-lookup".into()).spawn(move || {
            let mut pause = Duration::from_millis(50);
            while lookup.strong_count() > 0 {
                match question(&resumer, &partitions) {
                    Err(error) if !error.is::<Unrecoverable>() => {
                        tracing::warn!(pipeline = %resumer.pipeline.name, "{error:#}; trying again");
                    }
                    answer => {
                        // Nobody listens once the pipeline has stopped.
                        drop(replies.send((lookup, answer)));
                        return bell.notify_one();
                    }
                }
                thread::sleep(pause);
                pause = (pause * 2).min(Duration::from_secs(5));
            }
        })?;
        Ok(())
    }

    fn apply(&mut self, lookup: &Weak<()>, answer: Answer) -> anyhow::Result<()> {
        let (Answer::Resume(Resume {
            partition: number, ..
        })
        | Answer::Located {
            partition: number, ..
        }) = answer;
        let awaits = |partition: &&mut Partition| {
            partition
                .lookup
                .as_ref()
                .is_some_and(|own| Arc::as_ptr(own) == lookup.as_ptr())
        };
        let Some(partition) = self.partitions.get_mut(&number).filter(awaits) else {
            return Ok(());
        };
        partition.lookup = None;
        match (answer, &mut partition.feed) {
            (Answer::Resume(resume), feed) => {
                let position = resume.progress.position();
                let stream = self
                    .fetcher
                    .stream(&self.resumer.pipeline.input, number, position)?;
                *feed = Some(Feed::new(stream, resume.lineage.topic_id, position));
                self.events.push_back(Event::Assigned(resume));
            }
            (
                Answer::Located {
                    topic_id,
                    log_start,
                    ..
                },
                Some(feed),
            ) if topic_id == feed.topic_id && log_start > feed.position => {
                (feed.position, feed.out_of_range, self.holds_records) = (log_start, false, true);
                self.events.push_back(Event::Deleted {
                    partition: number,
                    log_start,
                });
            }
            // The topic was made again, or its log was cut back. Resuming anew deals with both.
            (Answer::Located { .. }, _) => self
                .events
                .push_back(Event::Invalidated { partition: number }),
        }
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
        self.look_up()?;
        while let Ok((lookup, answers)) = self.replies.1.try_recv() {
            answers?
                .into_iter()
                .try_for_each(|answer| self.apply(&lookup, answer))?;
        }
        if self.last_upkeep.elapsed() >= BUSY_UPKEEP {
            self.last_upkeep = Instant::now();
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

    async fn changed(&mut self) {
        let upkeep = if self.holds_records {
            BUSY_UPKEEP
        } else {
            IDLE_UPKEEP
        };
        drop(tokio::time::timeout(upkeep, self.bell.notified()).await);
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
