//! What all who write transactions for a pipeline's group have in common.

use std::time::Duration;

use anyhow::{Context, anyhow};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::{Offset, TopicPartitionList};
use wasmill_core::checkpoint::Checkpoint;

use super::client::{Trouble, Writer};
use super::cluster::{Cluster, REQUEST_WAIT};
use crate::config::Pipeline;
use crate::topics::Destination;

/// A transaction's own timeout ends its steps sooner, unless the user has raised it.
pub const STEP_WAIT: Duration = Duration::from_secs(30);

/// Each writer draws its own number, since it is the group that fences a stale owner.
pub fn transactional_id(pipeline: &Pipeline, writer: u128) -> String {
    format!("{}.{writer:032x}", pipeline.group)
}

pub fn start_writer(
    cluster: &Cluster,
    topics: &[Destination],
    transactional_id: &str,
) -> anyhow::Result<Writer> {
    let config = cluster
        .settings
        .transactional_writer(topics, transactional_id);
    let writer = Writer::new(&config, topics.iter().map(|topic| topic.name.as_str()))
        .context("cannot set up Kafka's producer; check [kafka] client")?;
    writer.init_transactions(2 * REQUEST_WAIT).map_err(|trouble| {
        anyhow!(
            "cannot start transactions as {transactional_id}: {trouble}\n  help: allow Write on transactional ids that begin with the \
             group's name, and check that the cluster has enough brokers for transaction.state.log.replication.factor"
        )
    })?;
    Ok(writer)
}

/// Goes as far as it can without writing anything.
pub fn try_transaction(cluster: &Cluster, pipeline: &Pipeline) -> anyhow::Result<()> {
    start_writer(cluster, &[], &format!("{}.doctor", pipeline.group)).map(drop)
}

pub fn offset_list<'a>(
    input: &str,
    writer: u128,
    checkpoints: impl Iterator<Item = (i32, &'a Checkpoint)>,
) -> Result<TopicPartitionList, Trouble> {
    let mut offsets = TopicPartitionList::new();
    for (partition, checkpoint) in checkpoints {
        let mut element = offsets.add_partition(input, partition);
        element.set_offset(Offset::Offset(checkpoint.watermark))?;
        element.set_metadata(checkpoint.signed(writer));
    }
    Ok(offsets)
}

/// Whether the group has moved on since the membership that was sent.
pub fn is_fenced(trouble: &Trouble) -> bool {
    use RDKafkaErrorCode::*;
    matches!(
        trouble.code,
        IllegalGeneration
            | UnknownMemberId
            | StaleMemberEpoch
            | FencedMemberEpoch
            | RebalanceInProgress
    )
}
