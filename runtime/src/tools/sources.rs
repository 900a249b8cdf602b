//! Tells when the files in a project's folder have changed in a way that calls for a build.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::config::Stamp;
use crate::limits::{MIB, WATCHED_FILES};

/// What builds write to. Hidden files and folders, and those tagged as caches, are passed over too.
const BUILD_FOLDERS: [&str; 5] = ["__pycache__", "node_modules", "target", "venv", "zig-out"];
/// Plugins, and what editors and shells leave beside the source.
const OTHER_ENDINGS: [&str; 5] = [".wasm", ".jsonl", ".log", "~", "#"];
/// A longer file is told from its last version by its length and this much of its start.
const COMPARED_BYTES: u64 = 4 * MIB as u64;

/// Goes by what files hold, since a build may write the same bytes to one each time.
#[derive(Default)]
pub struct Sources(BTreeMap<PathBuf, (Stamp, u64)>);

impl Sources {
    /// Looks again, and returns whether anything differs from the last look.
    pub fn refresh(&mut self, watched: &[PathBuf], is_source: impl Fn(&Path) -> bool) -> bool {
        let mut paths = Vec::new();
        for path in watched {
            if path.is_dir() {
                list(path, &mut paths)
            } else {
                paths.push(path.clone())
            }
        }
        if paths.len() >= WATCHED_FILES && self.0.is_empty() {
            tracing::warn!(
                "only the first {WATCHED_FILES} source files are watched; give the project a folder of its own"
            );
        }
        let files = paths.into_iter().filter(|path| is_source(path));
        let files = files.filter_map(|path| {
            let stamp = Stamp::of(&path)?;
            let digest = match self.0.get(&path) {
                Some(&(known, digest)) if known == stamp => digest,
                _ => digest(&path, stamp)?,
            };
            Some((path, (stamp, digest)))
        });
        let now = Self(files.collect());
        let differs = !now.contents().eq(self.contents());
        *self = now;
        differs
    }

    fn contents(&self) -> impl Iterator<Item = (&PathBuf, u64)> {
        self.0.iter().map(|(path, (_, digest))| (path, *digest))
    }
}

fn list(folder: &Path, paths: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name().display().to_string();
        if name.starts_with('.') || paths.len() >= WATCHED_FILES {
            continue;
        }
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            if !BUILD_FOLDERS.contains(&&*name) && !entry.path().join("CACHEDIR.TAG").exists() {
                list(&entry.path(), paths);
            }
        } else if !OTHER_ENDINGS.iter().any(|ending| name.ends_with(ending)) {
            paths.push(entry.path());
        }
    }
}

fn digest(path: &Path, stamp: Stamp) -> Option<u64> {
    let (mut bytes, mut hasher) = (Vec::new(), DefaultHasher::new());
    File::open(path)
        .ok()?
        .take(COMPARED_BYTES)
        .read_to_end(&mut bytes)
        .ok()?;
    (stamp.bytes, bytes).hash(&mut hasher);
    Some(hasher.finish())
}
