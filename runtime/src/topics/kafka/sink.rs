//! A pipeline's writer on Kafka: one transaction per round.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use rdkafka::error::RDKafkaErrorCode;

use wasmill_core::id::TopicId;
use wasmill_core::pack::Pack;
use wasmill_core::state::StateKey;

use super::client::{Membership, Outgoing, TopicDescription, Trouble, Writer};
use super::cluster::{Cluster, REQUEST_WAIT};
use super::group::Group;
use super::resume::repartitioned;
use super::transaction::{STEP_WAIT, is_fenced, offset_list, start_writer, transactional_id};
use crate::clock::now_ms;
use crate::config::{Pipeline, SessionSource};
use crate::state::SyncPoint;
use crate::topics::{
    CommitError, Destination, Destinations, ID_HEADER, PartitionCommit, Sink, TopicSlot,
};

/// librdkafka reads on when a topic is deleted and made again, so the input is checked this often.
/// The end of the state topic is noted as often.
const CHECK_INTERVAL: Duration = Duration::from_millis(500);

/// A transaction costs the broker as much as some thousands of records do.
const LONGEST_ROUND: Duration = Duration::from_millis(200);

pub struct KafkaSink {
    cluster: Arc<Cluster>,
    group: Group,
    pipeline: Pipeline,
    destinations: Destinations,
    writer_id: u128,
    /// `None` after a failure, until a new one has fenced it.
    writer: Option<Writer>,
    checked_topic: Option<(TopicDescription, Instant)>,
    synced: Option<Instant>,
    state_topic_id: TopicId,
}

impl KafkaSink {
    pub(super) fn new(
        cluster: Arc<Cluster>,
        pipeline: &Pipeline,
        destinations: Destinations,
        group: Group,
    ) -> anyhow::Result<Self> {
        let state_topic_id = cluster.describe(&pipeline.state_topic())?.id;
        let mut sink = Self {
            cluster,
            group,
            pipeline: pipeline.clone(),
            destinations,
            writer_id: fastrand::u128(..),
            writer: None,
            checked_topic: None,
            synced: None,
            state_topic_id,
        };
        sink.writer = Some(sink.new_writer()?);
        Ok(sink)
    }

    fn new_writer(&self) -> anyhow::Result<Writer> {
        start_writer(
            &self.cluster,
            self.destinations.all(),
            &transactional_id(&self.pipeline, self.writer_id),
        )
    }

    fn check_input(&mut self, partitions: &[PartitionCommit<'_>]) -> Result<(), CommitError> {
        let differs = |id: TopicId| {
            partitions
                .iter()
                .any(|commit| commit.lineage.topic_id != id)
        };
        let topic = match self.checked_topic {
            Some((topic, at)) if !differs(topic.id) && at.elapsed() < CHECK_INTERVAL => topic,
            _ => {
                let asked = Instant::now();
                if partitions.iter().any(|commit| !commit.state.is_empty()) {
                    self.check_state_topic()?;
                }
                let topic = self
                    .cluster
                    .describe(&self.pipeline.input)
                    .map_err(CommitError::Aborted)?;
                self.checked_topic.insert((topic, asked)).0
            }
        };
        if differs(topic.id) {
            return Err(CommitError::Reload(anyhow!(
                "topic {} was deleted and made again",
                self.pipeline.input
            )));
        }
        let mut stateful = partitions
            .iter()
            .filter_map(|commit| commit.lineage.stateful_partitions);
        match stateful.find(|before| *before < topic.partitions) {
            Some(before) => Err(CommitError::Fatal(repartitioned(
                &self.pipeline,
                before,
                topic.partitions,
            ))),
            None => Ok(()),
        }
    }

    /// An anchor in a new state topic would pass off the state that was in the old one as present.
    fn check_state_topic(&self) -> Result<(), CommitError> {
        let name = self.pipeline.state_topic();
        if self
            .cluster
            .describe(&name)
            .map_err(CommitError::Aborted)?
            .id
            == self.state_topic_id
        {
            return Ok(());
        }
        Err(CommitError::Fatal(anyhow!(
            "topic {name} was deleted and made again, so the pipeline's state is missing\n  \
             help: start afresh with wasmill reset --clear-state"
        )))
    }

    /// Asked while the transaction is open, when no other process can write these partitions' state.
    fn sync_points(
        &mut self,
        partitions: &[PartitionCommit<'_>],
    ) -> anyhow::Result<Vec<SyncPoint>> {
        let is_due = self.synced.is_none_or(|at| at.elapsed() >= CHECK_INTERVAL)
            || partitions.iter().any(|commit| commit.is_draining);
        if !is_due || partitions.iter().all(|commit| commit.state.is_empty()) {
            return Ok(Vec::new());
        }
        self.synced = Some(Instant::now());
        let Destination { name, rules } = &self.destinations[TopicSlot::STATE];
        let (topic_id, at_ms) = (self.state_topic_id, now_ms());
        let ends = self
            .cluster
            .log_ends(name, &(0..rules.partitions).collect::<Vec<_>>())?;
        let point = |commit: &PartitionCommit<'_>| SyncPoint {
            topic_id,
            offset: ends[(commit.partition % rules.partitions) as usize],
            at_ms,
        };
        Ok(partitions.iter().map(point).collect())
    }

    /// Does all of a transaction but its end.
    fn fill(
        &self,
        writer: &mut Writer,
        membership: Membership,
        partitions: &[PartitionCommit<'_>],
    ) -> Result<(), Trouble> {
        let checkpoints = partitions
            .iter()
            .map(|commit| (commit.partition, &commit.checkpoint));
        let offsets = offset_list(&self.pipeline.input, self.writer_id, checkpoints)?;
        let ordered = self.pipeline.session != SessionSource::None;
        writer.begin(offsets, membership, REQUEST_WAIT)?;

        let now_ms = now_ms();
        for commit in partitions {
            let beside_input =
                |topic: TopicSlot| commit.partition % self.destinations[topic].rules.partitions;
            for (&(topic, id), message) in commit.writes.iter().flat_map(Pack::iter) {
                let id = id.map(|id| id.text());
                let record = Outgoing {
                    // With no key to keep a session together, they follow their input's partition.
                    partition: (!topic.is_output() || (ordered && message.key.is_none()))
                        .then(|| beside_input(topic)),
                    timestamp_ms: message.timestamp_ms.or(Some(now_ms)),
                    last_header: id.as_ref().map(|id| (ID_HEADER, &id[..])),
                    ..Outgoing::from(message)
                };
                writer.send(topic.0, record)?;
            }
            let done_set_key = StateKey::DoneSet.encode(commit.partition);
            let done_set = commit
                .checkpoint
                .overflow
                .iter()
                .map(|done_set| (&done_set_key, &done_set[..]));
            for (key, value) in commit
                .state
                .iter()
                .map(|(key, entry)| (key, &entry.value[..]))
                .chain(done_set)
            {
                let (partition, value) = (
                    Some(beside_input(TopicSlot::STATE)),
                    (!value.is_empty()).then_some(value),
                );
                writer.send(
                    TopicSlot::STATE.0,
                    Outgoing {
                        partition,
                        key: Some(key),
                        value,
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
    ) -> Result<Vec<SyncPoint>, CommitError> {
        self.check_input(partitions)?;
        let mut writer = self
            .writer
            .take()
            .map_or_else(|| self.new_writer(), Ok)
            .map_err(CommitError::Aborted)?;
        let disruptions = writer.observer().disruptions();

        let (result, ended) = match self.fill(&mut writer, membership, partitions) {
            Err(trouble) => (Err(refusal(trouble)), writer.abort(REQUEST_WAIT).is_ok()),
            // Without a new point, a restart only reads more.
            Ok(()) => match (
                self.sync_points(partitions).unwrap_or_default(),
                writer.commit(STEP_WAIT),
            ) {
                (points, Ok(())) => (Ok(points), true),
                (_, Err(trouble)) => (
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

    fn extend(&mut self, destinations: Destinations) {
        self.destinations = destinations;
        // A producer's batches are sized for its topics.
        self.writer = None;
    }

    fn longest_round(&self) -> Duration {
        LONGEST_ROUND.min(self.lease() / 4)
    }

    fn lease(&self) -> Duration {
        self.cluster.settings.lease()
    }
}

fn refusal(trouble: Trouble) -> CommitError {
    use RDKafkaErrorCode::*;
    match trouble.code {
        _ if is_fenced(&trouble) => CommitError::Fenced,
        MessageSizeTooLarge | InvalidRecord | InvalidTimestamp => CommitError::Aborted(anyhow!(
            "{trouble}; its settings changed since wasmill read them, so change them back or restart wasmill"
        )),
        _ => CommitError::Aborted(trouble.into()),
    }
}
