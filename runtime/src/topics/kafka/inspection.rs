//! Reads what Kafka holds of one pipeline, without joining its group.

use std::sync::Arc;

use anyhow::Context;
use rdkafka::Offset;
use rdkafka::consumer::Consumer as _;

use super::admin::Admin;
use super::client::{Committed, Consumer, TopicDescription, partition_list};
use super::cluster::{Cluster, REQUEST_WAIT};
use super::span::{Span, TRANSACTION_WAIT};
use crate::config::Pipeline;
use crate::topics::{Destination, Record};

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
    pub home: i32,
    span: Span<'a>,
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

    pub fn state_logs(&self) -> anyhow::Result<Vec<StateLog<'_>>> {
        let spans = self.spans(&self.pipeline.state_topic())?.into_iter();
        Ok(spans
            .filter(|span| !span.offsets.is_empty())
            .map(|span| StateLog {
                home: span.partition,
                span,
            })
            .collect())
    }

    /// None if there is no such topic.
    pub fn spans(&self, topic: &str) -> anyhow::Result<Vec<Span<'_>>> {
        match self.cluster.find(topic)? {
            Some(_) => Span::all(&self.cluster, &self.pipeline.group, topic),
            None => Ok(Vec::new()),
        }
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
        self.span.read(|Record { offset, message }| {
            each(StateRecord {
                offset,
                key: message.key.as_deref().unwrap_or_default(),
                value: message.value.as_deref(),
            })
        })
    }
}
