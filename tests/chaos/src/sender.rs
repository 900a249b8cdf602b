//! Writes records with librdkafka.

use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Result, bail};
use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext};

use crate::wait_until;

pub struct Sender(ThreadedProducer<FirstError>);

/// Keeps the first delivery that failed.
#[derive(Default)]
pub struct FirstError(pub OnceLock<KafkaError>);

impl Sender {
    /// One that loses, repeats and reorders nothing.
    pub fn careful(mut config: ClientConfig) -> Result<Self> {
        Self::new(
            config
                .set("enable.idempotence", "true")
                .set("message.timeout.ms", "0"),
        )
    }

    pub fn ordinary(mut config: ClientConfig) -> Result<Self> {
        Self::new(config.set("acks", "1"))
    }

    fn new(config: &mut ClientConfig) -> Result<Self> {
        config.set("queue.buffering.max.messages", "0");
        Ok(Self(config.create_with_context(FirstError::default())?))
    }

    pub fn order(&self, topic: &str, session: usize, seq: usize) -> Result<()> {
        let value = format!(r#"{{"session":{session},"seq":{seq}}}"#);
        self.send(
            BaseRecord::to(topic)
                .key(&*session.to_string())
                .payload(&*value),
        )
    }

    pub fn send(&self, record: BaseRecord<'_, str, str>) -> Result<()> {
        Ok(self.0.send(record).map_err(|(error, _)| error)?)
    }

    pub fn flush(&self) -> Result<()> {
        wait_until("acknowledgements", || {
            Ok(self.0.flush(Duration::ZERO).is_ok())
        })?;
        match self.0.context().0.get() {
            Some(error) => bail!("Kafka refused a record: {error}"),
            None => Ok(()),
        }
    }
}

impl ClientContext for FirstError {}

impl ProducerContext for FirstError {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.0.get_or_init(|| error.clone());
        }
    }
}
