//! The process-wide budget that all instances live within.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Pool;
use super::permits::Permit;

/// How long an instance may go unused before its memory is given back.
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
/// Memory mappings left for threads, the allocator and compiled code.
const HOST_MAPPINGS: usize = 4_096;

/// What an instance takes. Linux limits a process's mappings as well as its memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub bytes: usize,
    pub mappings: usize,
}

pub struct Budget {
    free: Mutex<Cost>,
    pools: Mutex<Vec<Weak<Pool>>>,
    /// Pools whose first waiter is waiting for [`Self::freed`].
    pub blocked_pools: AtomicUsize,
    /// Rung when an instance ends, shrinks or becomes idle.
    pub freed: Notify,
}

impl Budget {
    pub fn new(bytes: usize) -> Arc<Self> {
        let max_map_count = std::fs::read_to_string("/proc/sys/vm/max_map_count").ok();
        let mappings = max_map_count
            .and_then(|text| text.trim().parse().ok())
            .unwrap_or(65_530usize);
        Arc::new(Self {
            free: Mutex::new(Cost {
                bytes,
                mappings: mappings - HOST_MAPPINGS.min(mappings / 2),
            }),
            pools: Mutex::default(),
            blocked_pools: AtomicUsize::new(0),
            freed: Notify::new(),
        })
    }

    pub fn start_sweeping(self: &Arc<Self>) -> std::io::Result<()> {
        let budget = Arc::downgrade(self);
        thread::Builder::new()
            .name("sweeper".into())
            .spawn(move || {
                while let Some(pools) = budget.upgrade().map(|budget| budget.pools()) {
                    pools.into_iter().for_each(|pool| pool.drop_unused());
                    thread::sleep(SWEEP_INTERVAL);
                }
            })?;
        Ok(())
    }

    pub fn register(&self, pool: &Arc<Pool>) {
        let mut pools = self.pools.lock();
        pools.retain(|pool| pool.strong_count() > 0);
        pools.push(Arc::downgrade(pool));
    }

    /// Whether that could be reserved without ending any instance.
    pub fn has_free(&self, cost: Cost) -> bool {
        let free = self.free.lock();
        cost.bytes <= free.bytes && cost.mappings <= free.mappings
    }

    pub fn pools(&self) -> Vec<Arc<Pool>> {
        self.pools.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// `seats` counts the owner's instances for as long as the reservation lasts.
    pub fn reserve(self: &Arc<Self>, cost: Cost, seats: &Arc<AtomicUsize>) -> Option<Reservation> {
        self.withdraw(cost).then(|| {
            seats.fetch_add(1, SeqCst);
            Reservation {
                budget: self.clone(),
                cost,
                seats: seats.clone(),
                permit: None,
            }
        })
    }

    /// Ends idle instances, of any stage, if that is what it takes.
    fn withdraw(&self, cost: Cost) -> bool {
        loop {
            let mut free = self.free.lock();
            if cost.bytes <= free.bytes && cost.mappings <= free.mappings {
                *free = Cost {
                    bytes: free.bytes - cost.bytes,
                    mappings: free.mappings - cost.mappings,
                };
                return true;
            }
            drop(free);
            if self
                .pools()
                .iter()
                .find_map(|pool| pool.take_idle(0).or_else(|| pool.take_spare()))
                .is_none()
            {
                return false;
            }
        }
    }

    fn deposit(&self, cost: Cost) {
        let mut free = self.free.lock();
        *free = Cost {
            bytes: free.bytes + cost.bytes,
            mappings: free.mappings + cost.mappings,
        };
        drop(free);
        self.freed.notify_waiters();
    }
}

/// One instance's part of the budget, returned on drop.
pub struct Reservation {
    budget: Arc<Budget>,
    cost: Cost,
    seats: Arc<AtomicUsize>,
    /// An instance that was made ahead has none until it is taken.
    pub permit: Option<Permit>,
}

impl Reservation {
    pub fn grow_to(&mut self, bytes: usize) -> bool {
        let more = bytes.saturating_sub(self.cost.bytes);
        let granted = more == 0
            || self.budget.withdraw(Cost {
                bytes: more,
                mappings: 0,
            });
        if granted {
            self.cost.bytes += more;
        }
        granted
    }

    pub fn shrink_to(&mut self, bytes: usize) {
        if bytes < self.cost.bytes {
            self.budget.deposit(Cost {
                bytes: self.cost.bytes - bytes,
                mappings: 0,
            });
            self.cost.bytes = bytes;
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // Before the deposit, which wakes the calls that wait for it.
        self.permit = None;
        self.seats.fetch_sub(1, SeqCst);
        self.budget.deposit(self.cost);
    }
}
