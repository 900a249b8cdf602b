//! How a pool takes over from the one that ran its stage before a reload.

use std::mem;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;

use super::{Need, Pool};
use crate::limits::WARM_UP;
use crate::sandbox::permits::Permits;
use crate::sandbox::{Failure, Instance};

#[derive(Default)]
pub struct Succession {
    /// Instances made ahead, which count against `concurrency` only once they are taken.
    #[expect(clippy::vec_box, reason = "instances are large, and handed out boxed")]
    spares: Mutex<Vec<Box<Instance>>>,
    /// Unset while the spares are being made.
    permits: OnceLock<Arc<Permits>>,
    retired: AtomicBool,
}

impl Pool {
    /// Starts one instance, and then as many as `running` has, while time and memory allow.
    pub(in crate::sandbox) async fn prepare(&self, running: Option<&Self>) -> Result<(), Failure> {
        let mut spares = vec![self.take(0, Need::Fresh).await?];
        let wanted = running
            .map_or(0, Self::seats)
            .min(self.blueprint.stage.concurrency);
        let until = Instant::now() + WARM_UP;
        while spares.len() < wanted
            && Instant::now() < until
            && self.budget.has_free(self.cost(Need::WholeLimit))
        {
            spares.push(self.take(0, Need::Fresh).await?);
        }
        *self.succession.spares.lock() = spares;
        let inherited = running.and_then(Self::permits).cloned();
        self.succession
            .permits
            .get_or_init(|| inherited.unwrap_or_default());
        // A call that is waiting for room may end the spares.
        self.budget.freed.notify_waiters();
        Ok(())
    }

    /// From now on an instance ends with its call.
    pub fn retire(&self) {
        self.succession.retired.store(true, SeqCst);
    }

    pub fn is_retired(&self) -> bool {
        self.succession.retired.load(SeqCst)
    }

    /// Ends every instance that is in no call. That takes a while if there are thousands.
    pub fn clear(&self) {
        for shelf in &self.shelves {
            let idle = mem::take(&mut *shelf.0.lock());
            drop(idle);
        }
        let spares = mem::take(&mut *self.succession.spares.lock());
        drop(spares);
    }

    /// Whether it gives the same code the same settings.
    pub fn runs_same_as(&self, other: &Self) -> bool {
        self.blueprint.runs_same_as(&other.blueprint)
    }

    /// Whether the stage has as many instances at work as its `concurrency` allows.
    pub(super) fn is_full(&self) -> bool {
        self.permits()
            .is_some_and(|permits| permits.issued() >= self.blueprint.stage.concurrency)
    }

    pub(in crate::sandbox) fn take_spare(&self) -> Option<Box<Instance>> {
        self.succession.spares.lock().pop()
    }

    /// Keeps one, so that a quiet stage is still ready.
    pub(super) fn drop_spares(&self) {
        let mut spares = self.succession.spares.lock();
        let kept = spares.len().min(1);
        let unused = spares.split_off(kept);
        drop(spares);
        drop(unused);
    }

    pub(super) fn permits(&self) -> Option<&Arc<Permits>> {
        self.succession.permits.get()
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::config;
    use crate::sandbox::Sandbox;

    #[tokio::test]
    async fn old_and_new_pools_share_one_concurrency_whichever_takes_it_first() {
        let guests = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/guests/built");
        let config = |timeout: &str| {
            let file = tempfile::NamedTempFile::new().unwrap();
            let text = format!(
                "[[pipeline]]
                 name = 'p'
                 input = 'in'
                 output = 'out'
                 [[pipeline.stage]]
                 name = 's'
                 plugin = '{guests}/module-bare.wasm'
                 concurrency = 1
                 timeout = '{timeout}'"
            );
            std::fs::write(&file, text).unwrap();
            config::load(file.path()).unwrap()
        };
        let sandbox = Sandbox::without_threads(&config("1m")).unwrap();
        let load = async |timeout, running: Option<&Arc<Pool>>| {
            let pipeline = &config(timeout).pipelines[0];
            let loading = sandbox.load(pipeline, &pipeline.stages[0], running);
            loading.await.unwrap()
        };
        let old = load("1m", None).await;
        let new = load("2m", Some(&old)).await;
        old.retire();
        old.clear();

        for (first, second) in [(&new, &old), (&old, &new)] {
            let taken = first.take(0, Need::Any).await.unwrap();
            let mut waiting = Box::pin(second.take(0, Need::Any));
            assert!((&mut waiting).now_or_never().is_none());
            drop(taken);
            waiting.await.unwrap();
        }
    }
}
