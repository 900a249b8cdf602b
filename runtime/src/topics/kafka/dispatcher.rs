//! Moves dead letters to the redrive topic, as orders. Each leaves the one as it enters the other.

use std::mem;

use anyhow::{Context, anyhow};
use rdkafka::error::RDKafkaErrorCode;
use wasmill_core::dead_letter::{Order, tombstone};
use wasmill_core::message::Message;

use super::Inspection;
use super::admin::Admin;
use super::client::{Outgoing, Trouble, Writer};
use super::transaction::{STEP_WAIT, start_writer};
use crate::limits::MIB;
use crate::topics::Destination;

/// Small enough for a transaction to end well within its timeout.
const TRANSACTION_BYTES: usize = 8 * MIB;

const DEAD_LETTERS: usize = 0;
const ORDERS: usize = 1;

pub struct Dispatcher {
    writer: Writer,
    homes: i32,
    /// Each with its topic and partition.
    unsent: Vec<(usize, i32, Message)>,
    unsent_bytes: usize,
}

impl Dispatcher {
    /// Fences any other of this pipeline. So what is read of the dead letters from now on cannot
    /// have been moved by another, and none is redriven twice.
    pub async fn start(inspection: &Inspection) -> anyhow::Result<Self> {
        let Inspection {
            cluster, pipeline, ..
        } = inspection;
        let (admin, mut topics) = (Admin::new(cluster)?, Vec::new());
        for name in [pipeline.dead_letter_topic(), pipeline.redrive_topic()] {
            let topic = admin.find(&name).await?;
            let topic = topic.with_context(|| {
                format!(
                    "topic {name} does not exist\n  help: run the pipeline first, which creates it"
                )
            })?;
            topics.push(Destination {
                name,
                rules: topic.rules(),
            });
        }
        Ok(Self {
            writer: start_writer(cluster, &topics, &pipeline.redrive_topic())?,
            homes: topics[ORDERS].rules.partitions,
            unsent: Vec::new(),
            unsent_bytes: 0,
        })
    }

    /// `found_in` is the dead letter's partition.
    pub fn push(&mut self, order: Order, found_in: i32) -> anyhow::Result<()> {
        let (id, home) = (order.letter.id, order.letter.partition % self.homes);
        let record = order.encode();
        self.unsent_bytes += record.footprint();
        self.unsent.extend([
            (ORDERS, home, record),
            (DEAD_LETTERS, found_in, tombstone(id)),
        ]);
        if self.unsent_bytes >= TRANSACTION_BYTES {
            self.commit()?;
        }
        Ok(())
    }

    pub fn commit(&mut self) -> anyhow::Result<()> {
        self.transact().map_err(|trouble| {
            drop(self.writer.abort(STEP_WAIT));
            let cause = match trouble.code {
                RDKafkaErrorCode::Fenced | RDKafkaErrorCode::Fatal => "another redrive or drop has begun".into(),
                _ => trouble.reason,
            };
            anyhow!("{cause}\n  help: run this again to move the dead letters that are left; none is lost or moved twice")
        })
    }

    fn transact(&mut self) -> Result<(), Trouble> {
        if self.unsent.is_empty() {
            return Ok(());
        }
        self.unsent_bytes = 0;
        let unsent = mem::take(&mut self.unsent);
        let records = unsent.iter().map(|(topic, partition, message)| {
            let partition = Some(*partition);
            (
                *topic,
                Outgoing {
                    partition,
                    ..message.into()
                },
            )
        });
        self.writer.transact(records, STEP_WAIT)
    }
}
