//! A config's stages, compiled and initialised.

use std::sync::Arc;

use super::version::{StagePlan, Version};
use crate::config::{Config, Pipeline, Problem, Problems, Stage};
use crate::sandbox::{Call, Outcome, Pool, Sandbox};

/// Is shown each attempt as it ends, with its stage's name.
pub type Observer = fn(&str, &Call, &Outcome);

/// One pipeline's, in the order of its chain.
pub struct Stages {
    pub(super) pools: Vec<StagePools>,
    /// Whether the pipeline has dedup or holds, or a plugin that imports state or timers.
    pub may_keep_state: bool,
    pub observer: Option<Observer>,
}

pub struct StagePools {
    pub first: Arc<Pool>,
    pub canary: Option<Arc<Pool>>,
}

impl StagePools {
    pub fn keep_state(&self) -> bool {
        self.first.keeps_state() || self.canary.as_ref().is_some_and(|pool| pool.keeps_state())
    }
}

impl Stages {
    /// One for each pipeline, or the problems of all stages at once.
    pub async fn load(sandbox: &Sandbox, config: &Config) -> Result<Vec<Self>, Problems> {
        Self::reload(sandbox, config, |_| None).await
    }

    pub fn pools(&self) -> impl Iterator<Item = &Arc<Pool>> {
        self.pools
            .iter()
            .flat_map(|pools| [&pools.first].into_iter().chain(&pools.canary))
    }

    /// A stage that is the same in its pipeline's `running` version keeps its instances.
    pub(super) async fn reload(
        sandbox: &Sandbox,
        config: &Config,
        running: impl Fn(&Pipeline) -> Option<Arc<Version>>,
    ) -> Result<Vec<Self>, Problems> {
        let (mut loaded, mut problems) = (Vec::new(), Vec::new());
        for pipeline in &config.pipelines {
            let (running, mut pools) = (running(pipeline), Vec::new());
            for stage in &pipeline.stages {
                let running = running
                    .as_ref()
                    .and_then(|version| version.stage(&stage.name));
                match load_stage(sandbox, pipeline, stage, running.map(Arc::as_ref)).await {
                    Ok(loaded) => pools.push(loaded),
                    Err(more) => problems.extend(more),
                }
            }
            loaded.push(Self {
                may_keep_state: pipeline.dedup.is_some()
                    || pipeline.holds_sessions
                    || pools.iter().any(StagePools::keep_state),
                pools,
                observer: None,
            });
        }
        if problems.is_empty() {
            Ok(loaded)
        } else {
            Err(Problems(problems))
        }
    }
}

async fn load_stage(
    sandbox: &Sandbox,
    pipeline: &Pipeline,
    stage: &Stage,
    running: Option<&StagePlan>,
) -> Result<StagePools, Vec<Problem>> {
    let first = sandbox
        .load(pipeline, stage, running.map(|stage| &stage.pool))
        .await;
    let running_canary = running.and_then(|stage| Some(&stage.canary.as_ref()?.pool));
    let canary = match stage.as_canary() {
        Some(stage) => sandbox
            .load(pipeline, &stage, running_canary)
            .await
            .map(Some),
        None => Ok(None),
    };
    let canary = canary.map_err(|problem| Problem {
        message: format!("the canary of {}", problem.message),
        ..problem
    });
    match (first, canary) {
        (Ok(first), Ok(canary)) => Ok(StagePools { first, canary }),
        (first, canary) => Err(first.err().into_iter().chain(canary.err()).collect()),
    }
}
