//! What a pipeline's reader, workers and commit loop share.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedSender;
use wasmill_core::id::StageSalt;
use wasmill_core::retry::RetryPolicy;

use super::assignment::Assignment;
use super::commit::ToCommit;
use super::gauge::Gauge;
use super::lease::Lease;
use crate::config::{Config, Pipeline, Problems, Secrets};
use crate::limits;
use crate::metrics::PipelineMetrics;
use crate::sandbox::{Pool, Sandbox};
use crate::state::Store;
use crate::throttle::Throttle;
use crate::topics::{Destinations, TopicSlot};
use wasmill_core::state::Session;

/// Records on their way to each worker. Enough to keep it busy, and few enough that buffers fill
/// only when lanes wait, not when workers are the bottleneck.
const INBOX_RECORDS: usize = 4_096;

/// A pipeline's stages, compiled and initialised.
pub struct Stages {
    pools: Vec<Arc<Pool>>,
    /// Whether the pipeline has dedup, or a plugin that imports state or timers.
    pub may_keep_state: bool,
}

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
            let may_keep_state =
                pipeline.dedup.is_some() || pools.iter().any(|pool| pool.keeps_state());
            loaded.push(Self {
                pools,
                may_keep_state,
            });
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
    pub keeps_state: bool,
    pub reaches_outside: bool,
    pub pool: Arc<Pool>,
    pub retry: RetryPolicy,
    pub routes: Vec<(String, TopicSlot)>,
    pub retry_log: Throttle,
    pub dead_letter_log: Throttle,
}

pub struct Plan {
    pub pipeline: Pipeline,
    pub stages: Vec<StagePlan>,
    pub stages_keep_state: bool,
    may_keep_state: bool,
    pub store: Arc<Store>,
    pub workers: usize,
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
    /// What the reader owns; `None` while more may be on its way.
    pub owned: Mutex<Option<Vec<Arc<Assignment>>>>,
    latest_timer_ms: AtomicI64,
    to_commit: UnboundedSender<ToCommit>,
}

impl Plan {
    pub fn new(
        config: &Config,
        pipeline: &Pipeline,
        Stages {
            pools,
            may_keep_state,
        }: Stages,
        store: Arc<Store>,
        destinations: Destinations,
        to_commit: UnboundedSender<ToCommit>,
    ) -> Self {
        let stages_keep_state = pools.iter().any(|pool| pool.keeps_state());
        let stages = pipeline
            .stages
            .iter()
            .zip(pools)
            .map(|(stage, pool)| StagePlan {
                name: stage.name.clone(),
                salt: StageSalt::new(&stage.name),
                keeps_state: pool.keeps_state(),
                reaches_outside: pool.reaches_outside(),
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
            stages_keep_state,
            may_keep_state,
            store,
            workers: config.runtime.workers,
            owned: Mutex::default(),
            latest_timer_ms: AtomicI64::new(0),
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
            && self.store.has_room()
            && self
                .stages
                .iter()
                .all(|stage| stage.pool.waiting_calls() < limits::WAITING_CALLS)
            && self.lease.claim()
    }

    pub fn note_timers(&self, session: &Session) {
        for timer in session
            .stages
            .iter()
            .flat_map(|stage| stage.timers.values())
        {
            // Read first, so that workers seldom write to what they share.
            if timer.due_ms > self.latest_timer_ms() {
                self.latest_timer_ms.fetch_max(timer.due_ms, Relaxed);
            }
        }
    }

    pub fn latest_timer_ms(&self) -> i64 {
        self.latest_timer_ms.load(Relaxed)
    }

    pub fn has_fired_timers_before(&self, time_ms: i64) -> bool {
        let has_fired = |owned: &Vec<Arc<Assignment>>| {
            owned
                .iter()
                .all(|assignment| assignment.has_fired_timers_before(time_ms))
        };
        !self.may_keep_state || self.owned.lock().as_ref().is_some_and(has_fired)
    }

    pub fn log_totals(&self) {
        let PipelineMetrics {
            read,
            finished,
            committed,
            written,
            dead_letters,
            retries,
            duplicates,
            timers,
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
            duplicates = duplicates.get(),
            timers = timers.get(),
            "stopped"
        );
    }
}
