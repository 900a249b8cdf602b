//! Creates topics and reads their configuration.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::error::RDKafkaErrorCode;

use super::client::{Observer, TopicDescription};
use super::cluster::{Cluster, REQUEST_WAIT};
use crate::topics::TopicRules;

/// A topic as the cluster has it.
pub struct Existing {
    pub description: TopicDescription,
    config: HashMap<String, String>,
}

impl Existing {
    pub fn setting(&self, name: &str) -> &str {
        self.config.get(name).map_or("", String::as_str)
    }

    pub fn rules(&self) -> TopicRules {
        let checks_timestamps = self.setting("message.timestamp.type") != "LogAppendTime";
        let window = |name| {
            self.setting(name)
                .parse()
                .ok()
                .filter(|_| checks_timestamps)
                .unwrap_or(i64::MAX)
        };
        // Brokers before Kafka 3.6 have one setting for both directions.
        let either_way = window("message.timestamp.difference.max.ms");
        TopicRules {
            partitions: self.description.partitions,
            max_batch_bytes: self
                .setting("max.message.bytes")
                .parse()
                .unwrap_or(crate::limits::MIB),
            compacted: self.setting("cleanup.policy").contains("compact"),
            max_past_ms: window("message.timestamp.before.max.ms").min(either_way),
            max_future_ms: window("message.timestamp.after.max.ms").min(either_way),
            tombstone_life_ms: self.setting("delete.retention.ms").parse().unwrap_or(0),
        }
    }
}

pub struct Admin<'a> {
    cluster: &'a Cluster,
    client: AdminClient<Observer>,
    options: AdminOptions,
}

impl<'a> Admin<'a> {
    pub fn new(cluster: &'a Cluster) -> anyhow::Result<Self> {
        let client = cluster
            .settings
            .inspector()
            .create_with_context(Observer::default())?;
        let options = AdminOptions::new()
            .request_timeout(Some(REQUEST_WAIT))
            .operation_timeout(Some(REQUEST_WAIT));
        Ok(Self {
            cluster,
            client,
            options,
        })
    }

    /// `None` if there is no such topic.
    pub async fn find(&self, topic: &str) -> anyhow::Result<Option<Existing>> {
        let deadline = Instant::now() + Duration::from_secs(2);
        while let Some(description) = self.cluster.find(topic)? {
            let config = self
                .config(topic)
                .await
                .with_context(|| format!("cannot read the settings of topic {topic}"))?;
            // A refusal shows only as no settings, and so does a topic that a broker has yet to hear of.
            if !config.is_empty() {
                return Ok(Some(Existing {
                    description,
                    config,
                }));
            }
            ensure!(
                Instant::now() < deadline,
                "cannot read the settings of topic {topic}, which say what it accepts\n  help: allow DescribeConfigs on it"
            );
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(None)
    }

    /// Takes its partitions and replication from `like`, or else from the broker's defaults.
    pub async fn create(
        &self,
        topic: &str,
        like: Option<&Existing>,
        settings: &[(&str, &str)],
    ) -> anyhow::Result<Existing> {
        let (partitions, replicas) = like.map_or((-1, -1), |like| {
            (like.description.partitions, like.description.replicas)
        });
        let mut request = NewTopic::new(topic, partitions, TopicReplication::Fixed(replicas));
        request.config.extend(settings);
        let in_sync = like.map(|like| ("min.insync.replicas", like.setting("min.insync.replicas")));
        request
            .config
            .extend(in_sync.filter(|(_, count)| !count.is_empty()));

        let results = self.client.create_topics([&request], &self.options).await;
        for result in results.with_context(|| format!("cannot create topic {topic}"))? {
            match result {
                Ok(_) => tracing::info!("created topic {topic}"),
                Err((_, RDKafkaErrorCode::TopicAlreadyExists)) => {}
                Err((_, code)) => {
                    let wanted: String = settings
                        .iter()
                        .map(|(name, value)| format!(" --config {name}={value}"))
                        .collect();
                    bail!(
                        "cannot create topic {topic}: {code}\n  help: create it with kafka-topics --create --topic {topic}{wanted}"
                    );
                }
            }
        }
        let deadline = Instant::now() + REQUEST_WAIT;
        loop {
            match self.find(topic).await {
                Ok(Some(existing)) => return Ok(existing),
                _ if Instant::now() < deadline => {
                    tokio::time::sleep(Duration::from_millis(20)).await
                }
                other => {
                    return other?.with_context(|| {
                        format!("topic {topic} was created, but has not appeared")
                    });
                }
            }
        }
    }

    async fn config(&self, topic: &str) -> anyhow::Result<HashMap<String, String>> {
        let resources = self
            .client
            .describe_configs([&ResourceSpecifier::Topic(topic)], &self.options)
            .await?;
        let entries = resources
            .into_iter()
            .flatten()
            .flat_map(|resource| resource.entries);
        Ok(entries
            .filter_map(|entry| Some((entry.name, entry.value?)))
            .collect())
    }
}
