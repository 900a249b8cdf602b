//! A pipeline's writer on Kafka: one transaction per round.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::{Offset, TopicPartitionList};
use wasmill_core::id::TopicId;
use wasmill_core::state::StateKey;

use super::client::{Membership, Outgoing, Trouble, Writer};
use super::cluster::{Cluster, REQUEST_WAIT};
use super::group::Group;
use crate::config::{Pipeline, SessionSource};
use crate::topics::{CommitError, Destinations, ID_HEADER, PartitionCommit, Sink, TopicSlot};

/// A transaction's own timeout ends its steps sooner, unless the user has raised it.
const STEP_WAIT: Duration = Duration::from_secs(30);
/// librdkafka reads on when a topic is deleted and made again, so its id is checked this often.
const TOPIC_CHECK_INTERVAL: Duration = Duration::from_millis(500);

pub struct KafkaSink {
    cluster: Arc<Cluster>,
    group: Group,
    input: String,
    destinations: Destinations,
    /// Whether outputs have an order to keep.
    ordered: bool,
    transactional_id: String,
    /// `None` after a failure, until a new one has fenced it.
    writer: Option<Writer>,
    checked_topic: Option<(TopicId, Instant)>,
}

impl KafkaSink {
    pub(super) fn new(
        cluster: Arc<Cluster>,
        pipeline: &Pipeline,
        destinations: Destinations,
        group: Group,
    ) -> anyhow::Result<Self> {
        let mut sink = Self {
            cluster,
            group,
            input: pipeline.input.clone(),
            destinations,
            ordered: pipeline.session != SessionSource::None,
            transactional_id: format!("{}.{:032x}", pipeline.group, fastrand::u128(..)),
            writer: None,
            checked_topic: None,
        };
        sink.writer = Some(sink.new_writer()?);
        Ok(sink)
    }

    fn new_writer(&self) -> anyhow::Result<Writer> {
        let topics = self.destinations.all();
        let config = self
            .cluster
            .settings
            .transactional_writer(topics, &self.transactional_id);
        let writer = Writer::new(&config, topics.iter().map(|topic| topic.name.as_str()))
            .context("cannot set up Kafka's producer; check [kafka] client")?;
        writer.init_transactions(2 * REQUEST_WAIT).map_err(|trouble| {
            anyhow!(
                "cannot start transactions as {}: {trouble}\n  help: allow Write on transactional ids that begin with the \
                 group's name, and check that the cluster has enough brokers for transaction.state.log.replication.factor",
                self.transactional_id
            )
        })?;
        Ok(writer)
    }

    fn check_input(&mut self, partitions: &[PartitionCommit<'_>]) -> Result<(), CommitError> {
        let differs = |id: TopicId| partitions.iter().any(|commit| commit.topic_id != id);
        if self
            .checked_topic
            .is_some_and(|(id, at)| !differs(id) && at.elapsed() < TOPIC_CHECK_INTERVAL)
        {
            return Ok(());
        }
        let asked = Instant::now();
        let topic = self
            .cluster
            .describe(&self.input)
            .map_err(CommitError::Aborted)?;
        self.checked_topic = Some((topic.id, asked));
        if differs(topic.id) {
            return Err(CommitError::Reload(anyhow!(
                "topic {} was deleted and made again",
                self.input
            )));
        }
        Ok(())
    }

    /// Does all of a transaction but its end.
    fn fill(
        &self,
        writer: &mut Writer,
        membership: Membership,
        partitions: &[PartitionCommit<'_>],
    ) -> Result<(), Trouble> {
        let mut offsets = TopicPartitionList::with_capacity(partitions.len());
        for commit in partitions {
            let mut element = offsets.add_partition(&self.input, commit.partition);
            element.set_offset(Offset::Offset(commit.checkpoint.watermark))?;
            element.set_metadata(&commit.checkpoint.metadata);
        }
        writer.begin(offsets, membership, REQUEST_WAIT)?;

        for commit in partitions {
            let beside_input =
                |topic: TopicSlot| commit.partition % self.destinations[topic].rules.partitions;
            for write in commit.writes.iter().flatten() {
                let id = write.id.map(|id| id.text());
                let record = Outgoing {
                    // Without a key to keep them together, outputs follow their input's partition.
                    partition: (self.ordered && write.message.key.is_none())
                        .then(|| beside_input(write.topic)),
                    last_header: id.as_ref().map(|id| (ID_HEADER, &id[..])),
                    ..Outgoing::from(&write.message)
                };
                writer.send(write.topic.0, record)?;
            }
            if let Some(done_set) = &commit.checkpoint.overflow {
                let key = StateKey::DoneSet.encode(commit.partition);
                let partition = Some(beside_input(TopicSlot::STATE));
                writer.send(
                    TopicSlot::STATE.0,
                    Outgoing {
                        partition,
                        key: Some(&key),
                        value: Some(done_set),
                        ..Outgoing::default()
                    },
                )?;
            }
        }
        writer.flush(STEP_WAIT)
    }
}

impl Sink for KafkaSink {
    type Membership = Membership;

    fn membership(&mut self) -> Result<Membership, CommitError> {
        self.group.membership().ok_or(CommitError::Fenced)
    }

    /// Blocks, which the commit loop's own thread allows.
    async fn commit(
        &mut self,
        membership: Membership,
        partitions: &[PartitionCommit<'_>],
    ) -> Result<(), CommitError> {
        self.check_input(partitions)?;
        let mut writer = self
            .writer
            .take()
            .map_or_else(|| self.new_writer(), Ok)
            .map_err(CommitError::Aborted)?;
        let disruptions = writer.observer().disruptions();

        let (result, ended) = match self.fill(&mut writer, membership, partitions) {
            Err(trouble) => (Err(refusal(trouble)), writer.abort(REQUEST_WAIT).is_ok()),
            Ok(()) => match writer.commit(STEP_WAIT) {
                Ok(()) => (Ok(()), true),
                Err(trouble) => (
                    Err(CommitError::Reload(anyhow!(
                        "a commit may or may not have landed: {trouble}"
                    ))),
                    false,
                ),
            },
        };
        // After a lost connection, a delayed copy of this transaction's end could end the next one.
        // A new producer of the same id rules that out, and settles a transaction left open.
        if ended && writer.observer().disruptions() == disruptions {
            self.writer = Some(writer);
        } else if !ended {
            drop(writer);
            self.writer = self
                .new_writer()
                .inspect_err(|error| tracing::debug!("{error:#}"))
                .ok();
        }
        result
    }

    fn lease(&self) -> Duration {
        self.cluster.settings.lease()
    }
}

fn refusal(trouble: Trouble) -> CommitError {
    use RDKafkaErrorCode::*;
    match trouble.code {
        IllegalGeneration | UnknownMemberId | StaleMemberEpoch | FencedMemberEpoch
        | RebalanceInProgress => CommitError::Fenced,
        MessageSizeTooLarge | InvalidRecord | InvalidTimestamp => CommitError::Aborted(anyhow!(
            "{trouble}; its settings changed since wasmill read them, so change them back or restart wasmill"
        )),
        _ => CommitError::Aborted(trouble.into()),
    }
}
