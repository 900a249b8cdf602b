//! Gathers a pipeline's status: from its counts, from its workers, and from its state.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::timeout;
use wasmill_core::message::Key;
use wasmill_core::state::{Hold, StateKey};

use super::Overview;
use super::activity::{Phase, Position, Subject};
use super::assignment::Assignment;
use super::plan::Plan;
use super::status::{PartitionStatus, PipelineStatus, SessionStatus, StageStatus, Status, Totals};
use super::version::{StagePlan, Version};
use crate::clock::now_ms;
use crate::limits::{COUNTED_HOLDS, LISTED_SESSIONS};
use crate::metrics::Distribution;
use crate::text::Printable;

/// A worker looks up every few milliseconds, even among guests that spin.
const ANSWER_WAIT: Duration = Duration::from_secs(5);
/// A job that has waited less, and has not failed, is listed only if its session is asked for.
const LISTED_WAIT_MS: i64 = 1_000;

pub struct Enquiry {
    pub survey: Survey,
    pub answer: oneshot::Sender<Survey>,
}

/// Goes from worker to worker.
#[derive(Default)]
pub struct Survey {
    /// The one session to describe. With none, those that have waited longest are.
    wanted: Option<Key>,
    now_ms: i64,
    oldest_unfinished_ms: i64,
    longest_wait_ms: i64,
    /// By how long they have waited, and then by when they were found.
    found: BTreeMap<(i64, usize), (Subject, Sighting)>,
    count: usize,
}

pub struct Sighting {
    pub partition: i32,
    pub position: Position,
    pub last_error: Option<String>,
    pub queued: usize,
}

impl Survey {
    /// `since_ms` is when the job started, if it has.
    pub fn note(
        &mut self,
        subject: &Subject,
        since_ms: Option<i64>,
        look: impl FnOnce() -> Sighting,
    ) {
        let age_ms = |time_ms: Option<i64>| {
            time_ms
                .filter(|ms| *ms > 0)
                .map_or(0, |ms| (self.now_ms - ms).max(0))
        };
        let waited_ms = age_ms(since_ms);
        self.oldest_unfinished_ms = self.oldest_unfinished_ms.max(age_ms(subject.timestamp_ms));
        self.longest_wait_ms = self.longest_wait_ms.max(waited_ms);

        let is_candidate = match &self.wanted {
            Some(_) => subject.session == self.wanted,
            None => {
                since_ms.is_some()
                    && (self.found.len() < LISTED_SESSIONS
                        || self.found.keys().next() < Some(&(waited_ms, 0)))
            }
        };
        let is_listed = |sighting: &Sighting| {
            self.wanted.is_some() || waited_ms >= LISTED_WAIT_MS || sighting.last_error.is_some()
        };
        if let Some(sighting) = is_candidate.then(look).filter(is_listed) {
            self.count += 1;
            self.found
                .insert((waited_ms, self.count), (subject.clone(), sighting));
            if self.found.len() > LISTED_SESSIONS {
                self.found.pop_first();
            }
        }
    }
}

impl Overview {
    /// `log_end` gives where a partition of a topic ends. This may wait for the disk.
    pub async fn status(
        &self,
        session: Option<&[u8]>,
        log_end: impl Fn(&str, i32) -> Option<i64>,
    ) -> Status {
        if self.0.is_stopping() {
            return Status::idle("is stopping");
        }
        let (mut pipelines, mut breakers) = (Vec::new(), BTreeMap::new());
        for plan in self.0.plans() {
            pipelines.push(plan.status(session, &log_end).await);
            let version = plan.version();
            for (upstream, cause) in version.pools().flat_map(|pool| pool.grants().breakers()) {
                breakers.insert(
                    upstream.to_owned(),
                    cause.map(|cause| version.secrets.redact(&cause).into()),
                );
            }
        }
        Status::of(pipelines, breakers)
    }
}

impl Plan {
    async fn status(
        &self,
        session: Option<&[u8]>,
        log_end: impl Fn(&str, i32) -> Option<i64>,
    ) -> PipelineStatus {
        let survey = timeout(ANSWER_WAIT, self.survey(session))
            .await
            .ok()
            .flatten();
        let (is_alive, survey) = (survey.is_some(), survey.unwrap_or_default());
        let (version, owned, metrics) = (self.version(), self.owned.lock().clone(), &self.metrics);

        let found = survey.found.into_iter().rev();
        let mut sessions: Vec<_> = found
            .map(|((waited_ms, _), found)| describe(found, waited_ms, &version))
            .collect();
        let mut partitions = Vec::new();
        for assignment in &owned.assignments {
            let holds = holds(assignment);
            partitions.push(partition_status(
                assignment,
                log_end(&self.pipeline.input, assignment.partition),
                &holds,
            ));
            let wanted = holds
                .into_iter()
                .filter(|(held, _)| session.is_none() || held.as_deref() == session);
            sessions.extend(
                wanted
                    .take(LISTED_SESSIONS)
                    .map(|held| describe_hold(assignment.partition, held)),
            );
        }
        sessions.truncate(2 * LISTED_SESSIONS);

        PipelineStatus {
            name: self.name().into(),
            input: self.pipeline.input.clone(),
            output: version
                .output
                .map(|slot| version.destinations[slot].name.clone()),
            version: version.number,
            is_settled: owned.is_settled,
            is_alive,
            totals: self.totals(),
            in_flight: metrics.in_flight.get(),
            uncommitted_bytes: self.uncommitted.level() as u64,
            oldest_unfinished_ms: survey.oldest_unfinished_ms,
            longest_wait_ms: survey.longest_wait_ms,
            commits: Distribution::of([&metrics.commits]),
            commit_error: metrics
                .commit_error
                .lock()
                .as_ref()
                .map(|error| version.secrets.redact(error).into()),
            partitions,
            restoring: self.store.restores.percents.lock().clone(),
            stages: version
                .stages
                .iter()
                .map(|stage| stage_status(stage, &version))
                .collect(),
            sessions,
        }
    }

    /// `None` if a worker has ended.
    async fn survey(&self, session: Option<&[u8]>) -> Option<Survey> {
        let mut survey = Survey {
            wanted: session.map(Key::from),
            now_ms: now_ms(),
            ..Survey::default()
        };
        let enquirers = self.enquirers.lock().clone();
        for enquirer in enquirers {
            let (answer, answered) = oneshot::channel();
            enquirer.send(Enquiry { survey, answer }).ok()?;
            survey = answered.await.ok()?;
        }
        Some(survey)
    }

    fn totals(&self) -> Totals {
        let metrics = &self.metrics;
        Totals {
            read: metrics.read.get(),
            committed: metrics.committed.get(),
            written: metrics.written.get(),
            dead_letters: metrics.dead_letters.get(),
            retries: metrics.retries.get(),
            duplicates: metrics.duplicates.get(),
            timers: metrics.timers.get(),
            lost: metrics.lost.get(),
            redriven: metrics.redriven.get(),
            parked: metrics.parked.get(),
            failed_commits: metrics.failed_commits.get(),
            restored: self.store.restores.records.get(),
        }
    }
}

type Held = (Option<Key>, Hold);

/// A cache that cannot be read has said so itself, and is about to be rebuilt.
fn holds(assignment: &Assignment) -> Vec<Held> {
    let Some(state) = assignment.state.as_ref().filter(|_| assignment.may_hold) else {
        return Vec::new();
    };
    let prefixes =
        [Some(&b""[..]), None].map(|session| StateKey::Hold(session).encode(assignment.partition));
    let records = prefixes
        .iter()
        .flat_map(|prefix| state.cache.with_prefix(prefix, COUNTED_HOLDS))
        .flatten();
    let decode = |(key, value): (Key, Arc<[u8]>)| {
        Some((
            StateKey::decode(&key).ok()?.1.session().map(Key::from),
            Hold::decode(&value).ok()?,
        ))
    };
    records.filter_map(decode).collect()
}

fn partition_status(
    assignment: &Assignment,
    log_end: Option<i64>,
    holds: &[Held],
) -> PartitionStatus {
    let progress = assignment.progress.lock();
    PartitionStatus {
        partition: assignment.partition,
        watermark: progress.watermark(),
        lag: log_end.map(|end| progress.remaining(end) + assignment.in_round.get()),
        buffered_bytes: assignment.buffer.level() as u64,
        is_paused: assignment.buffer.room() == 0,
        held_sessions: holds
            .iter()
            .filter(|(_, hold)| !hold.blockers.is_empty())
            .count() as u64,
        parked_records: holds.iter().map(|(_, hold)| hold.parked()).sum(),
    }
}

fn stage_status(stage: &StagePlan, version: &Version) -> StageStatus {
    let routes = stage
        .routes
        .iter()
        .map(|(name, slot)| (name.clone(), version.destinations[*slot].name.clone()));
    StageStatus {
        name: stage.name.clone(),
        calls: stage
            .metrics
            .endings()
            .map(|(ending, count)| (ending.into(), count))
            .collect(),
        dead_letters: stage.metrics.dead_letters(),
        latency: stage.metrics.latency(),
        instances: stage.pool.seats() as u64,
        upstreams: stage
            .pool
            .grants()
            .breakers()
            .map(|(name, _)| name.into())
            .collect(),
        routes: routes.collect(),
        canary: stage.canary.as_ref().map(|canary| canary.status()),
    }
}

fn printable(session: Option<Key>) -> Option<String> {
    session.map(|session| Printable(&session).to_string())
}

fn describe(
    (subject, sighting): (Subject, Sighting),
    waited_ms: i64,
    version: &Version,
) -> SessionStatus {
    let Position {
        stage,
        attempt,
        phase,
    } = sighting.position;
    let doing = match phase {
        Phase::Turn => "waits for its turn",
        Phase::State => "waits for its state to be read",
        Phase::Lease => "waits for a commit to prove that its partition is still ours",
        Phase::Instance => {
            "waits for an instance; see the stage's concurrency and the runtime's memory"
        }
        Phase::Calling => "is in a call",
        Phase::Upstream => "waits for an upstream to come back",
        Phase::BackOff { .. } => "waits to be retried",
        Phase::Unwritable => "cannot be written",
    };
    SessionStatus {
        session: printable(subject.session),
        partition: sighting.partition,
        offset: subject.offset,
        stage: version
            .stages
            .get(stage)
            .filter(|_| attempt > 0)
            .map(|stage| stage.name.clone()),
        attempt,
        doing: doing.into(),
        waited_ms: Some(waited_ms),
        last_error: sighting
            .last_error
            .map(|error| version.secrets.redact(&error).into()),
        next_retry_in_ms: match phase {
            Phase::BackOff { until_ms } => Some((until_ms - now_ms()).max(0)),
            _ => None,
        },
        queued: sighting.queued as u64,
        held_by: Vec::new(),
    }
}

fn describe_hold(partition: i32, (session, hold): Held) -> SessionStatus {
    let doing = if hold.blockers.is_empty() {
        "is working off what was parked"
    } else {
        "is held behind a dead letter"
    };
    SessionStatus {
        session: printable(session),
        partition,
        doing: doing.into(),
        queued: hold.parked(),
        held_by: hold.blockers.iter().map(ToString::to_string).collect(),
        ..SessionStatus::default()
    }
}
