//! The in-process log behind `run --input`: a queue per pipeline, which keeps only its latest
//! dead letters.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio::sync::Notify;
use wasmill_core::checkpoint::Lineage;
use wasmill_core::dead_letter::{Action, DeadLetter, Order};
use wasmill_core::id::TopicId;
use wasmill_core::message::{Header, Message};
use wasmill_core::progress::Progress;

use super::{
    CommitError, Connection, Destinations, Event, ID_HEADER, PartitionCommit, Record, Resume,
    ResumedState, Sink, Source, TopicRules, TopicSlot,
};
use crate::clock::now_ms;
use crate::config::Pipeline;
use crate::limits::{LOCAL_DEAD_LETTERS, MIB};
use crate::state::{Store, SyncPoint};

/// Unread records at which [`Log::feed`] waits, so that a large input is never all in memory.
const UNREAD_BYTES: usize = 8 * MIB;

/// Takes the records that reach topics which no pipeline reads.
pub trait Spill: Send + 'static {
    fn record(&mut self, topic: &str, record: &Record) -> std::io::Result<()>;
    fn flush(&mut self) -> std::io::Result<()>;
}

pub struct Log {
    queues: Mutex<Queues>,
    spill: Mutex<Box<dyn Spill>>,
    has_room: Condvar,
    committed: Notify,
    /// Differs on each run, so that two inputs never share message ids.
    topic_id: TopicId,
}

#[derive(Default)]
struct Queues {
    readers: Vec<Reader>,
    ends: HashMap<String, i64>,
    unread_bytes: usize,
}

struct Reader {
    topic: String,
    unread: VecDeque<Record>,
    committed: i64,
    /// The latest, each with its time, for the page that `dev` serves.
    dead_letters: VecDeque<(DeadLetter, i64)>,
    orders: VecDeque<Order>,
    pipeline: String,
    bell: Arc<Notify>,
}

impl Queues {
    fn end(&self, topic: &str) -> i64 {
        self.ends.get(topic).copied().unwrap_or(0)
    }

    /// Gives the record back if no pipeline reads the topic.
    fn append(&mut self, topic: &str, mut message: Message) -> Option<Record> {
        let end = match self.ends.get_mut(topic) {
            Some(end) => end,
            None => self.ends.entry(topic.to_owned()).or_default(),
        };
        let offset = std::mem::replace(end, *end + 1);
        message.timestamp_ms.get_or_insert_with(now_ms);
        let mut spilled = true;
        for reader in self
            .readers
            .iter_mut()
            .filter(|reader| reader.topic == topic)
        {
            if reader.unread.is_empty() {
                reader.bell.notify_one();
            }
            self.unread_bytes += message.footprint();
            reader.unread.push_back(Record {
                offset,
                message: message.clone(),
            });
            spilled = false;
        }
        spilled.then_some(Record { offset, message })
    }
}

impl Log {
    pub fn new(spill: impl Spill) -> Arc<Self> {
        Arc::new(Self {
            queues: Mutex::default(),
            spill: Mutex::new(Box::new(spill)),
            has_room: Condvar::new(),
            committed: Notify::new(),
            topic_id: TopicId(fastrand::u128(..)),
        })
    }

    /// Every pipeline must connect before anything is fed.
    pub fn connect(
        self: &Arc<Self>,
        pipeline: &Pipeline,
        store: Arc<Store>,
        may_keep_state: bool,
    ) -> anyhow::Result<Connection<LocalSource, LocalSink>> {
        let cache = may_keep_state
            .then(|| store.open(0, |_| false))
            .transpose()?;
        cache.as_ref().inspect(|cache| cache.begin_service(false));
        let resume = Resume {
            partition: 0,
            partitions: 1,
            lineage: Lineage {
                topic_id: self.topic_id,
                first_partitions: 0,
                stateful_partitions: None,
            },
            progress: Progress::starting_at(0),
            state: cache.map(|cache| ResumedState {
                cache,
                stages: None,
            }),
        };
        let bell = Arc::new(Notify::new());
        let readers = &mut self.queues.lock().readers;
        let reader = readers.len();
        readers.push(Reader {
            topic: pipeline.input.clone(),
            unread: VecDeque::new(),
            committed: 0,
            dead_letters: VecDeque::new(),
            orders: VecDeque::new(),
            pipeline: pipeline.name.clone(),
            bell: bell.clone(),
        });
        let destinations = Destinations::of(pipeline, |_| TopicRules::ANYTHING);
        Ok(Connection {
            source: LocalSource {
                log: self.clone(),
                reader,
                bell,
                events: [Event::Assigned(resume)].into(),
                failed: false,
            },
            sink: LocalSink {
                log: self.clone(),
                reader,
                destinations: destinations.clone(),
            },
            destinations,
            store,
        })
    }

    /// Appends to a pipeline's input. Blocks while the pipelines are far behind.
    pub fn feed(&self, topic: &str, message: Message) {
        let mut queues = self.queues.lock();
        if queues.unread_bytes >= UNREAD_BYTES {
            self.has_room.wait_while(&mut queues, |queues| {
                queues.unread_bytes >= UNREAD_BYTES / 2
            });
        }
        queues.append(topic, message);
    }

    pub fn end(&self, topic: &str) -> i64 {
        self.queues.lock().end(topic)
    }

    pub fn order(&self, pipeline: &str, order: Order) {
        if let Some(reader) = self
            .queues
            .lock()
            .readers
            .iter_mut()
            .find(|reader| reader.pipeline == pipeline)
        {
            reader.orders.push_back(order);
            reader.bell.notify_one();
        }
    }

    /// Shows `visit` the pipeline's latest dead letters. Those for which it returns an action are
    /// taken out, and handed back to the pipeline.
    pub fn visit_dead_letters(
        &self,
        pipeline: &str,
        mut visit: impl FnMut(&DeadLetter, i64) -> Option<Action>,
    ) {
        let readers = &mut self.queues.lock().readers;
        for reader in readers
            .iter_mut()
            .filter(|reader| reader.pipeline == pipeline)
        {
            reader.dead_letters.retain(|(letter, at_ms)| {
                let order = visit(letter, *at_ms).map(|action| Order {
                    action,
                    letter: letter.clone(),
                });
                order.map(|order| reader.orders.push_back(order)).is_none()
            });
            reader.bell.notify_one();
        }
    }

    /// Waits until every pipeline has committed all of its input, and taken its orders.
    pub async fn drained(&self) {
        let is_drained = |queues: &Queues| {
            queues.readers.iter().all(|reader| {
                reader.orders.is_empty() && reader.committed >= queues.end(&reader.topic)
            })
        };
        while !is_drained(&self.queues.lock()) {
            self.committed.notified().await;
        }
    }
}

pub struct LocalSource {
    log: Arc<Log>,
    reader: usize,
    bell: Arc<Notify>,
    events: VecDeque<Event>,
    failed: bool,
}

impl Source for LocalSource {
    fn next_event(&mut self) -> anyhow::Result<Option<Event>> {
        anyhow::ensure!(
            !self.failed,
            "the temporary folder that holds the state has failed, and there is no Kafka to rebuild it from"
        );
        Ok(self.events.pop_front())
    }

    fn find_end(&mut self, partition: i32) {
        let queues = self.log.queues.lock();
        let offset = queues.end(&queues.readers[self.reader].topic);
        self.events.push_back(Event::LogEnd { partition, offset });
        self.bell.notify_one();
    }

    fn next_order(&mut self, _: i32) -> Option<Order> {
        self.log.queues.lock().readers[self.reader]
            .orders
            .pop_front()
    }

    fn is_settled(&self) -> bool {
        self.events.is_empty()
    }

    fn read(&mut self, _: i32, mut take: impl FnMut(Record) -> bool) -> Option<i64> {
        let mut queues = self.log.queues.lock();
        while let Some(record) = queues.readers[self.reader].unread.pop_front() {
            queues.unread_bytes -= record.message.footprint();
            if !take(record) {
                break;
            }
        }
        if queues.unread_bytes < UNREAD_BYTES / 2 {
            self.log.has_room.notify_one();
        }
        None
    }

    async fn changed(&mut self) {
        self.bell.notified().await;
    }

    fn reload(&mut self, _: i32) {
        self.failed = true;
        self.bell.notify_one();
    }

    fn release(&mut self) {
        unreachable!("the in-process log revokes nothing");
    }

    fn leave(self) {}
}

pub struct LocalSink {
    log: Arc<Log>,
    reader: usize,
    destinations: Destinations,
}

impl LocalSink {
    fn remember(&self, record: Message) {
        let letters = &mut self.log.queues.lock().readers[self.reader].dead_letters;
        letters.extend(DeadLetter::decode(record).map(|letter| (letter, now_ms())));
        if letters.len() > LOCAL_DEAD_LETTERS {
            letters.pop_front();
        }
    }

    fn write(&self, commit: &PartitionCommit<'_>) -> std::io::Result<()> {
        let mut spill = self.log.spill.lock();
        for write in commit
            .copy_writes()
            .filter(|write| write.topic != TopicSlot::ORDERS)
        {
            if write.topic == TopicSlot::DEAD_LETTERS {
                self.remember(write.message.clone());
            }
            let mut message = write.message;
            message
                .headers
                .extend(write.id.map(|id| Header::new(ID_HEADER, Some(&id.text()))));
            let topic = &self.destinations[write.topic].name;
            let unread = self.log.queues.lock().append(topic, message);
            unread.map_or(Ok(()), |record| spill.record(topic, &record))?;
        }
        spill.flush()
    }
}

impl Sink for LocalSink {
    type Membership = ();

    fn membership(&mut self) -> Result<(), CommitError> {
        Ok(())
    }

    async fn commit(
        &mut self,
        (): (),
        partitions: &[PartitionCommit<'_>],
    ) -> Result<Vec<SyncPoint>, CommitError> {
        for commit in partitions {
            self.write(commit).map_err(|error| {
                CommitError::Fatal(anyhow::Error::new(error).context("cannot print"))
            })?;
            self.log.queues.lock().readers[self.reader].committed = commit.checkpoint.watermark;
        }
        self.log.committed.notify_one();
        Ok(Vec::new())
    }

    fn extend(&mut self, destinations: Destinations) {
        self.destinations = destinations;
    }

    fn lease(&self) -> Duration {
        Duration::from_secs(24 * 60 * 60)
    }
}
