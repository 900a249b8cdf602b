//! Puts a pipeline's next version in the place of the one that is running.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use anyhow::bail;
use wasmill_core::canary::Score;
use wasmill_core::state::Anchor;

use super::canary::Canary;
use super::commit::ToCommit;
use super::plan::Plan;
use super::version::Version;
use crate::sandbox::Pool;
use crate::topics::Resume;

impl Plan {
    pub fn version(&self) -> Arc<Version> {
        self.versions.borrow().clone()
    }

    pub fn is_latest(&self, version: &Version) -> bool {
        version.number >= self.latest.load(Acquire)
    }

    /// From now on each attempt is made on `next`. `stateful` is [`Self::stateful_stages`], which
    /// the caller has held since it made sure that `next` has all of those.
    pub fn swap(&self, next: &Arc<Version>, stateful: &mut BTreeSet<String>) {
        let earlier = self.version();
        stateful.extend(next.stateful_stages());
        if next.destinations.all().len() > earlier.destinations.all().len() {
            self.commit(ToCommit::Extended(next.destinations.clone()));
        }
        let is_kept = |pool| next.pools().any(|kept| Arc::ptr_eq(pool, kept));
        earlier
            .pools()
            .filter(|pool| !is_kept(pool))
            .for_each(|pool| pool.retire());
        self.versions.send_modify(|version| {
            *version = next.clone();
            self.latest.store(next.number, Release);
        });
        for stage in &earlier.stages {
            let next = next
                .stage(&stage.name)
                .and_then(|stage| stage.canary.as_ref());
            let has_ended = |canary: &&Canary| next.is_none_or(|next| !next.continues(canary));
            if let Some(canary) = stage.canary.as_ref().filter(has_ended) {
                canary.log_totals(self.name(), &stage.name);
            }
        }
    }

    /// Waits until a call that chose `pool` under `version` would choose another.
    pub async fn displaces(&self, pool: &Pool, version: &Version, canary: Option<&Canary>) {
        let is_displaced = |latest: &Arc<Version>| {
            (pool.is_retired() && latest.number > version.number)
                || canary.is_some_and(Canary::is_withdrawn)
        };
        drop(self.versions.subscribe().wait_for(is_displaced).await);
    }

    /// Refuses a partition that holds the state of a stage which is gone.
    pub fn admit(&self, resume: &Resume) -> anyhow::Result<()> {
        let mut stateful = self.stateful_stages.lock();
        let version = self.version();
        for name in resume
            .state
            .iter()
            .flat_map(|state| &state.stages)
            .flatten()
            .filter(|name| *name != Anchor::HOLDS)
        {
            if version.stage(name).is_none() {
                bail!(
                    "pipeline {} cannot resume partition {} of {}: it holds state of the stage {name:?}, which the \
                     config no longer has\n  help: give the stage its old name back, or erase its state with \
                     wasmill reset --forget-stage {name}",
                    self.name(),
                    resume.partition,
                    self.pipeline.input
                );
            }
            stateful.insert(name.clone());
        }
        Ok(())
    }

    #[cold]
    pub fn withdraw(&self, stage: &str, canary: &Canary, Score { first, canary: own }: Score) {
        tracing::error!(
            pipeline = %self.name(), %stage,
            "the canary is withdrawn: it failed {} of its last {} messages, while the first plugin failed {} of {}. \
             Its sessions are back on the first plugin; mend or remove the canary",
            own.failed, own.messages.max(own.failed), first.failed, first.messages.max(first.failed)
        );
        canary.pool.retire();
        // Wakes the calls that are waiting for it.
        self.versions.send_modify(|_| {});
        canary.pool.clear();
    }

    pub fn log_canaries(&self) {
        for stage in &self.version().stages {
            if let Some(canary) = &stage.canary {
                canary.log_totals(self.name(), &stage.name);
            }
        }
    }
}
