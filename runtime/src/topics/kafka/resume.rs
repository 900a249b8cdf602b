//! Works out where newly assigned partitions resume. It blocks, so it runs on threads of its own.

use std::sync::Arc;

use anyhow::{Context, anyhow};
use wasmill_core::checkpoint::{DoneSet, Lineage, Overflow, Stored};
use wasmill_core::id::TopicId;
use wasmill_core::progress::Progress;

use super::client::{Committed, Consumer, TopicDescription};
use super::cluster::{Cluster, REQUEST_WAIT};
use super::{Scan, Scanned};
use crate::config::{Pipeline, Start};
use crate::topics::Resume;

/// Marks an error that asking again will not cure.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unrecoverable(String);

#[derive(Clone)]
pub struct Resumer {
    pub cluster: Arc<Cluster>,
    /// A client that can read the group's offsets.
    pub offsets: Consumer,
    pub pipeline: Arc<Pipeline>,
    /// The input's id when this process started.
    pub first_topic_id: TopicId,
}

impl Resumer {
    pub fn resume(&self, partitions: &[i32]) -> anyhow::Result<Vec<Resume>> {
        let input = &self.pipeline.input;
        let topic = self.cluster.describe(input)?;
        let commits = self.commits(partitions)?;
        let starts = self.cluster.log_starts(input, partitions)?;
        let ends = self.cluster.log_ends(input, partitions)?;

        let mut newcomer = None;
        let mut resumes = Vec::new();
        for (at, (&partition, commit)) in partitions.iter().zip(commits).enumerate() {
            let mut lineage = Lineage {
                topic_id: topic.id,
                first_partitions: 0,
                stateful_partitions: None,
            };
            let progress = match commit {
                Some(commit) => match self.parse(partition, &commit)? {
                    Some(stored) if stored.lineage.topic_id == topic.id => {
                        lineage = stored.lineage;
                        self.restore(partition, stored.done_set)?
                    }
                    // The commit is for an earlier topic of the same name.
                    Some(_) => Progress::starting_at(starts[at]),
                    None => Progress::starting_at(commit.offset),
                },
                None => {
                    lineage.first_partitions = match newcomer {
                        Some(known) => known,
                        None => *newcomer.insert(self.first_partitions(topic)?),
                    };
                    let at_end = self.pipeline.start == Start::Latest
                        && partition < lineage.first_partitions;
                    Progress::starting_at(if at_end { ends[at] } else { starts[at] })
                }
            };
            if progress.position() > ends[at] {
                let cause = format!(
                    "its offset {} is beyond the end of the log, {}",
                    progress.position(),
                    ends[at]
                );
                return Err(self.unrecoverable(partition, &cause));
            }
            resumes.push(Resume {
                partition,
                partitions: topic.partitions,
                lineage,
                progress,
            });
        }
        Ok(resumes)
    }

    /// The input's id, and where the partition's log starts.
    pub fn locate(&self, partition: i32) -> anyhow::Result<(TopicId, i64)> {
        let start = self
            .cluster
            .log_starts(&self.pipeline.input, &[partition])?[0];
        Ok((self.cluster.describe(&self.pipeline.input)?.id, start))
    }

    fn commits(&self, partitions: &[i32]) -> anyhow::Result<Vec<Option<Committed>>> {
        let commits = self
            .offsets
            .commits(&self.pipeline.input, partitions, 3 * REQUEST_WAIT);
        commits.with_context(|| format!("cannot read the offsets of group {}", self.pipeline.group))
    }

    fn parse(&self, partition: i32, commit: &Committed) -> anyhow::Result<Option<Stored>> {
        Stored::parse(commit.offset, &commit.metadata).map_err(|why| {
            self.unrecoverable(
                partition,
                &format!("its commit metadata is unreadable: {why}"),
            )
        })
    }

    /// How many partitions `start` applies to: those that were there when the group began.
    fn first_partitions(&self, topic: TopicDescription) -> anyhow::Result<i32> {
        if self.pipeline.start == Start::Earliest || topic.id != self.first_topic_id {
            return Ok(0);
        }
        let commits = self.commits(&(0..topic.partitions).collect::<Vec<_>>())?;
        let remembered = commits.iter().flatten().map(|commit| {
            match Stored::parse(commit.offset, &commit.metadata) {
                Ok(Some(stored)) if stored.lineage.topic_id == topic.id => {
                    stored.lineage.first_partitions
                }
                _ => 0,
            }
        });
        Ok(remembered.min().unwrap_or(topic.partitions))
    }

    fn restore(&self, partition: i32, done_set: DoneSet) -> anyhow::Result<Progress> {
        let overflow = match done_set {
            DoneSet::Inline(progress) => return Ok(progress),
            DoneSet::Overflowed(overflow) => overflow,
        };
        let topic = self.pipeline.state_topic();
        let home = partition % self.cluster.describe(&topic)?.partitions;
        let start = self.cluster.log_starts(&topic, &[home])?[0];
        let mut end = self.cluster.log_ends(&topic, &[home])?[0];
        // The record is among the last, so look back from the end, further each time.
        let mut span = 16;
        while end > start {
            let from = start.max(end - span);
            if let Some(progress) = self.search(&topic, home, from..end, partition, &overflow)? {
                return Ok(progress);
            }
            (end, span) = (from, span * 16);
        }
        Err(self.unrecoverable(
            partition,
            &format!("its list of finished records is missing from topic {topic}"),
        ))
    }

    fn search(
        &self,
        topic: &str,
        home: i32,
        offsets: std::ops::Range<i64>,
        partition: i32,
        overflow: &Overflow,
    ) -> anyhow::Result<Option<Progress>> {
        // The hash tells the committed record, so another's open transaction need not be waited for.
        let mut config = self.cluster.settings.fetcher(&self.pipeline.group);
        let mut scan = Scan::new(
            config.set("isolation.level", "read_uncommitted"),
            topic,
            [(home, offsets.start)],
        )?;
        let key = wasmill_core::state::StateKey::DoneSet.encode(partition);
        loop {
            let record = match scan
                .next(REQUEST_WAIT)?
                .with_context(|| format!("reading topic {topic} timed out"))?
            {
                Scanned::Record { record, .. } if record.offset < offsets.end => record.message,
                _ => return Ok(None),
            };
            let candidate = record
                .value
                .filter(|_| record.key.as_deref() == Some(&key[..]));
            if let Some(progress) = candidate.and_then(|value| overflow.open(&value)) {
                return Ok(Some(progress));
            }
        }
    }

    fn unrecoverable(&self, partition: i32, cause: &str) -> anyhow::Error {
        let Pipeline { group, input, .. } = &*self.pipeline;
        anyhow!(Unrecoverable(format!(
            "group {group} cannot resume partition {partition} of {input}: {cause}\n  help: choose where to go on with \
             kafka-consumer-groups --reset-offsets --group {group} --topic {input}:{partition}; \
             finished records after that offset run again"
        )))
    }
}
