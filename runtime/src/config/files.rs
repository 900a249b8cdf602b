//! The files that a config was made from, and whether they have changed since.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Differs after any write or replacement. It follows symbolic links, so it also differs when a
/// link on the way is swapped, as Kubernetes does for a ConfigMap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    inode: (u64, u64),
    pub bytes: u64,
    changed: (i64, i64),
}

impl Stamp {
    /// `None` if there is no regular file.
    pub fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok().filter(|file| file.is_file())?;
        Some(Self {
            inode: (file.dev(), file.ino()),
            bytes: file.len(),
            // Unlike the time of modification, no program can set this back.
            changed: (file.ctime(), file.ctime_nsec()),
        })
    }
}

/// Each path with its stamp from before it was read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Files(pub BTreeMap<PathBuf, Option<Stamp>>);

impl Files {
    pub fn note(&mut self, path: &Path) {
        self.0.entry(path.into()).or_insert_with(|| Stamp::of(path));
    }

    pub fn have_changed(&self) -> bool {
        self.0.iter().any(|(path, stamp)| Stamp::of(path) != *stamp)
    }
}
