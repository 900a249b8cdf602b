//! A stage's instances. Holding one is what counts against the stage's `concurrency`.

mod succession;

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use parking_lot::Mutex;

use self::succession::Succession;
use super::Failure;
use super::budget::{Budget, Cost, Reservation};
use super::instance::{Blueprint, Instance, Stopped};
use super::permits::Permits;
use super::time_slice::CallClock;
use crate::metrics::Counted;
use crate::upstream::Grants;

/// Which instance will do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Any,
    /// One that has served no call.
    Fresh,
    /// A fresh one with the stage's whole memory limit set aside, so that it is sure to fit.
    WholeLimit,
}

/// One worker's idle instances, on a cache line of their own. The most recently used is on top.
#[derive(Default)]
#[repr(align(128))]
struct Shelf(Mutex<Idle>);

#[derive(Default)]
struct Idle {
    #[expect(
        clippy::vec_box,
        reason = "instances move on every call, and are large"
    )]
    instances: Vec<Box<Instance>>,
    fewest_since_sweep: usize,
}

pub struct Pool {
    pub(super) blueprint: Arc<Blueprint>,
    budget: Arc<Budget>,
    shelves: Box<[Shelf]>,
    /// Instances that exist, idle or not.
    seats: Arc<AtomicUsize>,
    /// What the last new instance used after `init`.
    starting_bytes: AtomicUsize,
    /// Calls that found no idle instance wait here, first come first served.
    line: tokio::sync::Mutex<()>,
    /// 1 while the first in line can get no instance. Nobody may then pass it.
    blocked: AtomicUsize,
    /// New instances that are computing in `init` for longer than a time slice.
    long_starts: AtomicUsize,
    succession: Succession,
}

enum Grant {
    Idle(Box<Instance>),
    Room(Reservation),
}

impl Pool {
    pub(super) fn new(blueprint: Blueprint, budget: Arc<Budget>, workers: usize) -> Arc<Self> {
        let pool = Arc::new(Self {
            blueprint: Arc::new(blueprint),
            budget,
            shelves: (0..workers).map(|_| Shelf::default()).collect(),
            seats: Arc::default(),
            starting_bytes: AtomicUsize::new(0),
            line: tokio::sync::Mutex::new(()),
            blocked: AtomicUsize::new(0),
            long_starts: AtomicUsize::new(0),
            succession: Succession::default(),
        });
        pool.budget.register(&pool);
        pool
    }

    pub fn keeps_state(&self) -> bool {
        self.blueprint.plugin.keeps_state
    }

    /// Whether its calls need a [`Tenure`](super::Tenure).
    pub fn reaches_outside(&self) -> bool {
        !self.blueprint.grants.is_empty()
    }

    pub fn grants(&self) -> &Grants {
        &self.blueprint.grants
    }

    /// The quick way to an instance, which shares no writes with other workers.
    pub fn try_take(&self, worker: usize) -> Option<Box<Instance>> {
        if self.blocked.load(SeqCst) > 0 {
            None
        } else {
            self.shelves[worker].pop()
        }
    }

    /// Waits for an instance, or for room to make one. Fails if a new one fails to start.
    pub async fn take(&self, worker: usize, mut need: Need) -> Result<Box<Instance>, Failure> {
        loop {
            let reservation = match self.wait_in_line(worker, need).await {
                Grant::Idle(instance) => return Ok(instance),
                Grant::Room(reservation) => reservation,
            };
            match self.start(reservation).await {
                Ok(instance) => {
                    self.starting_bytes.store(instance.memory(), SeqCst);
                    return Ok(instance);
                }
                Err(Stopped::Failed(failure)) => return Err(failure),
                Err(Stopped::NoRoom) => need = Need::WholeLimit,
            }
        }
    }

    async fn start(&self, reservation: Reservation) -> Result<Box<Instance>, Stopped> {
        let clock = CallClock::default();
        let mut starting = pin!(Instance::new(&self.blueprint, reservation, clock.clone()));
        let mut long = None;
        poll_fn(|cx| {
            let progress = starting.as_mut().poll(cx);
            if !clock.is_interrupted() {
                long = None;
            } else if long.is_none() {
                long = Some((Counted::new(&self.long_starts), RingOnDrop(&self.budget)));
            }
            progress
        })
        .await
    }

    /// One more start would only slow these down, and each waiting call would begin its own.
    fn is_busy_starting(&self) -> bool {
        self.long_starts.load(SeqCst) >= self.shelves.len()
    }

    /// Keeps the instance for another call, unless it is spent or another stage needs its room.
    pub fn put_back(&self, worker: usize, mut instance: Box<Instance>) {
        let anyone_blocked = || self.budget.blocked_pools.load(SeqCst) > 0;
        if !instance.is_reusable()
            || (anyone_blocked() && self.must_give_way(self.seats().saturating_sub(1)))
        {
            return;
        }
        instance.release_spare_memory();
        let mut idle = self.shelves[worker].0.lock();
        // Asked under the lock, or the instance could slip in behind the last clearing.
        if self.is_retired() {
            return;
        }
        idle.instances.push(instance);
        drop(idle);
        if anyone_blocked() {
            self.budget.freed.notify_waiters();
        }
    }

    async fn wait_in_line(&self, worker: usize, need: Need) -> Grant {
        let _first = self.line.lock().await;
        if let Some(grant) = self.grant(worker, need) {
            return grant;
        }
        // Declared first, so that it rings after this pool has stopped counting as blocked.
        let _unblocking = RingOnDrop(&self.budget);
        let _blocked = (
            Counted::new(&self.blocked),
            Counted::new(&self.budget.blocked_pools),
        );
        loop {
            let mut freed = pin!(self.budget.freed.notified());
            freed.as_mut().enable();
            if let Some(grant) = self.grant(worker, need) {
                return grant;
            }
            freed.await;
        }
    }

    fn grant(&self, worker: usize, need: Need) -> Option<Grant> {
        if need == Need::Any {
            if let Some(instance) = self.take_idle(worker) {
                return Some(Grant::Idle(instance));
            }
        } else if self.is_full() {
            drop(self.take_idle(worker));
        }
        let permits = self.permits();
        let _issuing = permits.map(|permits| permits.lock());
        if self.is_full() {
            return None;
        }
        let mut grant = self.spare_or_room(need)?;
        let reservation = match &mut grant {
            Grant::Idle(spare) => spare.reservation(),
            Grant::Room(reservation) => reservation,
        };
        reservation.permit = permits.map(Permits::issue);
        Some(grant)
    }

    fn spare_or_room(&self, need: Need) -> Option<Grant> {
        if let Some(spare) = (need != Need::WholeLimit)
            .then(|| self.take_spare())
            .flatten()
        {
            return Some(Grant::Idle(spare));
        }
        if self.is_busy_starting() || self.must_give_way(self.seats()) {
            return None;
        }
        self.budget
            .reserve(self.cost(need), &self.seats)
            .map(Grant::Room)
    }

    fn cost(&self, need: Need) -> Cost {
        let Blueprint { stage, plugin, .. } = &*self.blueprint;
        let bytes = if need == Need::WholeLimit {
            stage.memory
        } else {
            self.starting_bytes.load(SeqCst)
        };
        Cost {
            bytes,
            mappings: 3 + 4 * plugin.memories,
        }
    }

    /// Whether a stage with fewer than `seats` instances is waiting for room. The poorest goes
    /// first, or a busy stage would keep the whole budget, and starve the next one in its chain.
    fn must_give_way(&self, seats: usize) -> bool {
        self.budget.pools().iter().any(|other| {
            let waits_for_room =
                other.blocked.load(SeqCst) > 0 && !other.is_full() && !other.is_busy_starting();
            !std::ptr::eq(&**other, self) && waits_for_room && other.seats() < seats
        })
    }

    /// Instances that exist, idle or not.
    pub fn seats(&self) -> usize {
        self.seats.load(SeqCst)
    }

    /// From any shelf, that worker's first.
    pub(super) fn take_idle(&self, worker: usize) -> Option<Box<Instance>> {
        self.shelves[worker..]
            .iter()
            .chain(&self.shelves[..worker])
            .find_map(Shelf::pop)
    }

    /// Ends the instances that no call has used since the last sweep, but for one per worker.
    pub(super) fn drop_unused(&self) {
        self.drop_spares();
        for shelf in &self.shelves {
            let mut idle = shelf.0.lock();
            let count = idle.fewest_since_sweep.saturating_sub(1);
            let unused: Vec<_> = idle.instances.drain(..count).collect();
            idle.fewest_since_sweep = idle.instances.len();
            drop(idle);
            drop(unused);
        }
    }
}

impl Shelf {
    fn pop(&self) -> Option<Box<Instance>> {
        let mut idle = self.0.lock();
        let instance = idle.instances.pop();
        idle.fewest_since_sweep = idle.fewest_since_sweep.min(idle.instances.len());
        instance
    }
}

/// Wakes the pools that were giving way to this one.
struct RingOnDrop<'a>(&'a Budget);

impl Drop for RingOnDrop<'_> {
    fn drop(&mut self) {
        self.0.freed.notify_waiters();
    }
}
