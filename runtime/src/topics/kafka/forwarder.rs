//! Writes records for many senders at once, in the order given, and tells each when Kafka has its own.

use parking_lot::Mutex;
use rdkafka::ClientConfig;
use rdkafka::error::RDKafkaErrorCode;
use tokio::sync::OwnedSemaphorePermit;
use wasmill_core::message::Message;

use super::Cluster;
use super::client::{Acknowledgement, Outgoing, Receipt, Writer};
use crate::topics::Destination;

pub struct Forwarder {
    config: ClientConfig,
    topics: Vec<String>,
    writer: Mutex<Writer>,
}

impl Forwarder {
    pub fn new(cluster: &Cluster, topics: &[Destination]) -> anyhow::Result<Self> {
        let config = cluster.settings.reporting_writer(topics);
        let topics: Vec<_> = topics.iter().map(|topic| topic.name.clone()).collect();
        Ok(Self {
            writer: Writer::new(&config, topics.iter().map(String::as_str))?.into(),
            config,
            topics,
        })
    }

    /// `topic` is a position among those given to [`Self::new`].
    pub fn send(
        &self,
        topic: usize,
        messages: &[Message],
        room: OwnedSemaphorePermit,
    ) -> Acknowledgement {
        let (receipt, acknowledgement) = Receipt::new(room);
        let mut writer = self.writer.lock();
        let sent = messages.iter().try_for_each(|message| {
            let receipt = Some(&receipt);
            writer.send(
                topic,
                Outgoing {
                    receipt,
                    ..message.into()
                },
            )
        });
        if let Err(trouble) = sent {
            // Such a producer has lost track of its sequence, and would refuse all from now on.
            if trouble.code == RDKafkaErrorCode::Fatal
                && let Ok(fresh) = Writer::new(&self.config, self.topics.iter().map(String::as_str))
            {
                *writer = fresh;
            }
            receipt.refuse(trouble);
        }
        acknowledgement
    }
}
