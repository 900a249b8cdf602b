//! Takes one job through its pipeline: dedup, then each stage in turn, with its session's state.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use wasmill_core::dead_letter::Order;
use wasmill_core::message::Key;
use wasmill_core::routing::LaneId;
use wasmill_core::state::{Mark, Sighting, StateKey, dedup_id};

use super::activity::{Slate, Subject};
use super::assignment::Assignment;
use super::effects::{Effects, Kept, Step};
use super::plan::Plan;
use super::recent::Recent;
use super::round::Finished;
use super::session::find;
use super::version::Pinned;
use crate::clock::now_ms;
use crate::config::Dedup;
use crate::sandbox::{Call, Failure, Origin, Tenure};
use crate::state::{Entry, Value};
use crate::topics::Record;

pub struct Job {
    pub work: Work,
    pub lane: LaneId,
    /// What the job takes of its partition's buffer.
    pub charge: usize,
    pub read_at: Instant,
}

pub enum Work {
    Record {
        record: Record,
        /// The error says why the record has none.
        session: Result<Option<Key>, String>,
    },
    /// A state record was due before that time, and all records of then are ahead in the lane.
    Wake { key: Key, as_of_ms: i64 },
    Order {
        order: Box<Order>,
        /// Why its record still has no session.
        refusal: Option<String>,
    },
}

impl Job {
    pub fn subject(&self) -> Subject {
        let of = |session: Option<&[u8]>| Subject {
            session: session.map(Key::from),
            ..Subject::default()
        };
        match &self.work {
            Work::Record { record, session } => Subject {
                offset: Some(record.offset),
                timestamp_ms: record.message.timestamp_ms,
                ..of(session.as_ref().ok().and_then(Option::as_deref))
            },
            Work::Wake { key, .. } => of(StateKey::decode(key)
                .ok()
                .and_then(|(_, key)| key.session())),
            Work::Order { order, .. } => of(order.letter.session.as_deref()),
        }
    }
}

/// Frees a finished job's lane and its part of the buffer.
pub struct Ended {
    pub lane: LaneId,
    pub charge: usize,
}

pub struct Chain {
    pub worker: usize,
    pub plan: Arc<Plan>,
    pub assignment: Arc<Assignment>,
    pub tenure: Arc<dyn Tenure>,
    /// Spares each record a lock and a shared count.
    pub version: RefCell<Option<Pinned>>,
    /// The stages whose state the assignment has been told of.
    pub stages_with_state: RefCell<Vec<String>>,
    pub activity: Slate,
    pub recent: RefCell<Recent>,
    pub finished: RefCell<Finished>,
}

/// Each step returns `None` to abandon the job to the partition's next owner, with nothing kept.
impl Chain {
    /// `queued` is how long the job has waited to start.
    pub async fn run(self: Rc<Self>, job: Job, queued: Duration) -> Option<Ended> {
        let mut effects = Effects::new(self.latest(), &self.assignment.growth, job.charge);
        let offset = match job.work {
            Work::Record {
                record: Record { offset, message },
                session,
            } => {
                let id = self.assignment.root_id.record(offset);
                let origin = Origin {
                    partition: self.assignment.partition,
                    offset: Some(offset),
                };
                let call = Call {
                    id: id.at_stage(effects.version.stages[0].salt),
                    message,
                    origin,
                    ..Call::default()
                };
                let mut step = Step { stage: 0, call };
                let may_be_held = self.assignment.may_hold && session.is_ok();
                let admitted = match (session, &self.plan.pipeline.dedup) {
                    (Err(reason), _) => Err(reason),
                    (Ok(session), dedup) => {
                        step.call.session = session;
                        match dedup {
                            Some(dedup) => self.is_first(dedup, &step.call, &mut effects).await?,
                            None => Ok(true),
                        }
                    }
                };
                let is_held = may_be_held
                    && Box::pin(self.load_hold(step.call.session.as_deref(), &mut effects)).await?;
                match admitted {
                    Ok(false) => self.plan.metrics.duplicates.add(1),
                    admitted if is_held => {
                        Box::pin(self.park_record(id, step.call, admitted.err(), &mut effects))
                            .await?
                    }
                    Ok(true) => {
                        if effects.version.stages_keep_state {
                            self.load_session(&step.call, &mut effects).await?;
                        }
                        self.run_steps(&mut step, &mut effects).await?;
                    }
                    Err(reason) => {
                        Box::pin(self.dead_letter(
                            &mut step,
                            Failure::permanent(&reason),
                            &mut effects,
                        ))
                        .await?
                    }
                }
                Some(offset)
            }
            Work::Wake { key, as_of_ms } => {
                Box::pin(self.wake(key, as_of_ms, &mut effects)).await?;
                None
            }
            Work::Order { order, refusal } => {
                Box::pin(self.carry_out(*order, refusal, &mut effects)).await?;
                None
            }
        };

        let mut finished = self.finished.borrow_mut();
        effects.take_changes(|key, entry| {
            self.recent.borrow_mut().put(&key, entry.value.clone());
            finished.push_change(key, entry);
        });
        finished.push(offset, queued, &mut effects.writes);
        Some(Ended {
            lane: job.lane,
            charge: job.charge,
        })
    }

    pub(super) async fn load_session(&self, call: &Call, effects: &mut Effects<'_>) -> Option<()> {
        if let Some(session) = &call.session {
            let key = StateKey::Session(session).encode(self.assignment.partition);
            let value = self.recall(&key).await?;
            effects.keep(Kept::new(key, value));
        }
        Some(())
    }

    pub(super) async fn run_steps(&self, step: &mut Step, effects: &mut Effects<'_>) -> Option<()> {
        loop {
            if let Err(failure) = self.settle(step, effects).await? {
                Box::pin(self.dead_letter(step, failure, effects)).await?;
            }
            match effects.next_step() {
                Some(next) => *step = next,
                None => return Some(()),
            }
        }
    }

    /// Whether the record is the first with its business id. The error is a dead letter's reason.
    async fn is_first(
        &self,
        dedup: &Dedup,
        call: &Call,
        effects: &mut Effects<'_>,
    ) -> Option<Result<bool, String>> {
        let id = match dedup
            .id
            .iter()
            .map(|part| find(&call.message, part))
            .collect::<Result<Vec<_>, _>>()
        {
            Ok(parts) => dedup_id(parts.iter().map(|part| &part[..])),
            Err(why) => return Some(Err(format!("no dedup id: {why}"))),
        };
        let key = StateKey::Mark {
            session: call.session.as_deref(),
            id,
        }
        .encode(self.assignment.partition);
        let stored = self
            .recall(&key)
            .await?
            .and_then(|bytes| Mark::decode(&bytes).ok());
        let mark = Mark::new(call.message.value.as_deref(), now_ms());
        Some(match mark.compare(stored) {
            Sighting::First => {
                let due_ms = Some(self.plan.store.expiry.mark_due_ms(mark));
                effects.changes.push((
                    key,
                    Entry {
                        value: mark.encode().into(),
                        due_ms,
                    },
                ));
                Ok(true)
            }
            Sighting::Conflict if !dedup.drop_conflicts => Err(
                "dedup conflict: its id was seen before with another value; \
                 choose an id that tells them apart, or set on_conflict = \"drop\""
                    .into(),
            ),
            Sighting::Repeat | Sighting::Conflict => Ok(false),
        })
    }

    /// The lane's latest value for a key of its own, if there is any.
    pub(super) async fn recall(&self, key: &Key) -> Option<Option<Value>> {
        let remembered = self.recent.borrow_mut().get(key);
        if remembered.is_some() || self.assignment.state.as_ref()?.cache.holds_nothing() {
            return Some(remembered);
        }
        let answer = self.recent.borrow_mut().ask(key);
        let answer = answer.await;
        let mut recent = self.recent.borrow_mut();
        recent.lookups -= 1;
        let value = answer.ok()?;
        recent.put(key, value.clone().unwrap_or_else(|| Vec::new().into()));
        Some(value)
    }
}
