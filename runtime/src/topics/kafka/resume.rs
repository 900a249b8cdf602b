//! Works out where newly assigned partitions resume, and refuses where state and offsets disagree.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use wasmill_core::checkpoint::{DoneSet, Lineage, Stored, signer};
use wasmill_core::id::TopicId;
use wasmill_core::progress::Progress;

use super::client::{Committed, Consumer, TopicDescription};
use super::cluster::{Cluster, REQUEST_WAIT};
use super::lookup::{Answer, Question, Unrecoverable};
use super::restore::Restored;
use super::transaction::{start_writer, transactional_id};
use crate::config::{Pipeline, Start};
use crate::state::Store;
use crate::topics::{Resume, ResumedState};

/// Far longer than a live owner's last commit takes to settle.
const LAST_OWNERS_GRACE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Resumer {
    pub cluster: Arc<Cluster>,
    pub pipeline: Arc<Pipeline>,
    pub store: Arc<Store>,
    /// Whether the config has dedup, or a plugin that may keep state.
    pub may_keep_state: bool,
    /// The state topic's `delete.retention.ms`.
    pub tombstone_life_ms: i64,
    /// The input's id when this process started.
    pub first_topic_id: TopicId,
}

/// What the broker says of one partition.
struct Found {
    commit: Option<Committed>,
    log_start: i64,
    log_end: i64,
}

/// What the broker says of the input as a whole.
struct Input {
    topic: TopicDescription,
    /// What the commits of all partitions say, if one of ours has none. `None` is another tool's.
    others: Vec<Option<Lineage>>,
}

pub fn repartitioned(pipeline: &Pipeline, before: i32, now: i32) -> anyhow::Error {
    anyhow!(Unrecoverable(format!(
        "pipeline {} keeps state for the {before} partitions that {} had, and it now has {now}, so sessions have moved \
         away from their state\n  help: stop its other processes, then start afresh with wasmill reset --clear-state",
        pipeline.name, pipeline.input
    )))
}

impl Resumer {
    pub fn resume(&self, question: &mut Question) -> anyhow::Result<()> {
        let (name, partitions) = (&self.pipeline.input, question.partitions());
        let mut input = Input {
            topic: self.cluster.describe(name)?,
            others: Vec::new(),
        };
        // First, since this waits for the last owner's transaction to end.
        let commits = self.inherited_commits(&partitions)?;
        let edges = self
            .cluster
            .log_starts(name, &partitions)?
            .into_iter()
            .zip(self.cluster.log_ends(name, &partitions)?);
        if commits.iter().any(Option::is_none)
            && (self.may_keep_state || self.pipeline.start == Start::Latest)
        {
            let all = self.commits(
                &(0..input.topic.partitions).collect::<Vec<_>>(),
                3 * REQUEST_WAIT,
            )?;
            let lineage = |commit: Committed| {
                Some(
                    Stored::parse(commit.offset, &commit.metadata)
                        .ok()??
                        .lineage,
                )
            };
            input.others = all.into_iter().flatten().map(lineage).collect();
        }

        let mut stateful = BTreeMap::new();
        for ((partition, commit), (log_start, log_end)) in
            partitions.into_iter().zip(commits).zip(edges)
        {
            let found = Found {
                commit,
                log_start,
                log_end,
            };
            let stored = self.parse(partition, found.commit.as_ref())?;
            if self.may_keep_state
                || stored.is_some_and(|stored| stored.lineage.stateful_partitions.is_some())
            {
                stateful.insert(partition, found);
            } else {
                let resume = self.position(partition, &input, &found, found.commit.as_ref())?;
                question.answer(partition, Ok(Answer::Resume(Box::new(resume))));
            }
        }
        if stateful.is_empty() {
            return Ok(());
        }
        self.restore(
            question,
            &stateful.keys().copied().collect::<Vec<_>>(),
            |question, restored| {
                let partition = restored.partition;
                let resume = self.position_with_state(&input, &stateful[&partition], restored)?;
                question.answer(partition, Ok(Answer::Resume(Box::new(resume))));
                Ok(())
            },
        )
    }

    pub fn locate(&self, question: &mut Question) -> anyhow::Result<()> {
        let partitions = question.partitions();
        let starts = self.cluster.log_starts(&self.pipeline.input, &partitions)?;
        let topic_id = self.cluster.describe(&self.pipeline.input)?.id;
        for (partition, log_start) in partitions.into_iter().zip(starts) {
            question.answer(
                partition,
                Ok(Answer::Located {
                    topic_id,
                    log_start,
                }),
            );
        }
        Ok(())
    }

    pub fn find_ends(&self, question: &mut Question) -> anyhow::Result<()> {
        let partitions = question.partitions();
        let ends = self.cluster.log_ends(&self.pipeline.input, &partitions)?;
        partitions
            .into_iter()
            .zip(ends)
            .for_each(|(partition, end)| question.answer(partition, Ok(Answer::LogEnd(end))));
        Ok(())
    }

    fn position_with_state(
        &self,
        input: &Input,
        found: &Found,
        restored: Restored,
    ) -> anyhow::Result<Resume> {
        let Restored {
            partition,
            state,
            anchor,
        } = restored;
        let anchored = anchor.as_ref().map(|anchor| Committed {
            offset: anchor.watermark,
            metadata: anchor.metadata.clone().into(),
        });
        let own = self
            .parse(partition, anchored.as_ref().or(found.commit.as_ref()))?
            .map(|stored| stored.lineage);
        let lineages = own.iter().chain(input.others.iter().flatten());
        if let Some(before) = lineages
            .filter_map(|lineage| lineage.stateful_partitions)
            .find(|count| *count != input.topic.partitions)
        {
            return Err(repartitioned(
                &self.pipeline,
                before,
                input.topic.partitions,
            ));
        }
        match (&anchored, &found.commit) {
            (Some(anchored), Some(commit)) if anchored.offset != commit.offset => {
                let cause = format!(
                    "its offset was moved to {}, and its state stands at {}",
                    commit.offset, anchored.offset
                );
                let fix = "undo that with wasmill reset --to checkpoint, or move both with wasmill reset --to and --keep-state or --clear-state";
                return Err(self.refusal(partition, &cause, fix));
            }
            (None, _) if own.is_some_and(|lineage| lineage.stateful_partitions.is_some()) => {
                let cause = format!(
                    "its state is missing from topic {}",
                    self.pipeline.state_topic()
                );
                return Err(self.refusal(
                    partition,
                    &cause,
                    "bring that topic back, or start afresh with wasmill reset --clear-state",
                ));
            }
            _ => {}
        }
        let stages = anchor.map(|anchor| anchor.stages);
        let resume = self.position(
            partition,
            input,
            found,
            anchored.as_ref().or(found.commit.as_ref()),
        )?;
        Ok(Resume {
            state: Some(ResumedState {
                cache: state,
                stages,
            }),
            ..resume
        })
    }

    fn position(
        &self,
        partition: i32,
        input: &Input,
        found: &Found,
        commit: Option<&Committed>,
    ) -> anyhow::Result<Resume> {
        let TopicDescription { id, partitions, .. } = input.topic;
        let mut lineage = Lineage {
            topic_id: id,
            first_partitions: 0,
            stateful_partitions: None,
        };
        let progress = match (self.parse(partition, commit)?, commit) {
            (Some(stored), _) if stored.lineage.topic_id == id => {
                lineage.first_partitions = stored.lineage.first_partitions;
                self.open(partition, stored.done_set)?
            }
            // The commit is for an earlier topic of the same name.
            (Some(_), _) => Progress::starting_at(found.log_start),
            (None, Some(foreign)) => Progress::starting_at(foreign.offset),
            (None, None) => {
                lineage.first_partitions = self.first_partitions(input);
                Progress::starting_at(if partition < lineage.first_partitions {
                    found.log_end
                } else {
                    found.log_start
                })
            }
        };
        if progress.position() > found.log_end {
            let cause = format!(
                "its offset {} is beyond the end of the log, {}",
                progress.position(),
                found.log_end
            );
            return Err(self.lost_place(partition, &cause));
        }
        Ok(Resume {
            partition,
            partitions,
            lineage,
            progress,
            state: None,
        })
    }

    /// How many partitions begin at their end: under `latest`, those that the group began with.
    fn first_partitions(&self, Input { topic, others }: &Input) -> i32 {
        if self.pipeline.start == Start::Earliest || topic.id != self.first_topic_id {
            return 0;
        }
        let remembered = others.iter().map(|lineage| match lineage {
            Some(lineage) if lineage.topic_id == topic.id => lineage.first_partitions,
            _ => 0,
        });
        remembered.min().unwrap_or(topic.partitions)
    }

    /// Of partitions that are now ours. A transaction that still holds one is a dead owner's, and
    /// to end it is many seconds quicker than to wait for the broker to.
    fn inherited_commits(&self, partitions: &[i32]) -> anyhow::Result<Vec<Option<Committed>>> {
        self.commits(partitions, LAST_OWNERS_GRACE).or_else(|_| {
            if let Err(error) = self.fence_last_writers(partitions) {
                tracing::debug!("cannot end the last owner's transaction: {error:#}");
            }
            self.commits(partitions, 3 * REQUEST_WAIT)
        })
    }

    /// One that is alive after all has only its present round aborted, and starts a new producer.
    fn fence_last_writers(&self, partitions: &[i32]) -> anyhow::Result<()> {
        let client = Consumer::new(
            self.cluster
                .settings
                .inspector()
                .set("group.id", &self.pipeline.group),
        )?;
        let commits = client.commits(&self.pipeline.input, partitions, LAST_OWNERS_GRACE)?;
        let writers: BTreeSet<_> = commits
            .iter()
            .flatten()
            .filter_map(|commit| signer(&commit.metadata))
            .collect();
        writers.into_iter().try_for_each(|writer| {
            start_writer(
                &self.cluster,
                &[],
                &transactional_id(&self.pipeline, writer),
            )
            .map(drop)
        })
    }

    fn commits(
        &self,
        partitions: &[i32],
        wait: Duration,
    ) -> anyhow::Result<Vec<Option<Committed>>> {
        // A new client each time: one that is in no group may never find a restarted coordinator.
        let client = Consumer::new(&self.cluster.settings.fetcher(&self.pipeline.group))?;
        let commits = client.commits(&self.pipeline.input, partitions, wait);
        commits.with_context(|| format!("cannot read the offsets of group {}", self.pipeline.group))
    }

    fn parse(&self, partition: i32, commit: Option<&Committed>) -> anyhow::Result<Option<Stored>> {
        let stored = commit.map_or(Ok(None), |commit| {
            Stored::parse(commit.offset, &commit.metadata)
        });
        stored.map_err(|why| {
            self.lost_place(
                partition,
                &format!("its commit metadata is unreadable: {why}"),
            )
        })
    }

    fn open(&self, partition: i32, done_set: DoneSet) -> anyhow::Result<Progress> {
        match done_set {
            DoneSet::Inline(progress) => Ok(progress),
            DoneSet::Overflowed(overflow) => {
                self.find_overflow(partition, &overflow)?.ok_or_else(|| {
                    let topic = self.pipeline.state_topic();
                    self.lost_place(
                        partition,
                        &format!("its list of finished records is missing from topic {topic}"),
                    )
                })
            }
        }
    }

    fn lost_place(&self, partition: i32, cause: &str) -> anyhow::Error {
        let fix = format!(
            "choose where to go on with wasmill reset --partition {partition} --to; finished records after that run again"
        );
        self.refusal(partition, cause, &fix)
    }

    fn refusal(&self, partition: i32, cause: &str, fix: &str) -> anyhow::Error {
        let Pipeline { name, input, .. } = &*self.pipeline;
        anyhow!(Unrecoverable(format!(
            "pipeline {name} cannot resume partition {partition} of {input}: {cause}\n  help: {fix}"
        )))
    }
}
