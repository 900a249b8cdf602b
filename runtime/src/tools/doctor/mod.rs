//! Checks that a cluster can keep a config's promises. It changes nothing there.

pub mod acls;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use wasmill_core::message::Key;

use crate::config::{Config, Pipeline, SessionSource};
use crate::engine::session_of;
use crate::text::{Printable, shortened};
use crate::topics::kafka::{self, Admin, Cluster, Existing, OwnTopic, Span};

/// The latest offsets of each partition that are searched for sessions which span partitions.
const SAMPLED_OFFSETS: i64 = 2_000;
const SHOWN_SESSION_BYTES: usize = 60;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Grade {
    Good,
    /// It will run, but a promise is weaker than it could be.
    Risky,
    Bad,
}

/// Is told each finding as it is made. A fix follows on a line that begins with `help:`.
pub struct Doctor<F>(pub F);

impl<F: FnMut(Grade, String)> Doctor<F> {
    pub async fn examine(&mut self, config: &Config) {
        let brokers = &config.kafka.brokers;
        let Some(cluster) = self.unless_failed(Cluster::connect(&config.kafka)) else {
            return;
        };
        self.0(
            Grade::Good,
            format!("Kafka at {brokers} answers, and lets us in"),
        );
        let Some(admin) = self.unless_failed(Admin::new(&cluster)) else {
            return;
        };
        let mut checked = BTreeSet::new();
        for pipeline in &config.pipelines {
            self.check_topics(&admin, pipeline, &mut checked).await;
            self.check_group(&cluster, pipeline);
        }
        self.check_written(&admin, config.ingested_topics(), &mut checked)
            .await;
    }

    async fn check_written(
        &mut self,
        admin: &Admin<'_>,
        topics: BTreeSet<&str>,
        checked: &mut BTreeSet<String>,
    ) {
        for name in topics
            .into_iter()
            .filter(|name| checked.insert((*name).into()))
        {
            if let Some(topic) =
                self.unless_failed(kafka::users_topic(admin, name, None, false).await)
            {
                self.check_replication(name, &topic);
            }
        }
    }

    async fn check_topics(
        &mut self,
        admin: &Admin<'_>,
        pipeline: &Pipeline,
        checked: &mut BTreeSet<String>,
    ) {
        let input =
            self.unless_failed(kafka::users_topic(admin, &pipeline.input, None, false).await);
        self.check_written(admin, pipeline.output_topics(), checked)
            .await;
        let Some(input) = input else { return };
        if checked.insert(pipeline.input.clone()) {
            self.check_replication(&pipeline.input, &input);
        }
        for own in OwnTopic::all(pipeline, &input) {
            match self.unless_failed(admin.find(&own.name).await) {
                Some(Some(topic)) if self.unless_failed(own.verify(&topic)).is_some() => {
                    self.check_replication(&own.name, &topic)
                }
                Some(None) => self.0(
                    Grade::Good,
                    format!(
                        "topic {} will be created, like {}",
                        own.name, pipeline.input
                    ),
                ),
                _ => {}
            }
        }
    }

    fn check_replication(&mut self, name: &str, topic: &Existing) {
        let (replicas, in_sync) = (
            topic.description.replicas,
            topic.setting("min.insync.replicas").parse().unwrap_or(1),
        );
        let fix = |setting: &str| {
            format!("\n  help: kafka-configs --alter --topic {name} --add-config {setting}")
        };
        let (grade, verdict) = if in_sync > replicas {
            (
                Grade::Bad,
                format!(
                    ", which can never be met{}",
                    fix(&format!("min.insync.replicas={}", (replicas - 1).max(1)))
                ),
            )
        } else if replicas < 3 {
            (Grade::Risky, ", so one broker's failure can lose or stop it\n  help: in production, give it 3 replicas".into())
        } else if in_sync < 2 {
            (
                Grade::Risky,
                format!(
                    ", so a commit may rest on one broker{}",
                    fix("min.insync.replicas=2")
                ),
            )
        } else if in_sync == replicas {
            (
                Grade::Risky,
                format!(
                    ", so it stops when any broker does{}",
                    fix(&format!("min.insync.replicas={}", replicas - 1))
                ),
            )
        } else if topic.setting("unclean.leader.election.enable") == "true" {
            (
                Grade::Risky,
                format!(
                    ", and may elect a leader that lacks commits{}",
                    fix("unclean.leader.election.enable=false")
                ),
            )
        } else {
            (Grade::Good, String::new())
        };
        let partitions = topic.description.partitions;
        self.0(
            grade,
            format!(
                "topic {name} has {partitions} partition(s), {replicas} replica(s) and min.insync.replicas={in_sync}{verdict}"
            ),
        );
    }

    fn check_group(&mut self, cluster: &Arc<Cluster>, pipeline: &Pipeline) {
        let group = &pipeline.group;
        if self
            .unless_failed(kafka::try_transaction(cluster, pipeline))
            .is_some()
        {
            self.0(Grade::Good, format!("group {group} can start transactions"));
        }
        if let Some(members) = self.unless_failed(cluster.members(group)) {
            let own_id = cluster.settings.client_id();
            let is_foreign = |member: &&kafka::Member| {
                member.client_id != own_id
                    || member.topics.iter().any(|topic| *topic != pipeline.input)
            };
            match members.iter().find(is_foreign) {
                None => self.0(
                    Grade::Good,
                    format!(
                        "group {group} has {} member(s), and no foreign one",
                        members.len()
                    ),
                ),
                Some(member) => self.0(
                    Grade::Bad,
                    format!(
                        "group {group} has a foreign member, the client {:?} at {:?}, which reads {:?}; it would take partitions and skip their records\n  \
                         help: stop it, or give the pipeline another group. If it is wasmill, give all processes one client.id",
                        member.client_id, member.host, member.topics
                    ),
                ),
            }
        }
        if pipeline.session != SessionSource::None
            && matches!(cluster.find(&pipeline.input), Ok(Some(_)))
        {
            let finding = check_sessions(cluster, pipeline);
            self.unless_failed(finding)
                .into_iter()
                .for_each(|(grade, text)| self.0(grade, text));
        }
    }

    fn unless_failed<T>(&mut self, result: anyhow::Result<T>) -> Option<T> {
        result
            .map_err(|error| self.0(Grade::Bad, format!("{error:#}")))
            .ok()
    }
}

fn check_sessions(cluster: &Cluster, pipeline: &Pipeline) -> anyhow::Result<(Grade, String)> {
    let (input, spans) = (
        &pipeline.input,
        Span::all(cluster, &pipeline.group, &pipeline.input)?,
    );
    let (mut homes, mut split) = (HashMap::<Key, i32>::new(), Vec::new());
    let (mut records, mut refused, mut first_reason) = (0, 0, None);
    for span in &spans {
        let offsets = span.offsets.start.max(span.offsets.end - SAMPLED_OFFSETS)..span.offsets.end;
        Span {
            offsets,
            ..span.clone()
        }
        .read(|record| {
            records += 1;
            match session_of(&record.message, &pipeline.session, spans.len() as i32) {
                Ok(Some(session)) => {
                    let other = homes
                        .insert(session.clone(), span.partition)
                        .filter(|other| *other != span.partition);
                    split.extend(other.map(|other| (session, other, span.partition)));
                }
                Ok(None) => {}
                Err(reason) => (refused, _) = (refused + 1, first_reason.get_or_insert(reason)),
            }
            Ok(())
        })?;
    }
    let sample = format!("among the last {records} records of {input}");
    Ok(match (split.first(), first_reason) {
        (Some((session, one, other)), _) => (
            Grade::Bad,
            format!(
                "{sample}, sessions span partitions, and so have no order: \"{}\" is in {one} and {other}\n  \
                 help: key each record by its session, with the same partitioner in every producer. Adding partitions causes this too",
                shortened(&Printable(session).to_string(), SHOWN_SESSION_BYTES)
            ),
        ),
        (None, Some(reason)) => (
            Grade::Risky,
            format!("{sample}, {refused} would be dead-lettered: {reason}"),
        ),
        (None, None) => (
            Grade::Good,
            format!(
                "{sample}, each of {} sessions keeps to one partition",
                homes.len()
            ),
        ),
    })
}
