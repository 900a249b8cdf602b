//! All of a pipeline that a reload can replace. A version never changes; the next takes its place.

use std::rc::Rc;
use std::sync::Arc;

use wasmill_core::canary::Share;
use wasmill_core::id::StageSalt;
use wasmill_core::retry::RetryPolicy;

use super::canary::Canary;
use super::stages::{StagePools, Stages};
use crate::config::{Config, Pipeline, Secrets};
use crate::metrics::StageMetrics;
use crate::sandbox::Pool;
use crate::throttle::Throttle;
use crate::topics::{Destinations, TopicSlot};

/// A worker's hold on a version. Its jobs share it without touching the count that threads share.
pub type Pinned = Rc<Arc<Version>>;

pub struct Version {
    /// From 1, in this process.
    pub number: u64,
    pub stages: Vec<Arc<StagePlan>>,
    pub stages_keep_state: bool,
    pub destinations: Destinations,
    pub output: Option<TopicSlot>,
    pub secrets: Secrets,
}

pub struct StagePlan {
    pub name: String,
    pub salt: StageSalt,
    /// Whether either of its plugins imports state or timers.
    pub keeps_state: bool,
    pub reaches_outside: bool,
    pub pool: Arc<Pool>,
    pub canary: Option<Canary>,
    pub retry: RetryPolicy,
    pub routes: Vec<(String, TopicSlot)>,
    pub metrics: Arc<StageMetrics>,
    pub retry_log: Throttle,
    pub dead_letter_log: Throttle,
}

impl Version {
    pub fn new(
        config: &Config,
        pipeline: &Pipeline,
        stages: Stages,
        destinations: Destinations,
        earlier: Option<&Self>,
    ) -> Self {
        let stages_keep_state = stages.pools.iter().any(StagePools::keep_state);
        let stages = pipeline
            .stages
            .iter()
            .zip(stages.pools)
            .map(|(stage, pools)| {
                let keeps_state = pools.keep_state();
                let metrics =
                    earlier.and_then(|version| Some(version.stage(&stage.name)?.metrics.clone()));
                let earlier =
                    earlier.and_then(|version| version.stage(&stage.name)?.canary.as_ref());
                let canary = pools
                    .canary
                    .zip(stage.canary.as_ref())
                    .map(|(pool, settings)| {
                        let share = Share::new(&stage.name, settings.basis_points);
                        Canary::new(pool, share, config.runtime.workers, earlier)
                    });
                let routes = stage.routes.iter();
                Arc::new(StagePlan {
                    name: stage.name.clone(),
                    salt: StageSalt::new(&stage.name),
                    keeps_state,
                    reaches_outside: pools.first.reaches_outside(),
                    pool: pools.first,
                    canary,
                    retry: stage.retry,
                    routes: routes
                        .map(|route| (route.name.clone(), destinations.slot(&route.topic)))
                        .collect(),
                    metrics: metrics
                        .unwrap_or_else(|| Arc::new(StageMetrics::new(config.runtime.workers))),
                    retry_log: Throttle::new(),
                    dead_letter_log: Throttle::new(),
                })
            });
        Self {
            number: earlier.map_or(1, |earlier| earlier.number + 1),
            stages: stages.collect(),
            stages_keep_state,
            output: pipeline
                .output
                .as_deref()
                .map(|topic| destinations.slot(topic)),
            destinations,
            secrets: config.secrets.clone(),
        }
    }

    pub fn stage(&self, name: &str) -> Option<&Arc<StagePlan>> {
        self.stages.iter().find(|stage| stage.name == name)
    }

    pub fn names(&self) -> Vec<&str> {
        self.stages
            .iter()
            .map(|stage| stage.name.as_str())
            .collect()
    }

    pub fn stateful_stages(&self) -> impl Iterator<Item = String> {
        let stateful = self.stages.iter().filter(|stage| stage.keeps_state);
        stateful.map(|stage| stage.name.clone())
    }

    pub fn pools(&self) -> impl Iterator<Item = &Arc<Pool>> {
        self.stages.iter().flat_map(|stage| {
            let canary = stage.canary.as_ref().map(|canary| &canary.pool);
            [&stage.pool].into_iter().chain(canary)
        })
    }

    /// This chain, with `newer`'s stages wherever it has them. It serves a job that has no place
    /// in the newer chain.
    pub fn updated_from(&self, newer: &Self) -> Self {
        let stages = self.stages.iter();
        Self {
            number: newer.number,
            stages: stages
                .map(|stage| newer.stage(&stage.name).unwrap_or(stage).clone())
                .collect(),
            stages_keep_state: self.stages_keep_state || newer.stages_keep_state,
            destinations: newer.destinations.clone(),
            output: newer.output.or(self.output),
            secrets: Secrets::union([&self.secrets, &newer.secrets]),
        }
    }

    /// What differs from `earlier`, in words for the log.
    pub fn changes_since(&self, earlier: &Self) -> Vec<String> {
        let mut changes = Vec::new();
        if self.names() != earlier.names() {
            changes.push(format!("the chain is now {}", self.names().join(" > ")));
        }
        if self.output != earlier.output {
            changes.push("the output changed".into());
        }
        for stage in &self.stages {
            let (name, Some(old)) = (&stage.name, earlier.stage(&stage.name)) else {
                continue;
            };
            if !Arc::ptr_eq(&stage.pool, &old.pool) {
                changes.push(format!("stage {name:?} has new instances"));
            }
            if stage.retry != old.retry || stage.routes != old.routes {
                changes.push(format!("stage {name:?} has other retries or routes"));
            }
            match (&stage.canary, &old.canary) {
                (Some(new), Some(old)) if new.is_same_as(old) => {}
                (Some(new), _) => {
                    changes.push(format!("the canary of stage {name:?} {}", new.standing()))
                }
                (None, Some(_)) => changes.push(format!("stage {name:?} has no canary now")),
                (None, None) => {}
            }
        }
        changes
    }
}
