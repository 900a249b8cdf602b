//! Reads what Kafka holds of one pipeline, without joining its group.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use rdkafka::Offset;
use rdkafka::consumer::Consumer as _;

use super::admin::Admin;
use super::client::{Committed, Consumer, TopicDescription, partition_list};
use super::cluster::{Cluster, REQUEST_WAIT};
use super::{Scan, Scanned};
use crate::config::Pipeline;
use crate::topics::Destination;

/// Longer than a dead process's transaction stays open, with the broker's delay in noticing.
const TRANSACTION_WAIT: Duration = Duration::from_secs(60);

pub struct Inspection {
    pub cluster: Arc<Cluster>,
    pub pipeline: Pipeline,
    pub input: TopicDescription,
    /// `None` if the pipeline has never run, or the topic was deleted.
    pub(super) state_topic: Option<Destination>,
    consumer: Consumer,
}

/// One partition of the state topic, up to where it ended at one moment.
pub struct StateLog<'a> {
    inspection: &'a Inspection,
    pub home: i32,
    start: i64,
    end: i64,
}

/// A committed record of the state topic.
pub struct StateRecord<'a> {
    pub offset: i64,
    pub key: &'a [u8],
    pub value: Option<&'a [u8]>,
}

impl Inspection {
    pub async fn open(cluster: Arc<Cluster>, pipeline: &Pipeline) -> anyhow::Result<Self> {
        let name = pipeline.state_topic();
        let existing = Admin::new(&cluster)?.find(&name).await?;
        Ok(Self {
            input: cluster.describe(&pipeline.input)?,
            state_topic: existing.map(|topic| Destination {
                name,
                rules: topic.rules(),
            }),
            consumer: Consumer::new(&cluster.settings.fetcher(&pipeline.group))?,
            pipeline: pipeline.clone(),
            cluster,
        })
    }

    pub fn members(&self) -> anyhow::Result<usize> {
        let group = &self.pipeline.group;
        let members = self.consumer.count_members(group, REQUEST_WAIT);
        members.with_context(|| format!("cannot describe group {group}"))
    }

    pub fn commits(&self, partitions: &[i32]) -> anyhow::Result<Vec<Option<Committed>>> {
        let Pipeline { input, group, .. } = &self.pipeline;
        let commits = self.consumer.commits(input, partitions, TRANSACTION_WAIT);
        commits.with_context(|| format!("cannot read the offsets of group {group}"))
    }

    /// The input's first offset with a timestamp of `time_ms` or later, if there is one.
    pub fn offset_at(&self, partition: i32, time_ms: i64) -> anyhow::Result<Option<i64>> {
        let input = &self.pipeline.input;
        let context = || format!("cannot search topic {input} by time");
        let question = partition_list(input, &[partition], Offset::Offset(time_ms));
        let answer = self
            .consumer
            .offsets_for_times(question, REQUEST_WAIT)
            .with_context(context)?;
        let element = answer
            .find_partition(input, partition)
            .with_context(context)?;
        element.error().with_context(context)?;
        Ok(element.offset().to_raw().filter(|offset| *offset >= 0))
    }

    /// The partition of the state topic that holds an input partition's state.
    pub fn home(&self, partition: i32) -> i32 {
        partition % self.homes().max(1)
    }

    /// Waits for the transactions that are open now, since each hides all that follows it.
    pub fn state_logs(&self) -> anyhow::Result<Vec<StateLog<'_>>> {
        let Some(Destination { name, .. }) = &self.state_topic else {
            return Ok(Vec::new());
        };
        let homes: Vec<i32> = (0..self.homes()).collect();
        let starts = self.cluster.log_starts(name, &homes)?;
        let ends = self.cluster.log_ends(name, &homes)?;
        let deadline = Instant::now() + TRANSACTION_WAIT;
        loop {
            let stable = self.consumer.edges(name, &homes, Offset::End, REQUEST_WAIT);
            let stable =
                stable.with_context(|| format!("cannot read the offsets of topic {name}"))?;
            if stable.iter().zip(&ends).all(|(stable, end)| stable >= end) {
                break;
            }
            ensure!(
                Instant::now() < deadline,
                "a transaction on topic {name} stays open\n  help: try again once it has timed out"
            );
            thread::sleep(Duration::from_millis(20));
        }
        let logs = (0..)
            .zip(starts)
            .zip(ends)
            .map(|((home, start), end)| StateLog {
                inspection: self,
                home,
                start,
                end,
            });
        Ok(logs.filter(|log| log.start < log.end).collect())
    }

    fn homes(&self) -> i32 {
        self.state_topic
            .as_ref()
            .map_or(0, |topic| topic.rules.partitions)
    }
}

impl StateLog<'_> {
    /// Every reading ends at the same offset, whatever has been written since.
    pub fn read(
        &self,
        mut each: impl FnMut(StateRecord<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let Inspection {
            cluster, pipeline, ..
        } = self.inspection;
        let topic = pipeline.state_topic();
        let mut scan = Scan::new(
            &cluster.settings.fetcher(&pipeline.group),
            &topic,
            [(self.home, self.start)],
        )?;
        loop {
            match scan
                .next(3 * REQUEST_WAIT)?
                .with_context(|| format!("reading topic {topic} timed out"))?
            {
                Scanned::Record { record, .. } if record.offset < self.end => each(StateRecord {
                    offset: record.offset,
                    key: record.message.key.as_deref().unwrap_or_default(),
                    value: record.message.value.as_deref(),
                })?,
                _ => return Ok(()),
            }
        }
    }
}
