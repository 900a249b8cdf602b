//! How long this process can be sure that it still owns its partitions.
//!
//! Only a commit proves it, since a frozen or cut-off process is not told that it was replaced.
//! No call starts without the lease. It is renewed on demand, so an idle pipeline commits nothing.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tokio::sync::Notify;
use tokio::time::Instant;

use super::assignment::Assignment;
use super::plan::Plan;
use crate::sandbox::{Tenure, Wait};

#[derive(Debug)]
pub struct Lease {
    origin: Instant,
    ends_after_ms: AtomicU64,
    wanted: Notify,
    renewed: Notify,
}

impl Lease {
    pub fn new() -> Self {
        Self {
            origin: Instant::now(),
            ends_after_ms: AtomicU64::new(0),
            wanted: Notify::new(),
            renewed: Notify::new(),
        }
    }

    pub fn is_held(&self) -> bool {
        (self.origin.elapsed().as_millis() as u64) < self.ends_after_ms.load(Relaxed)
    }

    /// Whether it is held. If not, the commit loop is asked for it.
    pub fn claim(&self) -> bool {
        let held = self.is_held();
        if !held {
            self.wanted.notify_one();
        }
        held
    }

    pub async fn acquire(&self) {
        loop {
            let mut renewed = pin!(self.renewed.notified());
            renewed.as_mut().enable();
            if self.claim() {
                return;
            }
            renewed.await;
        }
    }

    pub async fn wanted(&self) {
        self.wanted.notified().await;
    }

    pub fn renew(&self, until: Instant) {
        self.ends_after_ms
            .store((until - self.origin).as_millis() as u64, Relaxed);
        self.renewed.notify_waiters();
    }
}

/// Lets a call that has run for a while ask again, before it reaches the outside.
pub struct Holding {
    pub plan: Arc<Plan>,
    pub assignment: Arc<Assignment>,
}

impl Tenure for Holding {
    fn doubt(self: Arc<Self>) -> Option<Wait> {
        if self.plan.lease.is_held() && !self.assignment.is_released() {
            return None;
        }
        Some(Box::pin(async move {
            self.plan.lease.acquire().await;
            if self.assignment.is_released() {
                // The call is about to be cancelled.
                std::future::pending().await
            }
        }))
    }
}
