//! Writes test input, and fails unless the broker acknowledged all of it.

use std::borrow::Borrow;
use std::time::Duration;

use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseRecord, Producer as _, ThreadedProducer};
use wasmill_chaos::FirstError;

use super::{DEADLINE, Kafka, Record, headers, unique_name, wait_for, wait_until};

pub struct Producer(ThreadedProducer<FirstError>);

impl Producer {
    pub fn new(kafka: &Kafka, properties: &[(&str, &str)]) -> Self {
        let mut config = kafka.client_config(properties);
        config
            .set("enable.idempotence", "true")
            .set("partitioner", "murmur2_random")
            .set("message.max.bytes", "8000000")
            .set("queue.buffering.max.kbytes", "262144");
        Self(config.create_with_context(FirstError::default()).unwrap())
    }

    pub fn transactional(kafka: &Kafka) -> Self {
        let producer = Self::new(kafka, &[("transactional.id", &unique_name())]);
        producer.0.init_transactions(DEADLINE).unwrap();
        producer
    }

    pub fn send(&self, topic: &str, records: impl IntoIterator<Item = impl Borrow<Record>>) {
        for record in records {
            wait_for("room in the producer", || {
                self.enqueue(topic, record.borrow())
            });
        }
        wait_until("acknowledgements", || self.0.flush(Duration::ZERO).is_ok());
        assert_eq!(self.0.context().0.get(), None, "writing to {topic}");
    }

    pub fn commit(&self, topic: &str, records: &[Record]) {
        self.leave_open(topic, records);
        self.0.commit_transaction(DEADLINE).unwrap();
    }

    /// The records reach the log before their transaction is aborted.
    pub fn abort(&self, topic: &str, records: &[Record]) {
        self.leave_open(topic, records);
        self.abort_open();
    }

    pub fn leave_open(&self, topic: &str, records: &[Record]) {
        self.0.begin_transaction().unwrap();
        self.send(topic, records);
    }

    pub fn abort_open(&self) {
        self.0.abort_transaction(DEADLINE).unwrap();
    }

    /// Fails only while the queue is full.
    fn enqueue(&self, topic: &str, record: &Record) -> Result<(), KafkaError> {
        let mut native = BaseRecord::<[u8], [u8]>::to(topic);
        native.partition = record.partition;
        native.key = record.key.as_deref();
        native.payload = record.value.as_deref();
        native.timestamp = record.timestamp_ms;
        native.headers = Some(headers::to_native(&record.headers));
        self.0.send(native).map_err(|(error, _)| match error {
            KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull) => error,
            _ => panic!("writing to {topic}: {error}"),
        })
    }
}
