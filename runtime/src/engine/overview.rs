//! The running pipelines, for whoever decides when to stop or asks how they are.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::running::Running;
use crate::clock;
use crate::config::Pipeline;

const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// The running pipelines, in the order in which they were started.
#[derive(Clone)]
pub struct Overview(pub(super) Arc<Running>);

impl Overview {
    pub fn pipelines(&self) -> Vec<Pipeline> {
        self.0
            .plans()
            .iter()
            .map(|plan| plan.pipeline.clone())
            .collect()
    }

    /// Waits until this process has fired and committed all of its timers that are due by now.
    pub async fn due_timers_fired(&self) {
        let now_ms = clock::now_ms();
        while !self
            .0
            .plans()
            .iter()
            .all(|plan| plan.has_fired_timers_before(now_ms))
        {
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Moves the clock on, if need be, so that every timer which that pipeline has set is due.
    pub fn jump_past_timers(&self, pipeline: usize) {
        let plans = self.0.plans();
        let plan = &plans[pipeline];
        if plan.latest_timer_ms() >= clock::now_ms() {
            tracing::info!(pipeline = %plan.name(), "the input has ended, so pending timers fire now");
            clock::jump_to(plan.latest_timer_ms() + 1);
            plans.iter().for_each(|plan| plan.reader_bell.notify_one());
        }
    }

    /// Whether no timer is due or firing at this moment.
    pub fn has_no_due_timers(&self) -> bool {
        let now_ms = clock::alarm_ms();
        self.0
            .plans()
            .iter()
            .all(|plan| plan.has_fired_timers_before(now_ms))
    }
}
