//! How a pool takes over from the one that ran its stage before a reload.

use std::mem;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;

use super::{Need, Pool};
use crate::limits::WARM_UP;
use crate::sandbox::{Failure, Instance};

#[derive(Default)]
pub struct Succession {
    /// Instances made ahead, which count against `concurrency` only once they are taken.
    #[expect(clippy::vec_box, reason = "instances are large, and handed out boxed")]
    spares: Mutex<Vec<Box<Instance>>>,
    /// The seats of earlier pools, so that a reload cannot double the calls in flight.
    earlier_seats: OnceLock<Vec<Arc<AtomicUsize>>>,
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
        // A call that is waiting for room may end them.
        self.budget.freed.notify_waiters();
        self.succession.earlier_seats.get_or_init(|| {
            let older = running.into_iter().flat_map(Self::earlier_seats);
            let taken = older.filter(|seats| seats.load(SeqCst) > 0);
            taken
                .chain(running.map(|pool| &pool.seats))
                .cloned()
                .collect()
        });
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
        let earlier: usize = self.earlier_seats().map(|seats| seats.load(SeqCst)).sum();
        let spares = self.succession.spares.lock().len();
        self.seats().saturating_sub(spares) + earlier >= self.blueprint.stage.concurrency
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

    fn earlier_seats(&self) -> impl Iterator<Item = &Arc<AtomicUsize>> {
        self.succession.earlier_seats.get().into_iter().flatten()
    }
}
