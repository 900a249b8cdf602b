//! Sees to it that the topics a command needs exist and can keep the promises.

use std::collections::HashMap;

use anyhow::{bail, ensure};

use super::Cluster;
use super::admin::{Admin, Existing};
use crate::config::{Outbox, Pipeline};
use crate::limits::{DEAD_LETTER_HEADER_BYTES, MIB};
use crate::topics::{Destination, TopicRules};

/// Holds the largest done-set, and a dead letter of a record that was compressed in its topic.
const OWN_TOPIC_BYTES: usize = 8 * MIB;

/// Small segments let compaction keep up, which keeps a restore short and soon erases what is dropped.
const SEGMENTS: [(&str, &str); 2] = [("segment.bytes", "67108864"), ("segment.ms", "3600000")];

pub type Topics = HashMap<String, TopicRules>;

/// Verifies every topic of `pipelines`, and creates their own.
pub async fn prepare_pipelines(
    cluster: &Cluster,
    pipelines: &[Pipeline],
    create_missing: bool,
) -> anyhow::Result<Topics> {
    let admin = Admin::new(cluster)?;
    let mut topics = Topics::new();
    // One that reads another's dead letters goes after the one that creates them.
    let mut in_order: Vec<&Pipeline> = pipelines.iter().collect();
    in_order.sort_by_key(|reader| {
        pipelines
            .iter()
            .any(|writer| writer.dead_letter_topic() == reader.input)
    });

    for pipeline in in_order {
        let input = users_topic(&admin, &pipeline.input, None, create_missing).await?;
        for name in pipeline.output_topics() {
            topics.insert(
                name.into(),
                users_topic(&admin, name, Some(&input), create_missing)
                    .await?
                    .rules(),
            );
        }

        for own in OwnTopic::all(pipeline, &input) {
            let rules = own.prepare(&admin, &input).await?;
            topics.insert(own.name, rules);
        }
    }
    Ok(topics)
}

pub async fn prepare_topic(
    cluster: &Cluster,
    name: &str,
    create_missing: bool,
) -> anyhow::Result<TopicRules> {
    Ok(
        users_topic(&Admin::new(cluster)?, name, None, create_missing)
            .await?
            .rules(),
    )
}

/// Verifies the outbox's topics, and creates its own, which comes last.
pub async fn prepare_outbox(
    cluster: &Cluster,
    outbox: &Outbox,
    create_missing: bool,
) -> anyhow::Result<Vec<Destination>> {
    let (admin, mut topics, mut last) = (Admin::new(cluster)?, Vec::new(), None);
    for name in outbox.topics.iter().cloned() {
        let rules = last
            .insert(users_topic(&admin, &name, None, create_missing).await?)
            .rules();
        topics.push(Destination { name, rules });
    }
    if let Some(mut like) = last {
        like.description.partitions = 1;
        let own = OwnTopic::of_outbox(outbox);
        let rules = own.prepare(&admin, &like).await?;
        topics.push(Destination {
            name: own.name,
            rules,
        });
    }
    Ok(topics)
}

pub async fn users_topic(
    admin: &Admin<'_>,
    name: &str,
    like: Option<&Existing>,
    create_missing: bool,
) -> anyhow::Result<Existing> {
    match admin.find(name).await? {
        Some(existing) => Ok(existing),
        None if create_missing => admin.create(name, like, &[]).await,
        None => bail!("topic {name} does not exist\n  help: create it, or pass --create-topics"),
    }
}

/// One that wasmill creates if it is missing, and never alters.
pub struct OwnTopic {
    pub name: String,
    least_bytes: usize,
}

impl OwnTopic {
    pub fn all(pipeline: &Pipeline, input: &Existing) -> [Self; 3] {
        let letter_bytes = input.rules().max_batch_bytes + DEAD_LETTER_HEADER_BYTES;
        let parked_bytes = if pipeline.holds_sessions {
            letter_bytes
        } else {
            0
        };
        [
            (pipeline.dead_letter_topic(), letter_bytes),
            (pipeline.state_topic(), OWN_TOPIC_BYTES.max(parked_bytes)),
            (pipeline.redrive_topic(), letter_bytes),
        ]
        .map(|(name, least_bytes)| Self { name, least_bytes })
    }

    pub fn of_outbox(outbox: &Outbox) -> Self {
        Self {
            name: outbox.own_topic(),
            least_bytes: MIB,
        }
    }

    fn bytes(&self) -> String {
        OWN_TOPIC_BYTES
            .max(self.least_bytes)
            .min(i32::MAX as usize)
            .to_string()
    }

    async fn prepare(&self, admin: &Admin<'_>, input: &Existing) -> anyhow::Result<TopicRules> {
        let topic = match admin.find(&self.name).await? {
            Some(existing) => existing,
            None => {
                let required = [
                    ("cleanup.policy", "compact"),
                    ("max.message.bytes", &self.bytes()),
                ];
                admin
                    .create(&self.name, Some(input), &[required, SEGMENTS].concat())
                    .await?
            }
        };
        self.verify(&topic)
    }

    pub fn verify(&self, topic: &Existing) -> anyhow::Result<TopicRules> {
        let (
            Self {
                name, least_bytes, ..
            },
            bytes,
        ) = (self, self.bytes());
        let fix = format!("help: kafka-configs --alter --topic {name} --add-config");
        ensure!(
            topic.setting("cleanup.policy") == "compact",
            "topic {name} has cleanup.policy={}, under which its records would expire\n  {fix} cleanup.policy=compact",
            topic.setting("cleanup.policy")
        );
        let rules = topic.rules();
        ensure!(
            rules.max_batch_bytes >= (*least_bytes).min(i32::MAX as usize),
            "topic {name} has max.message.bytes={}, and needs at least {least_bytes}\n  {fix} max.message.bytes={bytes}",
            rules.max_batch_bytes
        );
        Ok(rules)
    }
}
