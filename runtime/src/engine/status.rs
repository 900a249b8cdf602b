//! What a process is doing at one moment. This is the status API's JSON; metrics are made from it.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};

pub use crate::metrics::Distribution;
use crate::metrics::INGEST;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Status {
    pub version: String,
    pub time_ms: i64,
    /// What needs attention, each as a sentence. Empty if all is well.
    pub problems: Vec<String>,
    /// False if a worker has stopped answering, which only a restart will mend.
    pub is_alive: bool,
    /// Whether every pipeline is in its group, has restored its partitions, and can commit.
    pub is_ready: bool,
    pub pipelines: Vec<PipelineStatus>,
    /// By upstream: why its breaker is open, or null.
    pub breakers: BTreeMap<String, Option<String>>,
    pub ingest: IngestStatus,
    pub dropped_spans: u64,
    /// The upper bound of each bucket of a distribution but the last.
    pub bounds_s: Vec<f64>,
}

/// All are zero in a process with no gateway and no outbox.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct IngestStatus {
    pub gateway_records: u64,
    pub gateway_pushbacks: u64,
    pub is_outbox_active: bool,
    pub outbox_rows: u64,
    pub outbox_refused_rows: u64,
    pub outbox_oldest_ms: u64,
    pub outbox_error: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PipelineStatus {
    pub name: String,
    pub input: String,
    pub output: Option<String>,
    /// From 1, and one more for each reload that changed it.
    pub version: u64,
    pub is_settled: bool,
    pub is_alive: bool,
    pub totals: Totals,
    pub in_flight: u64,
    pub uncommitted_bytes: u64,
    /// By the record's timestamp.
    pub oldest_unfinished_ms: i64,
    /// The longest that a job has been under way.
    pub longest_wait_ms: i64,
    pub commits: Distribution,
    pub commit_error: Option<String>,
    pub partitions: Vec<PartitionStatus>,
    /// The percentage done, by partition.
    pub restoring: BTreeMap<i32, u8>,
    pub stages: Vec<StageStatus>,
    pub sessions: Vec<SessionStatus>,
}

/// Since the process started.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Totals {
    pub read: u64,
    pub committed: u64,
    pub written: u64,
    pub dead_letters: u64,
    pub retries: u64,
    pub duplicates: u64,
    pub timers: u64,
    pub lost: u64,
    pub redriven: u64,
    pub parked: u64,
    pub failed_commits: u64,
    pub restored: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PartitionStatus {
    pub partition: i32,
    pub watermark: i64,
    /// Offsets that are not committed as finished. Null until the log's end is known.
    pub lag: Option<u64>,
    pub buffered_bytes: u64,
    /// Whether its buffer is full.
    pub is_paused: bool,
    pub held_sessions: u64,
    pub parked_records: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StageStatus {
    pub name: String,
    /// Attempts, by how they ended.
    pub calls: BTreeMap<String, u64>,
    pub dead_letters: u64,
    pub latency: Distribution,
    pub instances: u64,
    pub upstreams: Vec<String>,
    /// The topic of each route.
    pub routes: BTreeMap<String, String>,
    pub canary: Option<CanaryStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CanaryStatus {
    pub percent: f64,
    pub is_withdrawn: bool,
    /// Of the stage's first plugin, and then of the canary.
    pub messages: [u64; 2],
    pub failed: [u64; 2],
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SessionStatus {
    /// With control characters and bytes that are not UTF-8 escaped. Null for keyless records.
    pub session: Option<String>,
    pub partition: i32,
    pub offset: Option<i64>,
    pub stage: Option<String>,
    pub attempt: u32,
    /// Completes a sentence that begins with the session.
    pub doing: String,
    pub waited_ms: Option<i64>,
    pub last_error: Option<String>,
    pub next_retry_in_ms: Option<i64>,
    /// Its records that wait behind this one.
    pub queued: u64,
    /// The ids of the dead letters that hold it.
    pub held_by: Vec<String>,
}

impl PipelineStatus {
    /// Of this process's partitions. `None` if that of any is unknown.
    pub fn lag(&self) -> Option<u64> {
        self.partitions.iter().map(|partition| partition.lag).sum()
    }
}

impl Status {
    /// A call that takes this long, retries included, has more than a hiccup.
    const STUCK_MS: i64 = 60_000;

    pub fn of(pipelines: Vec<PipelineStatus>, breakers: BTreeMap<String, Option<String>>) -> Self {
        let mut problems = Vec::new();
        for (upstream, cause) in &breakers {
            problems.extend(
                cause
                    .as_ref()
                    .map(|cause| format!("calls to {upstream} wait, since {cause}")),
            );
        }
        for pipeline in &pipelines {
            problems.extend(
                pipeline
                    .problems()
                    .map(|problem| format!("pipeline {} {problem}", pipeline.name)),
            );
        }
        Self {
            version: env!("CARGO_PKG_VERSION").into(),
            time_ms: crate::clock::now_ms(),
            problems,
            is_alive: pipelines.iter().all(|pipeline| pipeline.is_alive),
            is_ready: pipelines.iter().all(|pipeline| {
                pipeline.is_alive && pipeline.is_settled && pipeline.commit_error.is_none()
            }),
            pipelines,
            breakers,
            ingest: IngestStatus::default(),
            dropped_spans: 0,
            bounds_s: crate::metrics::BOUNDS_S.into(),
        }
    }

    pub fn with_ingest(mut self, redact: fn(&str) -> String) -> Self {
        let (backlog, error) = (
            *INGEST.outbox_backlog.lock(),
            INGEST.outbox_error.lock().as_deref().map(redact),
        );
        let refused = backlog.refused_rows;
        self.problems.extend(
            error
                .iter()
                .map(|error| format!("the outbox is not relayed: {error}")),
        );
        self.problems.extend((refused > 0).then(|| {
            format!("{refused} rows of the outbox hold up their sessions; see its error column")
        }));
        self.ingest = IngestStatus {
            gateway_records: INGEST.gateway_records.get(),
            gateway_pushbacks: INGEST.gateway_pushbacks.get(),
            is_outbox_active: INGEST.is_outbox_active.load(Relaxed),
            outbox_rows: INGEST.outbox_rows.get(),
            outbox_refused_rows: refused,
            outbox_oldest_ms: backlog.oldest_ms,
            outbox_error: error,
        };
        self
    }

    /// For a process whose pipelines are not running. `why` completes a sentence that begins with it.
    pub fn idle(why: &str) -> Self {
        Self {
            problems: vec![format!("the process {why}")],
            is_ready: false,
            ..Self::of(Vec::new(), BTreeMap::new())
        }
    }
}

impl PipelineStatus {
    fn problems(&self) -> impl Iterator<Item = String> {
        let held: u64 = self
            .partitions
            .iter()
            .map(|partition| partition.held_sessions)
            .sum();
        let is_stuck = self.longest_wait_ms >= Status::STUCK_MS;
        let withdrawn = self.stages.iter().find(|stage| {
            stage
                .canary
                .as_ref()
                .is_some_and(|canary| canary.is_withdrawn)
        });
        let problems = [
            (!self.is_alive).then(|| "has a worker that does not answer".into()),
            (!self.restoring.is_empty()).then(|| {
                format!(
                    "is restoring the state of {} partitions",
                    self.restoring.len()
                )
            }),
            (!self.is_settled && self.restoring.is_empty())
                .then(|| "is waiting for its group to give it partitions".into()),
            self.commit_error
                .as_ref()
                .map(|error| format!("cannot commit: {error}")),
            (self.totals.lost > 0).then(|| {
                format!(
                    "has lost {} records, which the broker deleted unread",
                    self.totals.lost
                )
            }),
            is_stuck.then(|| {
                format!(
                    "has a session that has been stuck for {} s",
                    self.longest_wait_ms / 1000
                )
            }),
            (held > 0).then(|| {
                format!("holds {held} sessions behind dead letters; see wasmill dlq list")
            }),
            withdrawn.map(|stage| format!("has withdrawn the canary of stage {}", stage.name)),
        ];
        problems.into_iter().flatten()
    }
}
