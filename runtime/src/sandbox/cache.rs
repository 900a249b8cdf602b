//! Keeps compiled plugins on disk between runs. The folder is safe to delete at any time.

use std::fs::DirBuilder;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;

use anyhow::{Context, ensure};
use wasmtime::{Cache, CacheConfig};

/// `None` where there is no safe folder for it, and then plugins are compiled on each start.
pub fn open() -> Option<Cache> {
    let folder = dirs::cache_dir()?.join("wasmill");
    open_in(&folder)
        .inspect_err(|error| {
            tracing::warn!(
                "not caching compiled plugins in {}: {error:#}",
                folder.display()
            )
        })
        .ok()
}

fn open_in(folder: &Path) -> anyhow::Result<Cache> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)
        .context("it cannot be created")?;
    let compiled = folder.join("compiled");
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&compiled)
        .context("it cannot be written")?;
    // The cache holds machine code, so whoever can write to it is outside the sandbox.
    // SAFETY: `geteuid` takes nothing and cannot fail.
    let user = unsafe { libc::geteuid() };
    for path in [folder, &compiled] {
        let metadata = path.metadata()?;
        let private = metadata.uid() == user && metadata.mode() & 0o022 == 0;
        ensure!(
            private,
            "another user can write to it; delete it, or set XDG_CACHE_HOME"
        );
    }
    let mut config = CacheConfig::new();
    config.with_directory(compiled);
    Ok(Cache::new(config)?)
}
