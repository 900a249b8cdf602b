//! What a pipeline's reader, workers and commit loop share.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::{Notify, watch};
use wasmill_core::state::Session;

use super::assignment::Assignment;
use super::commit::ToCommit;
use super::gauge::Gauge;
use super::lease::Lease;
use super::stages::{Observer, Stages};
use super::survey::Enquiry;
use super::version::Version;
use crate::config::{Config, Pipeline};
use crate::limits;
use crate::metrics::{self, PipelineMetrics};
use crate::state::Store;
use crate::throttle::Throttle;
use crate::topics::Destinations;
use crate::traces::Tracer;

/// Records on their way to each worker. Enough to keep it busy, and few enough that buffers fill
/// only when lanes wait, not when workers are the bottleneck.
const ARRIVING_JOBS: usize = 4_096;

/// What the reader owns.
#[derive(Clone, Default)]
pub struct Ownership {
    pub assignments: Vec<Arc<Assignment>>,
    /// False while more may be on its way.
    pub is_settled: bool,
}

pub struct Plan {
    /// As it was started. What a reload can change is read from the version instead.
    pub pipeline: Pipeline,
    pub(super) versions: watch::Sender<Arc<Version>>,
    /// The latest version's number, which is all of a reload that each record looks at.
    pub(super) latest: AtomicU64,
    /// The stages that hold state here, or have had the means to. A reload may drop none of them.
    pub(super) stateful_stages: Mutex<BTreeSet<String>>,
    pub may_keep_state: bool,
    pub observer: Option<Observer>,
    pub store: Arc<Store>,
    pub workers: usize,
    pub drain_timeout: Duration,
    pub metrics: PipelineMetrics,
    /// Whether calls are measured, and jobs say whom they are for.
    pub is_watched: bool,
    pub tracer: Option<&'static Tracer>,
    pub stuck_log: Throttle,
    pub lease: Lease,
    /// Jobs that have been read, and have neither started nor joined a lane.
    pub arriving: Gauge,
    /// Bytes of finished work that the commit loop holds.
    pub uncommitted: Gauge,
    /// Calls that are waiting for an instance.
    pub waiting_calls: AtomicUsize,
    /// Tells the reader of room in a buffer, a completed drain, or a released assignment.
    pub reader_bell: Arc<Notify>,
    pub owned: Mutex<Ownership>,
    /// One for each worker.
    pub enquirers: Mutex<Vec<UnboundedSender<Enquiry>>>,
    latest_timer_ms: AtomicI64,
    to_commit: UnboundedSender<ToCommit>,
}

impl Plan {
    pub fn new(
        config: &Config,
        pipeline: &Pipeline,
        stages: Stages,
        store: Arc<Store>,
        destinations: Destinations,
        to_commit: UnboundedSender<ToCommit>,
    ) -> Self {
        let Stages {
            may_keep_state,
            observer,
            ..
        } = stages;
        let version = Version::new(config, pipeline, stages, destinations, None);
        Self {
            pipeline: pipeline.clone(),
            latest: version.number.into(),
            stateful_stages: Mutex::new(version.stateful_stages().collect()),
            versions: watch::Sender::new(Arc::new(version)),
            may_keep_state,
            observer,
            store,
            workers: config.runtime.workers,
            owned: Mutex::default(),
            enquirers: Mutex::default(),
            latest_timer_ms: AtomicI64::new(0),
            drain_timeout: config.runtime.drain_timeout,
            metrics: PipelineMetrics::default(),
            is_watched: metrics::is_watched(),
            tracer: Tracer::running(),
            stuck_log: Throttle::new(),
            lease: Lease::new(),
            arriving: Gauge::new(ARRIVING_JOBS * config.runtime.workers),
            uncommitted: Gauge::new(limits::UNCOMMITTED_BYTES),
            waiting_calls: AtomicUsize::new(0),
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
            && self.waiting_calls.load(Relaxed) < limits::WAITING_CALLS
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
        let Ownership {
            assignments,
            is_settled,
        } = &*self.owned.lock();
        let has_fired = |assignment: &Arc<Assignment>| assignment.has_fired_timers_before(time_ms);
        (*is_settled || !self.may_keep_state) && assignments.iter().all(has_fired)
    }

    pub fn log_totals(&self) {
        self.log_canaries();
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
            redriven,
            parked,
            lost,
            ..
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
            redriven = redriven.get(),
            parked = parked.get(),
            lost = lost.get(),
            "stopped"
        );
    }
}
