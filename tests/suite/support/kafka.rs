//! The tests' own view of a cluster: its topics, and what they hold.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, ConfigEntry, ConfigSource, NewPartitions, NewTopic,
    ResourceSpecifier, TopicReplication,
};
use rdkafka::client::{Client, DefaultClientContext};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientConfig, ClientContext, Message, Offset, TopicPartitionList};
use wasmill_cluster::{Cluster, Options, TEST_BROKERS_VARIABLE};

use super::{DEADLINE, Record, headers, wait_for, wait_until};

/// For one request. Queries repeat, since they fail while a leader moves.
pub(super) const REQUEST_LIMIT: Duration = Duration::from_secs(5);

pub struct Kafka {
    pub bootstrap: String,
    /// Sees offsets up to the first open transaction.
    admin: AdminClient<DefaultClientContext>,
    /// Sees offsets up to the end of the log.
    uncommitted: BaseConsumer,
}

/// A broker that a test may break without disturbing the others.
pub fn private_cluster() -> Cluster {
    Cluster::start(Options::for_tests()).unwrap()
}

impl Kafka {
    /// The broker that `cargo xtask test` started.
    pub fn shared() -> Self {
        let bootstrap = std::env::var(TEST_BROKERS_VARIABLE).unwrap_or_else(|_| {
            panic!("{TEST_BROKERS_VARIABLE} is not set: run `cargo xtask test`")
        });
        Self::at(bootstrap)
    }

    pub fn at(bootstrap: String) -> Self {
        let uncommitted = [("isolation.level", "read_uncommitted")];
        Self {
            admin: client_config(&bootstrap, &[]).create().unwrap(),
            uncommitted: client_config(&bootstrap, &uncommitted).create().unwrap(),
            bootstrap,
        }
    }

    pub(super) fn client_config(&self, properties: &[(&str, &str)]) -> ClientConfig {
        client_config(&self.bootstrap, properties)
    }

    /// With a replica on every broker.
    pub fn create_topic(&self, topic: &str, partitions: i32, properties: &[(&str, &str)]) {
        let brokers = self.bootstrap.split(',').count() as i32;
        let mut new = NewTopic::new(topic, partitions, TopicReplication::Fixed(brokers));
        new.config = properties.into();
        // A broker that has just started may not yet be allowed to hold a replica.
        wait_for("a new topic", || {
            block_on(self.admin.create_topics([&new], &AdminOptions::new()))
                .unwrap()
                .remove(0)
        });
        self.wait_for_partitions(topic, partitions);
    }

    pub fn delete_topic(&self, topic: &str) {
        let results = block_on(self.admin.delete_topics(&[topic], &AdminOptions::new()));
        results.unwrap().remove(0).unwrap();
        wait_until("the topic to go", || self.partitions(topic).is_empty());
    }

    /// Removes a stopped group's offsets, as their expiry does.
    pub fn delete_group(&self, group: &str) {
        wait_for("the group to be empty", || {
            block_on(self.admin.delete_groups(&[group], &AdminOptions::new()))
                .unwrap()
                .remove(0)
        });
    }

    pub fn grow_topic(&self, topic: &str, partitions: i32) {
        let new = NewPartitions::new(topic, partitions as usize);
        let results = block_on(self.admin.create_partitions([&new], &AdminOptions::new()));
        results.unwrap().remove(0).unwrap();
        self.wait_for_partitions(topic, partitions);
    }

    /// Moves the start of partition 0, as retention does.
    pub fn delete_records_before(&self, topic: &str, offset: i64) {
        let list = partition_list(topic, [0], Offset::Offset(offset));
        let result = block_on(self.admin.delete_records(&list, &AdminOptions::new()));
        result.unwrap().elements()[0].error().unwrap();
    }

    pub fn topic_property(&self, topic: &str, name: &str) -> String {
        let mut entries = self.topic_properties(topic).into_iter();
        let entry = entries.find(|entry| entry.name == name);
        entry.and_then(|entry| entry.value).expect(name)
    }

    pub fn set_topic_property(&self, topic: &str, name: &str, value: &str) {
        // The request replaces all of the topic's own properties, so the others are sent again.
        let current = self.topic_properties(topic);
        let mut change = AlterConfig::new(ResourceSpecifier::Topic(topic));
        for entry in &current {
            if let (ConfigSource::DynamicTopic, Some(value)) = (&entry.source, &entry.value) {
                change = change.set(&entry.name, value);
            }
        }
        let change = change.set(name, value);
        let results = block_on(self.admin.alter_configs([&change], &AdminOptions::new()));
        results.unwrap().remove(0).unwrap();
        wait_until("the new value", || {
            self.topic_property(topic, name) == value
        });
    }

    /// Empty if there is no such topic.
    pub fn partitions(&self, topic: &str) -> Vec<i32> {
        self.replica_counts(topic).into_keys().collect()
    }

    /// By partition.
    pub fn replica_counts(&self, topic: &str) -> BTreeMap<i32, usize> {
        let metadata = wait_for("metadata", || {
            self.uncommitted.fetch_metadata(Some(topic), REQUEST_LIMIT)
        });
        let partitions = metadata.topics()[0].partitions().iter();
        partitions
            .map(|partition| (partition.id(), partition.replicas().len()))
            .collect()
    }

    /// The state of a group on the classic protocol, such as `Stable`.
    pub fn group_state(&self, group: &str) -> Option<String> {
        let list = wait_for("the group", || {
            self.uncommitted
                .fetch_group_list(Some(group), REQUEST_LIMIT)
        });
        Some(list.groups().first()?.state().into())
    }

    /// The offsets that a topic has used so far, those of open and aborted transactions too.
    pub fn used_offsets(&self, topic: &str) -> i64 {
        let end = |partition| last_offset(self.uncommitted.client(), topic, partition);
        self.partitions(topic).into_iter().map(end).sum()
    }

    /// The end of the log, once every transaction that is open now has ended. A commit returns
    /// before its markers are written, so without the wait a reader could miss the last one.
    pub fn end_offset(&self, topic: &str, partition: i32) -> i64 {
        let end = last_offset(self.uncommitted.client(), topic, partition);
        wait_for("open transactions to end", || {
            let stable = last_offset(self.admin.inner(), topic, partition);
            if stable >= end {
                Ok(stable)
            } else {
                Err(stable)
            }
        })
    }

    /// All that a `read_committed` reader sees now, partition by partition.
    pub fn read(&self, topic: &str) -> Vec<Record> {
        let partitions = self.partitions(topic);
        assert!(!partitions.is_empty(), "there is no topic {topic}");
        let mut unread: BTreeSet<_> = partitions
            .into_iter()
            .filter(|&partition| self.end_offset(topic, partition) > 0)
            .collect();
        let properties = [
            ("group.id", "reader"),
            ("isolation.level", "read_committed"),
            ("enable.partition.eof", "true"),
            ("fetch.wait.max.ms", "10"),
            ("fetch.queue.backoff.ms", "10"),
        ];
        let consumer: BaseConsumer = self.client_config(&properties).create().unwrap();
        let list = partition_list(topic, unread.iter().copied(), Offset::Beginning);
        consumer.assign(&list).unwrap();

        let start = Instant::now();
        let mut records = Vec::new();
        while !unread.is_empty() {
            assert!(start.elapsed() < DEADLINE, "gave up on reading {topic}");
            match consumer.poll(REQUEST_LIMIT) {
                Some(Ok(message)) => records.push(to_record(&message)),
                Some(Err(KafkaError::PartitionEOF(partition))) => _ = unread.remove(&partition),
                // Some tests read from a cluster that has lost a broker.
                Some(Err(KafkaError::MessageConsumption(
                    RDKafkaErrorCode::BrokerTransportFailure,
                )))
                | None => {}
                Some(Err(error)) => panic!("reading {topic}: {error}"),
            }
        }
        records.sort_by_key(|record| record.partition);
        records
    }

    fn topic_properties(&self, topic: &str) -> Vec<ConfigEntry> {
        let topic = ResourceSpecifier::Topic(topic);
        let results = block_on(self.admin.describe_configs([&topic], &AdminOptions::new()));
        results.unwrap().remove(0).unwrap().entries
    }

    fn wait_for_partitions(&self, topic: &str, count: i32) {
        wait_until("the partitions", || {
            self.partitions(topic).len() == count as usize
        });
    }
}

pub(super) fn partition_list(
    topic: &str,
    partitions: impl IntoIterator<Item = i32>,
    offset: Offset,
) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for partition in partitions {
        list.add_partition_offset(topic, partition, offset).unwrap();
    }
    list
}

fn client_config(bootstrap: &str, properties: &[(&str, &str)]) -> ClientConfig {
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", bootstrap)
        // The brokers allow it, so that a test notices if wasmill creates a topic by accident.
        .set("allow.auto.create.topics", "false")
        .set("enable.auto.commit", "false")
        .set("reconnect.backoff.max.ms", "500");
    for (name, value) in properties {
        config.set(*name, *value);
    }
    config
}

fn last_offset(client: &Client<impl ClientContext>, topic: &str, partition: i32) -> i64 {
    let (_, last) = wait_for("the end of the log", || {
        // The client would go on asking a dead leader until it next refreshed its metadata.
        client
            .fetch_watermarks(topic, partition, REQUEST_LIMIT)
            .inspect_err(|_| drop(client.fetch_metadata(Some(topic), REQUEST_LIMIT)))
    });
    last
}

fn to_record(message: &BorrowedMessage<'_>) -> Record {
    Record {
        topic: message.topic().into(),
        partition: Some(message.partition()),
        offset: message.offset(),
        key: message.key().map(Into::into),
        value: message.payload().map(Into::into),
        headers: message.headers().map_or(Vec::new(), headers::from_native),
        timestamp_ms: message.timestamp().to_millis(),
    }
}

/// The admin client's own thread completes its futures, so polling them needs no executor.
fn block_on<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    wait_for("an admin request", || {
        match future
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()))
        {
            Poll::Ready(value) => Ok(value),
            Poll::Pending => Err("no answer"),
        }
    })
}
