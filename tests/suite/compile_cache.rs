//! The cache of compiled plugins saves time, and can never change a result.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::support::*;

/// Runs one turn through a copy of the guest, and returns whether it came out stamped.
fn stamps(plugin: &str, cache: &Path) -> bool {
    let outcome = Outcome::of_local(
        local(&Config::new(Stage::new("stage", "plugin.wasm")))
            .file("plugin.wasm", fs::read(guest(plugin)).unwrap())
            .env("XDG_CACHE_HOME", cache)
            .records(&[turn("a", 0)]),
    );
    only(outcome.clean_outputs()).json()["stamped"] == true
}

/// The largest file in the cache, since the others are bookkeeping.
fn compiled_code(cache: &Path) -> PathBuf {
    let files = files_under(&cache.join("wasmill")).into_iter();
    let largest = files.max_by_key(|file| file.metadata().unwrap().len());
    largest.expect("a file in the cache")
}

#[test]
fn a_second_run_reuses_the_compiled_plugin() {
    let cache = TempDir::new().unwrap();
    let written_at = || {
        assert!(stamps("module-bare", cache.path()));
        let code = compiled_code(cache.path());
        code.metadata().unwrap().modified().unwrap()
    };
    assert_eq!(written_at(), written_at());
}

#[test]
fn another_plugin_under_the_same_name_is_not_served_from_the_cache() {
    let cache = TempDir::new().unwrap();
    assert!(stamps("module-bare", cache.path()));
    assert!(!stamps("probe", cache.path()));
}

#[test]
fn a_damaged_cache_is_no_obstacle() {
    let cache = TempDir::new().unwrap();
    assert!(stamps("module-bare", cache.path()));
    fs::write(compiled_code(cache.path()), "damaged").unwrap();
    assert!(stamps("module-bare", cache.path()));
}

#[test]
fn a_cache_folder_that_cannot_be_made_is_no_obstacle() {
    let not_a_folder = tempfile::NamedTempFile::new().unwrap();
    assert!(stamps("module-bare", not_a_folder.path()));
}
