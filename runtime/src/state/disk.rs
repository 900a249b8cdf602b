//! One process's database, among those that processes of the same group keep on this machine.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::panic;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use anyhow::Context;
use fjall::Database;

use crate::limits::STATE_BLOCK_CACHE_BYTES;

pub struct Disk {
    pub database: Database,
    path: PathBuf,
    broken: AtomicBool,
}

impl Disk {
    /// Takes over the most recently used database that no other process holds, or starts one.
    pub fn claim(folder: &Path) -> anyhow::Result<Self> {
        let claim = || {
            // Session state is users' data.
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(folder)?;
            let mut existing: Vec<_> = fs::read_dir(folder)?
                .flatten()
                .map(|entry| entry.path())
                .collect();
            existing.retain(|path| path.extension().is_some_and(|extension| extension == "db"));
            existing.sort_by_cached_key(|path| {
                fs::metadata(path.join("used"))
                    .and_then(|file| file.modified())
                    .ok()
            });
            for path in existing.into_iter().rev() {
                match Self::open(&path) {
                    Ok(disk) => return Ok(disk),
                    Err(error) if matches!(error.downcast_ref(), Some(fjall::Error::Locked)) => {}
                    Err(error) => discard(&path, &error),
                }
            }
            Self::create(folder)
        };
        claim().with_context(|| {
            format!("cannot keep a state cache in {}; set XDG_CACHE_HOME to a writable folder with room", folder.display())
        })
    }

    /// Made under another name, so that no other process takes it for a damaged one meanwhile.
    fn create(folder: &Path) -> anyhow::Result<Self> {
        let unfinished = folder.join(format!("{:016x}", fastrand::u64(..)));
        drop(Self::open(&unfinished)?);
        let path = unfinished.with_extension("db");
        fs::rename(unfinished, &path)?;
        Self::open(&path)
    }

    fn open(path: &Path) -> anyhow::Result<Self> {
        let open = || {
            Database::builder(path)
                .cache_size(STATE_BLOCK_CACHE_BYTES as u64)
                .open()
        };
        // fjall asserts some of what it reads back.
        let database = panic::catch_unwind(open)
            .ok()
            .context("its files contradict each other")??;
        let disk = Self {
            database,
            path: path.into(),
            broken: AtomicBool::new(false),
        };
        disk.mark_used();
        Ok(disk)
    }

    pub fn mark_used(&self) {
        // This only guides the choice above.
        drop(fs::write(self.path.join("used"), b"."));
    }

    pub fn is_broken(&self) -> bool {
        self.broken.load(SeqCst)
    }

    /// Gives the whole database up if `work` fails, since nothing in it can then be trusted.
    pub fn guard<T>(&self, work: impl FnOnce() -> anyhow::Result<T>) -> anyhow::Result<T> {
        let result = panic::catch_unwind(panic::AssertUnwindSafe(work))
            .ok()
            .context("its files contradict each other");
        result.flatten().inspect_err(|error| {
            if !self.broken.swap(true, SeqCst) {
                discard(&self.path, error);
            }
        })
    }
}

fn discard(path: &Path, cause: &anyhow::Error) {
    tracing::warn!(
        "rebuilding the state cache in {} from Kafka: {cause:#}",
        path.display()
    );
    drop(fs::remove_dir_all(path).or_else(|_| fs::remove_file(path)));
}
