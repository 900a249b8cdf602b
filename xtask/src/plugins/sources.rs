//! The files that the Wasm is made from.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

const FOLDERS: [&str; 4] = ["guest-sdk/rust", "guest-sdk/wit", "plugins", "tests/guests"];
const EXTENSIONS: [&str; 3] = [".rs", ".toml", ".wit"];
/// Named alone, since a build inside the SDK's folder leaves a lock file that plays no part.
const LOCK_FILE: &str = "plugins/Cargo.lock";

/// Each file's text, by its path from the top of the repository. Both are the same on any system.
pub struct Sources(pub BTreeMap<String, String>);

impl Sources {
    pub fn read(root: &Path) -> Result<Self> {
        let mut paths = vec![LOCK_FILE.to_owned()];
        for folder in FOLDERS {
            paths.extend(
                files_under(root, folder)?
                    .into_iter()
                    .filter(|path| is_source(path)),
            );
        }
        let files = paths
            .into_iter()
            .map(|path| read_text(root, &path).map(|text| (path, text)));
        Ok(Self(files.collect::<Result<_>>()?))
    }
}

fn is_source(path: &str) -> bool {
    EXTENSIONS.iter().any(|extension| path.ends_with(extension))
}

/// With Unix line endings, however Git checked it out.
pub fn read_text(root: &Path, path: &str) -> Result<String> {
    let text =
        fs::read_to_string(root.join(path)).with_context(|| format!("cannot read {path}"))?;
    Ok(text.replace("\r\n", "\n"))
}

/// Paths from `root`, leaving out hidden files and build folders.
pub fn files_under(root: &Path, folder: &str) -> Result<Vec<String>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(root.join(folder)).with_context(|| format!("cannot list {folder}"))? {
        let entry = entry?;
        let name = entry.file_name().display().to_string();
        if name.starts_with('.') || name == "target" {
            continue;
        }
        let path = format!("{folder}/{name}");
        if entry.file_type()?.is_dir() {
            paths.extend(files_under(root, &path)?);
        } else {
            paths.push(path);
        }
    }
    Ok(paths)
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// A checkout with one source file, `plugins/lib.rs`.
    pub fn checkout(source: &str) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for folder in FOLDERS {
            fs::create_dir_all(root.path().join(folder)).unwrap();
        }
        fs::write(root.path().join(LOCK_FILE), "").unwrap();
        fs::write(root.path().join("plugins/lib.rs"), source).unwrap();
        root
    }

    #[test]
    fn line_endings_and_leftovers_make_no_difference() {
        let (clean, used) = (checkout("a\nb\n"), checkout("a\r\nb\r\n"));
        fs::create_dir(used.path().join("plugins/target")).unwrap();
        for leftover in [
            "plugins/target/generated.rs",
            "guest-sdk/rust/Cargo.lock",
            "plugins/notes.md",
        ] {
            fs::write(used.path().join(leftover), "").unwrap();
        }
        assert_eq!(
            Sources::read(clean.path()).unwrap().0,
            Sources::read(used.path()).unwrap().0
        );
    }
}
