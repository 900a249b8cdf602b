//! One partition's cache, for one spell of owning it.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use wasmill_core::message::Key;

use super::disk::Disk;
use super::schedule::Schedule;
use super::store::Shared;
use super::table::{SyncPoint, Table};
use super::{Changes, Value, footprint};

/// How far ahead the schedule is filled, which must outlast the keeper's other chores.
const LOOK_AHEAD_MS: i64 = 4_000;
/// Index entries read at a time, which bounds the schedule when millions are overdue.
const PAGE: usize = 8_192;

pub struct PartitionState {
    /// With none, every change stays unwritten.
    stored: Option<(Arc<Disk>, Table)>,
    shared: Arc<Shared>,
    memory: Mutex<Memory>,
    /// Held while changes are on their way to disk, when they are in neither place.
    writing: Mutex<()>,
    closed: AtomicBool,
    holds_nothing: AtomicBool,
}

#[derive(Default)]
struct Memory {
    /// Committed, and not yet on disk. A key that changes often is written once.
    unwritten: Changes,
    unwritten_bytes: usize,
    unwritten_since: Option<Instant>,
    sync_point: Option<SyncPoint>,
    schedule: Schedule,
    /// Until then the schedule stays empty, or it would collect all that was ever due.
    restored: bool,
}

impl PartitionState {
    pub(super) fn new(
        stored: Option<(Arc<Disk>, Table)>,
        shared: Arc<Shared>,
        sync_point: Option<SyncPoint>,
    ) -> Self {
        let mut schedule = Schedule::default();
        if stored.is_none() {
            schedule.extend((i64::MAX, Key::new()), std::iter::empty());
        }
        Self {
            stored,
            shared,
            memory: Mutex::new(Memory {
                sync_point,
                schedule,
                ..Memory::default()
            }),
            writing: Mutex::new(()),
            closed: AtomicBool::new(false),
            holds_nothing: AtomicBool::new(true),
        }
    }

    pub fn sync_point(&self) -> Option<SyncPoint> {
        self.memory.lock().sync_point
    }

    /// If so, the partition must be restored again.
    pub fn is_unusable(&self) -> bool {
        self.closed.load(SeqCst) || self.is_broken()
    }

    fn is_broken(&self) -> bool {
        self.stored
            .as_ref()
            .is_some_and(|(disk, _)| disk.is_broken())
    }

    fn on_disk<T>(&self, work: impl FnOnce(&Table) -> anyhow::Result<T>) -> anyhow::Result<T> {
        let (disk, table) = self.stored.as_ref().context("the state has no disk")?;
        disk.guard(|| work(table))
    }

    /// Whether a lookup can be spared, as it always can for a pipeline that never writes state.
    pub fn holds_nothing(&self) -> bool {
        self.holds_nothing.load(SeqCst)
    }

    /// Ends the restore, with all of it flushed, and starts the timers.
    pub fn begin_service(&self, holds_anything: bool) {
        self.holds_nothing.store(!holds_anything, SeqCst);
        self.memory.lock().restored = true;
        self.shared.wake_keeper();
    }

    /// Reads the disk alone, if there is one. Whoever makes a change keeps its [`Value`] until that has it.
    pub fn read(&self, key: &[u8]) -> anyhow::Result<Option<Value>> {
        let entry = if self.closed.load(SeqCst) {
            None
        } else if self.stored.is_none() {
            let memory = self.memory.lock();
            memory
                .unwritten
                .get(key)
                .filter(|entry| !entry.value.is_empty())
                .cloned()
        } else {
            self.on_disk(|table| table.get(key))?
        };
        // Checked after the read, which a newer owner of the table may have overtaken.
        ensure!(!self.is_unusable(), "the state cache was closed");
        Ok(entry.map(|entry| entry.value))
    }

    /// The committed records whose keys begin so; about the first `limit`, if there are more.
    pub fn with_prefix(&self, prefix: &[u8], limit: usize) -> anyhow::Result<BTreeMap<Key, Value>> {
        let _writing = self.writing.lock();
        let mut found: BTreeMap<_, _> =
            self.on_disk(|table| table.with_prefix(prefix).take(limit).collect())?;
        let unwritten = &self.memory.lock().unwritten;
        let newer = unwritten.iter().filter(|(key, _)| key.starts_with(prefix));
        found.extend(newer.map(|(key, entry)| (key.clone(), entry.value.clone())));
        found.retain(|_, value| !value.is_empty());
        Ok(found)
    }

    /// Takes changes that Kafka has committed.
    pub fn apply(
        &self,
        changes: impl IntoIterator<Item = (Key, super::Entry)>,
        sync_point: Option<SyncPoint>,
    ) {
        let mut memory = self.memory.lock();
        if self.closed.load(SeqCst) {
            return;
        }
        let Memory {
            unwritten,
            schedule,
            ..
        } = &mut *memory;
        let (mut added, mut removed, mut due_sooner) = (0, 0, false);
        for (key, entry) in changes {
            let old = unwritten.get(&key);
            removed += old.map_or(0, |old| footprint(&key, &old.value));
            added += footprint(&key, &entry.value);
            due_sooner |= schedule.set(&key, old.and_then(|old| old.due_ms), entry.due_ms);
            unwritten.insert(key, entry);
        }
        memory.unwritten_bytes = memory.unwritten_bytes + added - removed;
        memory.unwritten_since.get_or_insert_with(Instant::now);
        memory.sync_point = sync_point.or(memory.sync_point);
        self.shared.account(added, removed);
        if due_sooner {
            self.shared.changed.notify_one();
        }
    }

    /// The bytes that wait to be written, and since when.
    pub(super) fn unwritten(&self) -> Option<(usize, Instant)> {
        let memory = self.memory.lock();
        Some((memory.unwritten_bytes, memory.unwritten_since?))
    }

    pub fn flush(&self) -> anyhow::Result<()> {
        self.write(false)
    }

    /// Flushes, and leaves the table to its next owner.
    pub(super) fn close(&self) {
        // A failure has been logged, and the next owner rebuilds.
        drop(self.write(true));
    }

    fn write(&self, close: bool) -> anyhow::Result<()> {
        let _writing = self.writing.lock();
        let mut memory = self.memory.lock();
        let was_closed = self.closed.fetch_or(close, SeqCst);
        let (changes, bytes) = (
            mem::take(&mut memory.unwritten),
            mem::take(&mut memory.unwritten_bytes),
        );
        let (any, sync_point) = (memory.unwritten_since.take().is_some(), memory.sync_point);
        drop(memory);
        if !changes.is_empty() {
            self.holds_nothing.store(false, SeqCst);
        }
        let written = if any && !self.is_broken() {
            self.on_disk(|table| table.write(&changes, sync_point))
        } else {
            Ok(())
        };
        self.shared.account(0, bytes);
        if written.is_err() {
            self.shared.changed.notify_one();
        }
        written?;
        ensure!(
            !was_closed && !self.is_broken(),
            "the state cache was closed"
        );
        Ok(())
    }

    pub fn next_due_ms(&self) -> Option<i64> {
        self.memory.lock().schedule.next_due_ms()
    }

    /// Nothing that is yet to be taken falls due before this.
    pub fn clear_until_ms(&self) -> i64 {
        self.memory.lock().schedule.clear_until_ms()
    }

    /// Offers the keys that fell due before `as_of_ms` to `take`, in order, until it returns false.
    pub fn take_due(&self, as_of_ms: i64, mut take: impl FnMut(Key) -> bool) {
        let schedule = &mut self.memory.lock().schedule;
        while schedule.take(as_of_ms).is_some_and(&mut take) {}
        if schedule.len() < PAGE / 2 && schedule.horizon().0 < as_of_ms {
            self.shared.wake_keeper();
        }
    }

    /// Moves what will soon be due from the index to the schedule.
    pub(super) fn look_ahead(&self, now_ms: i64) -> anyhow::Result<()> {
        let _writing = self.writing.lock();
        let from = {
            let Memory {
                schedule, restored, ..
            } = &*self.memory.lock();
            if !restored
                || schedule.len() >= PAGE / 2
                || schedule.horizon().0 > now_ms + LOOK_AHEAD_MS / 2
            {
                return Ok(());
            }
            schedule.horizon().clone()
        };
        let until_ms = now_ms + LOOK_AHEAD_MS;
        let mut found: Vec<_> =
            self.on_disk(|table| table.due(&from, until_ms).take(PAGE + 1).collect())?;
        let horizon = if found.len() > PAGE {
            found.swap_remove(PAGE)
        } else {
            (until_ms, Key::new())
        };

        let Memory {
            unwritten,
            schedule,
            ..
        } = &mut *self.memory.lock();
        let on_disk = found
            .into_iter()
            .filter(|(_, key)| !unwritten.contains_key(key));
        let in_memory = unwritten.iter().filter_map(|(key, entry)| {
            let due = (entry.due_ms?, key);
            ((from.0, &from.1) <= due && due < (horizon.0, &horizon.1))
                .then(|| (due.0, key.clone()))
        });
        schedule.extend(horizon.clone(), on_disk.chain(in_memory));
        // After a page that was all superseded, nothing is taken, which is what asks for the next.
        if schedule.len() < PAGE / 2 && horizon.0 < now_ms {
            self.shared.wake_keeper();
        }
        if schedule.len() > 0 || from.0 < now_ms {
            self.shared.changed.notify_one();
        }
        Ok(())
    }
}
