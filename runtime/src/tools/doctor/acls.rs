//! The least that a cluster with ACLs must allow a config.

use std::collections::BTreeSet;

use crate::config::{Config, Outbox};

/// Operations on resources, as `kafka-acls` takes them. `Describe` comes with `Read` and `Write`.
pub struct Grant {
    pub operations: &'static [&'static str],
    /// The option that names a resource of this kind.
    pub kind: &'static str,
    pub names: BTreeSet<String>,
    pub is_prefix: bool,
}

pub fn needed(config: &Config) -> Vec<Grant> {
    let pipelines = || config.pipelines.iter();
    let outbox = || config.outbox.as_ref().map(Outbox::own_topic);
    let grant = |operations, kind, names| Grant {
        operations,
        kind,
        names,
        is_prefix: kind == "transactional-id",
    };
    let own_topics = pipelines().flat_map(|pipeline| {
        [
            pipeline.dead_letter_topic(),
            pipeline.state_topic(),
            pipeline.redrive_topic(),
        ]
    });
    let outputs = pipelines()
        .flat_map(|pipeline| pipeline.output_topics())
        .chain(config.ingested_topics())
        .map(String::from);
    let mut grants = vec![
        grant(
            &["Read"],
            "group",
            pipelines().map(|pipeline| pipeline.group.clone()).collect(),
        ),
        grant(
            &["Write"],
            "transactional-id",
            pipelines()
                .map(|pipeline| format!("{}.", pipeline.group))
                .chain(outbox())
                .collect(),
        ),
        grant(
            &["Read", "DescribeConfigs"],
            "topic",
            pipelines().map(|pipeline| pipeline.input.clone()).collect(),
        ),
        grant(&["Write", "DescribeConfigs"], "topic", outputs.collect()),
        grant(
            &["Create", "Read", "Write", "DescribeConfigs"],
            "topic",
            own_topics.chain(outbox()).collect(),
        ),
    ];
    grants.retain(|grant| !grant.names.is_empty());
    grants
}
