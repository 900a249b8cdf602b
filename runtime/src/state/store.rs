//! A pipeline's cache as a whole. It touches the disk only once a partition needs it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::Thread;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use wasmill_core::state::Expiry;

use super::disk::Disk;
use super::loader::{self, Loaders, Lookup};
use super::table::{SyncPoint, Table};
use super::{PartitionState, keeper};
use crate::config::{DEFAULT_DEDUP_WINDOW, Pipeline};
use crate::limits::UNWRITTEN_STATE_BYTES;
use crate::metrics::RestoreMetrics;

/// What a store's partitions share.
#[derive(Default)]
pub(super) struct Shared {
    unwritten_bytes: AtomicUsize,
    keeper: OnceLock<Thread>,
    /// Rung when something falls due sooner, or a partition becomes unusable.
    pub changed: Notify,
}

impl Shared {
    pub fn wake_keeper(&self) {
        self.keeper.get().inspect(|keeper| keeper.unpark());
    }

    pub fn account(&self, added: usize, removed: usize) {
        self.unwritten_bytes.fetch_add(added, Relaxed);
        self.unwritten_bytes.fetch_sub(removed, Relaxed);
        if added > 0 && self.should_write() {
            self.wake_keeper();
        }
    }

    /// Half of the limit, so that one half fills while the other is written.
    pub fn should_write(&self) -> bool {
        self.unwritten_bytes.load(Relaxed) >= UNWRITTEN_STATE_BYTES / 2
    }
}

pub struct Store {
    pub expiry: Expiry,
    pub restores: RestoreMetrics,
    /// `None` keeps all in memory.
    folder: Option<PathBuf>,
    pub(super) shared: Arc<Shared>,
    disk: Mutex<Option<Arc<Disk>>>,
    pub(super) open: Mutex<HashMap<i32, Arc<PartitionState>>>,
    loaders: OnceLock<Loaders>,
}

impl Store {
    /// `root` holds a folder for each group.
    pub fn new(root: PathBuf, pipeline: &Pipeline) -> Arc<Self> {
        Self::at(Some(root.join(&pipeline.group)), pipeline)
    }

    /// For a test. It has no threads, so nothing in it goes by the real clock.
    pub fn in_memory(pipeline: &Pipeline) -> Arc<Self> {
        Self::at(None, pipeline)
    }

    fn at(folder: Option<PathBuf>, pipeline: &Pipeline) -> Arc<Self> {
        let millis = |duration: Duration| duration.as_millis() as i64;
        let ttls = pipeline
            .stages
            .iter()
            .filter_map(|stage| Some((stage.name.clone(), millis(stage.state_ttl?))));
        let window = pipeline
            .dedup
            .as_ref()
            .map_or(DEFAULT_DEDUP_WINDOW, |dedup| dedup.window);
        Arc::new(Self {
            expiry: Expiry {
                dedup_window_ms: millis(window),
                ttls_ms: ttls.collect(),
            },
            restores: RestoreMetrics::default(),
            folder,
            shared: Arc::default(),
            disk: Mutex::default(),
            open: Mutex::default(),
            loaders: OnceLock::new(),
        })
    }

    /// Opens a partition's table, emptied unless `is_current` accepts how far it is in step.
    /// An earlier handle to it becomes unusable.
    pub fn open(
        self: &Arc<Self>,
        partition: i32,
        is_current: impl Fn(SyncPoint) -> bool,
    ) -> anyhow::Result<Arc<PartitionState>> {
        let Some(folder) = &self.folder else {
            return Ok(Arc::new(PartitionState::new(
                None,
                self.shared.clone(),
                None,
            )));
        };
        let mut current = self.disk.lock();
        let earlier = self.open.lock().remove(&partition);
        earlier.inspect(|earlier| earlier.close());
        let disk = match current.take().filter(|disk| !disk.is_broken()) {
            Some(disk) => disk,
            None => Arc::new(Disk::claim(folder)?),
        };
        *current = Some(disk.clone());
        if self.loaders.get().is_none() {
            drop(self.shared.keeper.set(keeper::start(Arc::downgrade(self))?));
            drop(self.loaders.set(Loaders::start(self.shared.clone())?));
        }

        let (table, sync_point) = disk.guard(|| {
            let table = self.table(&disk, &partition.to_string())?;
            let sync_point = table.sync_point()?.filter(|point| is_current(*point));
            if sync_point.is_some() || table.is_unwritten() {
                return Ok((table, sync_point));
            }
            table.delete(&disk.database)?;
            Ok((self.table(&disk, &partition.to_string())?, None))
        })?;
        let state = Arc::new(PartitionState::new(
            Some((disk, table)),
            self.shared.clone(),
            sync_point,
        ));
        self.open.lock().insert(partition, state.clone());
        Ok(state)
    }

    fn table(&self, disk: &Disk, name: &str) -> anyhow::Result<Table> {
        Table::open(
            &disk.database,
            name,
            format!("{:?}", self.expiry).as_bytes(),
        )
    }

    /// Deletes the tables of partitions that have been elsewhere since `before_ms`.
    pub(super) fn forget_departed(&self, before_ms: i64) -> anyhow::Result<()> {
        let Some(disk) = &*self.disk.lock() else {
            return Ok(());
        };
        disk.guard(|| {
            for name in disk.database.list_keyspace_names() {
                let table = self.table(disk, &name)?;
                let is_open = name
                    .parse()
                    .is_ok_and(|partition| self.open.lock().contains_key(&partition));
                if !is_open
                    && table
                        .sync_point()?
                        .is_none_or(|point| point.at_ms < before_ms)
                {
                    table.delete(&disk.database)?;
                }
            }
            Ok(())
        })
    }

    /// Reads on other threads. A lookup that fails is dropped, and its partition becomes unusable.
    pub fn look_up(&self, state: Arc<PartitionState>, lookups: Vec<Lookup>) {
        match self.loaders.get() {
            Some(loaders) => loaders.send(state, lookups),
            // A store in memory has no threads, and no need of them.
            None => drop(loader::answer(state, lookups)),
        }
    }

    /// Whether the disk keeps up with the changes.
    pub fn has_room(&self) -> bool {
        self.shared.unwritten_bytes.load(Relaxed) < UNWRITTEN_STATE_BYTES
    }

    /// Waits until a partition's schedule or health may have changed.
    pub async fn changed(&self) {
        self.shared.changed.notified().await;
    }

    /// Writes all that is committed, so that the next start has little to read.
    pub fn close(&self) {
        let disk = self.disk.lock();
        let open: Vec<_> = self.open.lock().drain().collect();
        open.iter().for_each(|(_, state)| state.close());
        disk.as_ref().inspect(|disk| disk.mark_used());
    }
}
