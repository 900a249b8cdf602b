//! A consumer with a thread that serves its callbacks, so that nothing else has to poll it.

use std::ops::Deref;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use rdkafka::bindings as ffi;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer as _, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::types::{RDKafka, RDKafkaRespErr};
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};

use super::redial::Bootstrap;
use super::{Observer, Owned, Trouble, bytes, text};

/// How soon an abandoned consumer is closed.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// A change that the group waits for us to make.
#[derive(Debug)]
pub struct Rebalance {
    pub assign: bool,
    pub partitions: Vec<i32>,
    pub lost: bool,
}

/// Returns false to have the change made at once.
type OnRebalance = Box<dyn Fn(Rebalance) -> bool + Send + Sync>;

pub struct Callbacks {
    observer: Observer,
    on_rebalance: OnRebalance,
}

impl ClientContext for Callbacks {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, text: &str) {
        self.observer.log(level, facility, text);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.observer.error(error, reason);
    }
}

impl ConsumerContext for Callbacks {
    fn rebalance(
        &self,
        consumer: &BaseConsumer<Self>,
        kind: RDKafkaRespErr,
        list: &mut TopicPartitionList,
    ) {
        let assign = kind == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
        let partitions = list
            .elements()
            .iter()
            .map(|element| element.partition())
            .collect();
        if !(self.on_rebalance)(Rebalance {
            assign,
            partitions,
            lost: consumer.assignment_lost(),
        }) {
            let made = if assign {
                consumer.incremental_assign(&TopicPartitionList::new())
            } else {
                consumer.incremental_unassign(list)
            };
            made.unwrap_or_else(|error| tracing::debug!("kafka: while closing: {error}"));
        }
    }
}

#[derive(Clone)]
pub struct Consumer(Arc<BaseConsumer<Callbacks>>);

/// A group's offset for one partition.
pub struct Committed {
    pub offset: i64,
    pub metadata: Vec<u8>,
}

pub struct Membership(pub(super) Owned<ffi::rd_kafka_consumer_group_metadata_t>);

impl Deref for Consumer {
    type Target = BaseConsumer<Callbacks>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl Consumer {
    pub fn new(config: &ClientConfig) -> anyhow::Result<Self> {
        Self::with_rebalances(config, |_| false)
    }

    pub fn with_rebalances(
        config: &ClientConfig,
        on_rebalance: impl Fn(Rebalance) -> bool + Send + Sync + 'static,
    ) -> anyhow::Result<Self> {
        let callbacks = Callbacks {
            observer: Observer::default(),
            on_rebalance: Box::new(on_rebalance),
        };
        let consumer: Arc<BaseConsumer<Callbacks>> =
            Arc::new(config.create_with_context(callbacks)?);
        let (served, bootstrap) = (consumer.clone(), Bootstrap::of(config)?);
        // The thread holds the last reference, since dropping a consumer can block without limit.
        thread::Builder::new().name("kafka-events".into()).spawn(move || {
            while Arc::strong_count(&served) > 1 {
                // Errors have reached the observer by now.
                if let Some(Ok(_)) = served.poll(POLL_INTERVAL) {
                    tracing::error!("kafka: a record bypassed its partition's queue, which will stall; restart wasmill");
                }
                bootstrap.restore_if_stranded(served.client());
            }
        })?;
        Ok(Self(consumer))
    }

    pub fn observer(&self) -> &Observer {
        &self.context().observer
    }

    pub(super) fn native(&self) -> *mut RDKafka {
        self.client().native_ptr()
    }

    /// A partition's own queue. Asking for it also makes librdkafka know the partition.
    pub(super) fn partition_queue(
        &self,
        topic: &str,
        partition: i32,
    ) -> Option<Owned<ffi::rd_kafka_queue_t>> {
        let name = std::ffi::CString::new(topic).ok()?;
        // SAFETY: the client is alive, and the caller of this function owns the handle.
        unsafe {
            Owned::new(
                ffi::rd_kafka_queue_get_partition(self.native(), name.as_ptr(), partition),
                ffi::rd_kafka_queue_destroy,
            )
        }
    }

    /// Takes partitions without ever fetching them.
    pub fn assign_paused(&self, list: &TopicPartitionList) -> Result<(), KafkaError> {
        // Pausing passes over a partition that librdkafka does not know yet.
        let _known: Vec<_> = list
            .elements()
            .iter()
            .map(|each| self.partition_queue(each.topic(), each.partition()))
            .collect();
        self.pause(list)?;
        self.incremental_assign(list)
    }

    /// `None` while this is no member. Brokers accept such a commit without fencing it.
    pub fn membership(&self) -> Option<Membership> {
        // SAFETY: the client is alive, and the caller of this function owns what it returns.
        let metadata = unsafe {
            Owned::new(
                ffi::rd_kafka_consumer_group_metadata(self.native()),
                ffi::rd_kafka_consumer_group_metadata_destroy,
            )
        }?;
        // SAFETY: `metadata` is alive, and its member id is a C string.
        let (generation, member) = unsafe {
            (
                ffi::rd_kafka_consumer_group_metadata_generation_id(metadata.get()),
                text(ffi::rd_kafka_consumer_group_metadata_member_id(
                    metadata.get(),
                )),
            )
        };
        (generation > 0 && !member.is_empty() && !self.assignment_lost())
            .then_some(Membership(metadata))
    }

    /// The group's offsets, in the order of `partitions`. Waits for open transactions to end.
    pub fn commits(
        &self,
        topic: &str,
        partitions: &[i32],
        wait: Duration,
    ) -> Result<Vec<Option<Committed>>, Trouble> {
        let list =
            self.committed_offsets(partition_list(topic, partitions, Offset::Invalid), wait)?;
        // SAFETY: the list owns `cnt` elements, and outlives their use. The safe way to read them
        // panics on metadata that is not UTF-8.
        let elements =
            unsafe { std::slice::from_raw_parts((*list.ptr()).elems, (*list.ptr()).cnt as usize) };
        let commits = elements
            .iter()
            .map(|element| match RDKafkaErrorCode::from(element.err) {
                RDKafkaErrorCode::NoError => Ok((element.offset >= 0).then(|| Committed {
                    offset: element.offset,
                    // SAFETY: the element owns that many bytes of metadata.
                    metadata: unsafe { bytes(element.metadata, element.metadata_size) }
                        .unwrap_or_default()
                        .to_vec(),
                })),
                code => Err(code.into()),
            });
        commits.collect()
    }

    /// Where each partition's log begins or ends, in the order of `partitions`.
    pub fn edges(
        &self,
        topic: &str,
        partitions: &[i32],
        edge: Offset,
        wait: Duration,
    ) -> Result<Vec<i64>, Trouble> {
        let list = self.offsets_for_times(partition_list(topic, partitions, edge), wait)?;
        let offsets =
            list.elements()
                .into_iter()
                .map(|element| match (element.error(), element.offset()) {
                    (Ok(()), Offset::Offset(offset)) => Ok(offset),
                    (Ok(()), _) => Err(RDKafkaErrorCode::OffsetNotAvailable.into()),
                    (Err(error), _) => Err(error.into()),
                });
        offsets.collect()
    }
}

pub fn partition_list(topic: &str, partitions: &[i32], offset: Offset) -> TopicPartitionList {
    let mut list = TopicPartitionList::with_capacity(partitions.len().max(1));
    for partition in partitions {
        list.add_partition_offset(topic, *partition, offset)
            .expect("offsets are never negative");
    }
    list
}
