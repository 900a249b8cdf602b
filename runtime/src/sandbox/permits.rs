//! A stage's count against its `concurrency`. Its old and new pools share one, so that a reload
//! cannot add to the calls in flight.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use parking_lot::{Mutex, MutexGuard};

#[derive(Default)]
pub struct Permits {
    issued: AtomicUsize,
    issuing: Mutex<()>,
}

/// Held by an instance from when it is given to a call until it ends.
pub struct Permit(Arc<Permits>);

impl Permits {
    pub fn issued(&self) -> usize {
        self.issued.load(SeqCst)
    }

    /// To be held from reading the count to issuing, or two pools could both take the last permit.
    pub fn lock(&self) -> MutexGuard<'_, ()> {
        self.issuing.lock()
    }

    pub fn issue(self: &Arc<Self>) -> Permit {
        self.issued.fetch_add(1, SeqCst);
        Permit(self.clone())
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.issued.fetch_sub(1, SeqCst);
    }
}
