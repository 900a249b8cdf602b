//! One reload: first all that can fail, then the swap.

use std::sync::Arc;

use futures_util::future::join_all;
use tokio::time::Instant;

use super::restart::Restarts;
use super::{Home, Refusal, Reloader};
use crate::config::{Config, Pipeline, Place, Problems};
use crate::engine::plan::Plan;
use crate::engine::running::Running;
use crate::engine::stages::Stages;
use crate::engine::version::Version;
use crate::state::Store;
use crate::topics::kafka::{self, KafkaSink, KafkaSource, Topics};
use crate::topics::{Connection, Source, TopicRules};

/// A config's pipelines beside the running ones.
struct Difference<'a> {
    kept: Vec<(&'a Pipeline, Stages, Arc<Plan>)>,
    added: Vec<(&'a Pipeline, Stages)>,
    removed: Vec<Arc<Plan>>,
}

impl<'a> Difference<'a> {
    fn new(config: &'a Config, stages: Vec<Stages>, mut plans: Vec<Arc<Plan>>) -> Self {
        let (mut kept, mut added) = (Vec::new(), Vec::new());
        for (pipeline, stages) in config.pipelines.iter().zip(stages) {
            match plans.iter().position(|plan| plan.name() == pipeline.name) {
                Some(position) => kept.push((pipeline, stages, plans.remove(position))),
                None => added.push((pipeline, stages)),
            }
        }
        Self {
            kept,
            added,
            removed: plans,
        }
    }
}

impl Reloader {
    pub(super) async fn apply(
        &mut self,
        config: Config,
        home: &Home,
        running: &Arc<Running>,
    ) -> Result<(), Refusal> {
        let began = Instant::now();
        (self.hide)(&config.secrets);
        if config.pipelines.is_empty() && !config.ingests() {
            let problem = self.place().problem(
                "the config has no pipeline",
                "to stop them all, stop wasmill",
            );
            return Err(Refusal::Invalid(problem.into()));
        }
        let (sandbox, plans) = (self.sandbox.renewed(&config)?, running.plans());
        let version_of = |pipeline: &Pipeline| {
            Some(
                plans
                    .iter()
                    .find(|plan| plan.name() == pipeline.name)?
                    .version(),
            )
        };
        let stages = Stages::reload(&sandbox, &config, version_of).await;
        // Plugins are read after the config, and must be of the same save.
        if config.files.have_changed() {
            return Err(Refusal::Overtaken);
        }
        let difference = Difference::new(&config, stages?, plans);
        self.refuse_restarts(&config, &difference, home)?;
        let topics = prepare_topics(&difference, home)
            .await
            .map_err(Refusal::Kafka)?;
        let Difference {
            kept,
            added,
            removed,
        } = difference;
        let connections = connect(&added, &topics, home).map_err(Refusal::Kafka)?;

        let mut changes = match self.swap(&config, kept, &topics) {
            Ok(changes) => changes,
            Err(refusal) => {
                connections
                    .into_iter()
                    .for_each(|connection| connection.source.leave());
                return Err(refusal);
            }
        };
        for ((pipeline, stages), connection) in added.into_iter().zip(connections) {
            match running.add(&config, pipeline, stages, connection, true) {
                Ok(()) => changes.push(format!("pipeline {} is added", pipeline.name)),
                Err(error) => tracing::error!("cannot add pipeline {}: {error:#}", pipeline.name),
            }
        }
        changes.extend(
            removed
                .iter()
                .map(|plan| format!("pipeline {} is removed", plan.name())),
        );
        let leaving: Vec<_> = removed
            .iter()
            .filter_map(|plan| running.remove(plan))
            .collect();
        if changes.is_empty() {
            tracing::info!("reloaded, and nothing has changed");
        } else {
            tracing::info!(
                took_ms = began.elapsed().as_millis(),
                "reloaded: {}",
                changes.join("; ")
            );
        }
        (self.config, self.sandbox) = (config, sandbox);
        // The next reload may bring one of them back.
        join_all(leaving).await;
        Ok(())
    }

    fn refuse_restarts(
        &self,
        config: &Config,
        difference: &Difference<'_>,
        home: &Home,
    ) -> Result<(), Refusal> {
        let mut restarts = Restarts::new(self.place());
        restarts.check_runtime(&self.config.runtime, &config.runtime);
        restarts.check_observation(&self.config, config);
        restarts.check_ingest(&self.config, config);
        if matches!(home, Home::Kafka { .. }) {
            restarts.check_kafka(&self.config.kafka, &config.kafka);
        }
        if matches!(home, Home::Kafka { drains: false, .. }) {
            for (pipeline, _) in &difference.added {
                restarts.check_not_renamed(pipeline, &difference.removed);
            }
        } else {
            restarts.check_same_pipelines(&self.config, config);
        }
        for (pipeline, stages, plan) in &difference.kept {
            restarts.check_pipeline(plan, &plan.stateful_stages.lock(), pipeline, stages);
        }
        refuse_if_any(restarts)
    }

    /// Gives the changes, in words.
    fn swap(
        &self,
        config: &Config,
        kept: Vec<(&Pipeline, Stages, Arc<Plan>)>,
        topics: &Topics,
    ) -> Result<Vec<String>, Refusal> {
        // Held throughout, so that no partition brings in the state of a stage that is about to go.
        let plans: Vec<_> = kept.iter().map(|(.., plan)| plan.clone()).collect();
        let mut stateful: Vec<_> = plans
            .iter()
            .map(|plan| plan.stateful_stages.lock())
            .collect();
        let mut restarts = Restarts::new(self.place());
        for ((pipeline, ..), stateful) in kept.iter().zip(&stateful) {
            restarts.check_keeps_stateful_stages(stateful, pipeline);
        }
        refuse_if_any(restarts)?;

        let (mut changes, mut replaced) = (Vec::new(), Vec::new());
        for ((pipeline, stages, plan), stateful) in kept.into_iter().zip(&mut stateful) {
            let earlier = plan.version();
            let rules = |name: &str| topics.get(name).copied().unwrap_or(TopicRules::ANYTHING);
            let destinations = earlier.destinations.extended(pipeline, rules);
            let next = Arc::new(Version::new(
                config,
                pipeline,
                stages,
                destinations,
                Some(&earlier),
            ));
            let differences = next.changes_since(&earlier);
            if !differences.is_empty() {
                plan.swap(&next, stateful);
                changes.push(format!(
                    "in pipeline {}, {}",
                    plan.name(),
                    differences.join(", ")
                ));
                replaced.push(earlier);
            }
        }
        drop(stateful);
        // Here, so that no worker spends its time on it.
        let pools = replaced.iter().flat_map(|version| version.pools());
        pools
            .filter(|pool| pool.is_retired())
            .for_each(|pool| pool.clear());
        Ok(changes)
    }

    fn place(&self) -> Place {
        Place::whole_file(&self.path)
    }
}

fn refuse_if_any(restarts: Restarts) -> Result<(), Refusal> {
    if restarts.problems.is_empty() {
        Ok(())
    } else {
        Err(Refusal::NeedsRestart(Problems(restarts.problems)))
    }
}

/// Asks Kafka only about pipelines that have new topics, so that most reloads work in an outage.
async fn prepare_topics(difference: &Difference<'_>, home: &Home) -> anyhow::Result<Topics> {
    let kept = difference.kept.iter();
    let extended = kept
        .filter(|(pipeline, _, plan)| !plan.version().destinations.lacking(pipeline).is_empty());
    let added = difference.added.iter().map(|(pipeline, _)| *pipeline);
    let pipelines: Vec<_> = extended
        .map(|(pipeline, ..)| *pipeline)
        .chain(added)
        .cloned()
        .collect();
    match home {
        Home::Kafka {
            cluster,
            create_topics,
            ..
        } if !pipelines.is_empty() => {
            kafka::prepare_pipelines(cluster, &pipelines, *create_topics).await
        }
        _ => Ok(Topics::new()),
    }
}

/// All of them join their groups, or none stays.
fn connect(
    added: &[(&Pipeline, Stages)],
    topics: &Topics,
    home: &Home,
) -> anyhow::Result<Vec<Connection<KafkaSource, KafkaSink>>> {
    let mut connections = Vec::new();
    let Home::Kafka {
        cluster,
        state_folder,
        ..
    } = home
    else {
        return Ok(connections);
    };
    for (pipeline, stages) in added {
        let store = Store::new(state_folder.clone(), pipeline);
        match kafka::connect(cluster, topics, pipeline, store, stages.may_keep_state) {
            Ok(connection) => connections.push(connection),
            Err(error) => {
                connections
                    .into_iter()
                    .for_each(|connection| connection.source.leave());
                return Err(error.context(format!("cannot add pipeline {}", pipeline.name)));
            }
        }
    }
    Ok(connections)
}
