//! An outbox's side in Kafka. Each transaction also notes which rows it holds, so that a relay
//! which died before it could mark them does not cause a repeat.

use anyhow::Context;
use wasmill_core::message::Message;
use wasmill_core::outbox::Batch;

use super::client::{Outgoing, Trouble, Writer};
use super::transaction::{STEP_WAIT, start_writer};
use super::{Cluster, Span};
use crate::topics::Destination;

/// Compaction keeps the latest note under it.
const NOTE_KEY: &[u8] = b"batch";

pub struct OutboxWriter {
    writer: Writer,
    own_topic: usize,
}

impl OutboxWriter {
    /// Fences any earlier relay, and returns the last batch that one committed.
    /// `topics` ends with the outbox's own.
    pub fn take_over(
        cluster: &Cluster,
        topics: &[Destination],
    ) -> anyhow::Result<(Self, Option<Batch>)> {
        let own_topic = topics.len() - 1;
        let name = &topics[own_topic].name;
        let writer = start_writer(cluster, topics, name)?;
        Ok((Self { writer, own_topic }, last_batch(cluster, name)?))
    }

    /// After an error the batch may or may not be committed, and only [`Self::take_over`] can tell.
    pub fn publish(&self, batch: &Batch, records: &[(usize, Message)]) -> Result<(), Trouble> {
        let note = Outgoing {
            partition: Some(0),
            key: Some(NOTE_KEY),
            value: Some(&batch.encode()),
            ..Outgoing::default()
        };
        let records = records
            .iter()
            .map(|(topic, message)| (*topic, message.into()));
        self.writer
            .transact(records.chain([(self.own_topic, note)]), STEP_WAIT)
    }

    /// Whether a connection has been lost, after which a delayed commit could end a later transaction.
    pub fn is_disrupted(&self) -> bool {
        self.writer.observer().disruptions() > 0
    }
}

fn last_batch(cluster: &Cluster, topic: &str) -> anyhow::Result<Option<Batch>> {
    let whole = Span::all(cluster, topic, topic)?.swap_remove(0);
    let (mut end, mut length) = (whole.offsets.end, 16);
    // Backwards, since only aborted notes can follow it.
    while end > whole.offsets.start {
        let (offsets, mut last) = (whole.offsets.start.max(end - length)..end, None);
        (end, length) = (offsets.start, length * 4);
        Span {
            offsets,
            ..whole.clone()
        }
        .read(|record| {
            last = record.message.value;
            Ok(())
        })?;
        if let Some(note) = last {
            return Batch::decode(&note).map(Some).with_context(|| {
                format!("topic {topic} holds a record that this wasmill cannot read\n  help: upgrade wasmill, or give the outbox another name")
            });
        }
    }
    Ok(None)
}
