//! What a pipeline's reader, workers and commit loop share.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedSender;
use wasmill_core::id::StageSalt;
use wasmill_core::retry::RetryPolicy;

use super::commit::ToCommit;
use super::gauge::Gauge;
use super::lease::Lease;
use crate::config::{Config, Pipeline, Problems, Secrets};
use crate::limits;
use crate::metrics::PipelineMetrics;
use crate::sandbox::{Pool, Sandbox};
use crate::throttle::Throttle;
use crate::topics::{Destinations, TopicSlot};

/// Records on their way to each worker. Enough to keep it busy, and few enough that buffers fill
/// only when lanes wait, not when workers are the bottleneck.
const INBOX_RECORDS: usize = 4_096;

/// A pipeline's stages, compiled and initialised.
pub struct Stages(Vec<Arc<Pool>>);

impl Stages {
    /// One for each pipeline, or the problems of all stages at once.
    pub async fn load(sandbox: &mut Sandbox, config: &Config) -> Result<Vec<Self>, Problems> {
        let (mut loaded, mut problems) = (Vec::new(), Vec::new());
        for pipeline in &config.pipelines {
            let mut pools = Vec::new();
            for stage in &pipeline.stages {
                match sandbox.load(pipeline, stage).await {
                    Ok(pool) => pools.push(pool),
                    Err(problem) => problems.push(problem),
                }
            }
            loaded.push(Self(pools));
        }
        if problems.is_empty() {
            Ok(loaded)
        } else {
            Err(Problems(problems))
        }
    }
}

pub struct StagePlan {
    pub name: String,
    pub salt: StageSalt,
    pub pool: Arc<Pool>,
    pub retry: RetryPolicy,
    pub routes: Vec<(String, TopicSlot)>,
    pub retry_log: Throttle,
    pub dead_letter_log: Throttle,
}

pub struct Plan {
    pub pipeline: Pipeline,
    pub stages: Vec<StagePlan>,
    pub destinations: Destinations,
    pub output: Option<TopicSlot>,
    pub drain_timeout: Duration,
    pub secrets: Secrets,
    pub metrics: PipelineMetrics,
    pub lease: Lease,
    /// Records that workers have yet to take from their inboxes.
    pub in_inboxes: Gauge,
    /// Bytes of finished work that the commit loop holds.
    pub uncommitted: Gauge,
    /// Tells the reader of room in a buffer, a completed drain, or a released assignment.
    pub reader_bell: Arc<Notify>,
    to_commit: UnboundedSender<ToCommit>,
}

impl Plan {
    pub fn new(
        config: &Config,
        pipeline: &Pipeline,
        Stages(pools): Stages,
        destinations: Destinations,
        to_commit: UnboundedSender<ToCommit>,
    ) -> Self {
        let stages = pipeline
            .stages
            .iter()
            .zip(pools)
            .map(|(stage, pool)| StagePlan {
                name: stage.name.clone(),
                salt: StageSalt::new(&stage.name),
                pool,
                retry: stage.retry,
                routes: stage
                    .routes
                    .iter()
                    .map(|route| (route.name.clone(), destinations.slot(&route.topic)))
                    .collect(),
                retry_log: Throttle::new(),
                dead_letter_log: Throttle::new(),
            });
        Self {
            pipeline: pipeline.clone(),
            stages: stages.collect(),
            output: pipeline
                .output
                .as_deref()
                .map(|topic| destinations.slot(topic)),
            destinations,
            drain_timeout: config.runtime.drain_timeout,
            secrets: config.secrets.clone(),
            metrics: PipelineMetrics::default(),
            lease: Lease::new(),
            in_inboxes: Gauge::new(INBOX_RECORDS * config.runtime.workers),
            uncommitted: Gauge::new(limits::UNCOMMITTED_BYTES),
            reader_bell: Arc::default(),
            to_commit,
        }
    }

    pub fn name(&self) -> &str {
        &self.pipeline.name
    }

    pub fn commit(&self, item: ToCommit) {
        // The commit loop ends only on a fault, which is already stopping the process.
        drop(self.to_commit.send(item));
    }

    /// Whether a record that started now could get on, rather than wait and take up memory.
    pub fn can_start_records(&self) -> bool {
        self.uncommitted.room() > 0
            && self
                .stages
                .iter()
                .all(|stage| stage.pool.waiting_calls() < limits::WAITING_CALLS)
            && self.lease.claim()
    }

    pub fn log_totals(&self) {
        let PipelineMetrics {
            read,
            finished,
            committed,
            written,
            dead_letters,
            retries,
            in_flight,
        } = &self.metrics;
        tracing::info!(
            pipeline = %self.name(),
            read = read.get(),
            finished = finished.get(),
            committed = committed.get(),
            written = written.get(),
            dead_letters = dead_letters.get(),
            retries = retries.get(),
            in_flight = in_flight.get(),
            "stopped"
        );
    }
}
