//! One test's own topics and consumer group.

use std::borrow::Borrow;

use rdkafka::Offset;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};

use super::kafka::{REQUEST_LIMIT, partition_list};
use super::{Config, Invocation, Kafka, Mill, Producer, Record, wait_for};

pub struct Job {
    pub kafka: Kafka,
    /// Also the start of every topic's name.
    pub group: String,
    pub input: String,
    pub output: String,
    /// Reads the group's offsets, and never joins it.
    offsets: BaseConsumer,
}

pub struct Commit {
    pub offset: i64,
    pub metadata: String,
}

pub fn unique_name() -> String {
    format!("test-{:012x}", fastrand::u64(..1 << 48))
}

impl Job {
    /// On the shared broker, with an input and an output of this many partitions.
    pub fn new(partitions: i32) -> Self {
        Self::on(Kafka::shared(), partitions)
    }

    pub fn on(kafka: Kafka, partitions: i32) -> Self {
        let job = Self::without_topics(kafka);
        job.kafka.create_topic(&job.input, partitions, &[]);
        job.kafka.create_topic(&job.output, partitions, &[]);
        job
    }

    pub fn without_topics(kafka: Kafka) -> Self {
        let group = unique_name();
        // Otherwise a query waits for a moment at which no transaction holds offsets.
        let uncommitted = ("isolation.level", "read_uncommitted");
        let config = kafka.client_config(&[("group.id", &group), uncommitted]);
        Self {
            offsets: config.create().unwrap(),
            input: format!("{group}.in"),
            output: format!("{group}.out"),
            group,
            kafka,
        }
    }

    /// The topic that a config calls `{job}.SUFFIX`.
    pub fn topic(&self, suffix: &str) -> String {
        format!("{}.{suffix}", self.group)
    }

    pub fn command(&self, subcommand: &str, config: &Config) -> Invocation {
        let text = config.text(&self.group, &self.kafka.bootstrap);
        Invocation::with_config(subcommand, &text)
    }

    pub fn start(&self, config: &Config) -> Mill {
        self.command("run", config).start()
    }

    /// Runs until all input is finished and committed.
    #[track_caller]
    pub fn drain(&self, config: &Config) -> Mill {
        self.command("run", config).args(["--drain"]).exits_with(0)
    }

    pub fn send(&self, records: impl IntoIterator<Item = impl Borrow<Record>>) {
        Producer::new(&self.kafka, &[]).send(&self.input, records);
    }

    pub fn outputs(&self) -> Vec<Record> {
        self.kafka.read(&self.output)
    }

    pub fn dead_letters(&self) -> Vec<Record> {
        self.kafka.read(&self.topic("dlq"))
    }

    pub fn commit(&self, partition: i32) -> Option<Commit> {
        let list = wait_for("the group's offsets", || {
            let list = partition_list(&self.input, [partition], Offset::Invalid);
            self.offsets.committed_offsets(list, REQUEST_LIMIT)
        });
        let element = list.find_partition(&self.input, partition)?;
        match element.offset() {
            Offset::Offset(offset) => Some(Commit {
                offset,
                metadata: element.metadata().into(),
            }),
            _ => None,
        }
    }

    pub fn committed(&self, partition: i32) -> Option<i64> {
        Some(self.commit(partition)?.offset)
    }

    /// The offsets of the input that lie at or beyond the watermarks.
    pub fn lag(&self) -> i64 {
        let lag = |partition| {
            self.kafka.end_offset(&self.input, partition) - self.committed(partition).unwrap_or(0)
        };
        let partitions = self.kafka.partitions(&self.input);
        partitions.into_iter().map(lag).sum()
    }

    #[track_caller]
    pub fn wait_until_caught_up(&self, mill: &Mill) {
        mill.wait_until("the lag to reach 0", || self.lag() == 0);
    }

    /// Moves the stopped group on partition 0, as another tool would.
    pub fn commit_from_outside(&self, offset: i64, metadata: &str) {
        let list = partition_list(&self.input, [0], Offset::Offset(offset));
        list.elements()[0].set_metadata(metadata);
        wait_for("the group to be empty", || {
            self.offsets.commit(&list, CommitMode::Sync)
        });
    }
}
