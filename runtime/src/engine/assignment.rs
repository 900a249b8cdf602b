//! One spell of owning a partition. All work carries its assignment, and dies with it.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;
use tokio::sync::Notify;
use wasmill_core::checkpoint::Lineage;
use wasmill_core::id::MessageId;
use wasmill_core::progress::Progress;
use wasmill_core::state::Anchor;

use super::gauge::Gauge;
use crate::config::Pipeline;
use crate::limits;
use crate::metrics::Count;
use crate::topics::{Resume, ResumedState};

pub struct Assignment {
    pub partition: i32,
    /// How many partitions the input has.
    pub partitions: i32,
    pub lineage: Lineage,
    pub root_id: MessageId,
    /// The reader notes what was read, and the commit loop what it is committing as finished.
    pub progress: Mutex<Progress>,
    /// Bytes of unfinished records.
    pub buffer: Gauge,
    /// Bytes that stages have added to unfinished records.
    pub growth: Gauge,
    /// Finished records that no commit has yet made permanent.
    pub uncommitted: Count,
    /// Those of them that `progress` already counts as finished.
    pub in_round: Count,
    /// Whether the config holds sessions, or some were held here before it stopped doing so.
    pub may_hold: bool,
    /// Orders, and timers and expiries that have left the schedule, which are not yet committed.
    pub wakes: Count,
    pub state: Option<ResumedState>,
    /// The stages that have kept state here.
    pub stages_with_state: Mutex<BTreeSet<String>>,
    draining: AtomicBool,
    released: AtomicBool,
    drain_began: Notify,
}

impl Assignment {
    pub fn new(pipeline: &Pipeline, resume: Resume) -> Arc<Self> {
        let Resume {
            partition,
            partitions,
            lineage,
            progress,
            state,
        } = resume;
        let names = state.as_ref().and_then(|state| state.stages.clone());
        let names = names.unwrap_or_default();
        let may_hold = pipeline.holds_sessions || names.contains(Anchor::HOLDS);
        let stages_with_state = Mutex::new(names);
        Arc::new(Self {
            partition,
            partitions,
            lineage,
            root_id: MessageId::of_partition(
                &pipeline.group,
                &pipeline.input,
                lineage.topic_id,
                partition,
            ),
            progress: Mutex::new(progress),
            buffer: Gauge::new(pipeline.buffer),
            growth: Gauge::new(limits::PARTITION_GROWTH_BYTES),
            uncommitted: Count::default(),
            in_round: Count::default(),
            may_hold,
            wakes: Count::default(),
            state,
            stages_with_state,
            draining: AtomicBool::new(false),
            released: AtomicBool::new(false),
            drain_began: Notify::new(),
        })
    }

    pub fn has_fired_timers_before(&self, time_ms: i64) -> bool {
        // A timer moves from an uncommitted job to the schedule to a wake, which may set another.
        let is_idle = || self.uncommitted.get() == 0 && self.wakes.get() == 0;
        let is_clear = || {
            self.state
                .as_ref()
                .is_none_or(|state| state.cache.clear_until_ms() >= time_ms)
        };
        !self.is_draining() && is_idle() && is_clear() && is_idle()
    }

    /// From now on no record starts. Those under way may finish and commit.
    pub fn drain(&self) {
        self.draining.store(true, SeqCst);
        self.drain_began.notify_waiters();
    }

    /// From now on no call starts, and no transaction takes anything of this assignment.
    pub fn release(&self) {
        self.released.store(true, SeqCst);
        self.drain();
    }

    pub fn is_draining(&self) -> bool {
        self.draining.load(SeqCst)
    }

    pub fn is_released(&self) -> bool {
        self.released.load(SeqCst)
    }

    /// `None` if the drain began first.
    pub async fn unless_drained<T>(&self, wait: impl Future<Output = T>) -> Option<T> {
        let mut drain_began = pin!(self.drain_began.notified());
        drain_began.as_mut().enable();
        if self.is_draining() {
            return None;
        }
        tokio::select! {
            biased;
            () = drain_began => None,
            result = wait => Some(result),
        }
    }
}

/// Follows an assignment's last work through each worker and the commit loop.
/// When every copy is gone, the drain is complete.
pub struct DrainTicket(pub Arc<Notify>);

impl Drop for DrainTicket {
    fn drop(&mut self) {
        self.0.notify_one();
    }
}
