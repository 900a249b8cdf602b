//! Writes records to one topic outside any pipeline: in order, and with acknowledgement.

use std::thread;
use std::time::Duration;

use anyhow::Context;
use rdkafka::error::RDKafkaErrorCode;
use wasmill_core::message::Message;

use super::Cluster;
use super::client::{Outgoing, Writer};
use super::settings::set_default;
use crate::topics::Destination;

pub struct Publisher {
    writer: Writer,
    sent: u64,
}

impl Publisher {
    pub fn new(cluster: &Cluster, topic: &Destination) -> anyhow::Result<Self> {
        let mut config = cluster.settings.writer(std::slice::from_ref(topic));
        set_default(&mut config, "message.timeout.ms", "30000");
        // Room for the largest line, and a bound on memory when the broker is the slower one.
        config.set(
            "queue.buffering.max.kbytes",
            (2 * crate::limits::LINE_BYTES / 1024).to_string(),
        );
        Ok(Self {
            writer: Writer::new(&config, [topic.name.as_str()])?,
            sent: 0,
        })
    }

    /// Waits while too many records are unacknowledged. Fails once any has been refused.
    pub fn send(&mut self, message: &Message) -> anyhow::Result<()> {
        loop {
            match self
                .writer
                .failure()
                .map_or_else(|| self.writer.send(0, Outgoing::from(message)), Err)
            {
                Err(trouble) if trouble.code == RDKafkaErrorCode::QueueFull => {
                    thread::sleep(Duration::from_millis(1))
                }
                sent => return Ok(sent.map(|()| self.sent += 1)?),
            }
        }
    }

    /// How many records were sent, once Kafka has acknowledged them all.
    pub fn finish(self) -> anyhow::Result<u64> {
        // Each record's own timeout ends the wait.
        let flushed = self.writer.flush(Duration::from_millis(i32::MAX as u64));
        flushed.with_context(|| {
            format!(
                "Kafka did not acknowledge all of the {} records sent",
                self.sent
            )
        })?;
        Ok(self.sent)
    }
}
