//! A copy of the guest workspace with every crate under its root.
//!
//! Cargo hashes the absolute path of a crate outside the workspace root into symbol names, so
//! Wasm built in the checkout would differ from one checkout to the next. In the copy the SDK is
//! also a member of the workspace, and so is tested and linted with the rest.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use super::WORKSPACE_MANIFEST;
use super::sources::{Sources, files_under, read_text};
use crate::toolchain::Toolchain;
use crate::{root, target_dir};

/// The SDK's doc tests include it. It has no effect on the Wasm, so it is not among the sources.
const MANUAL: &str = "docs/writing-stages.md";
const TREE: &str = "workspace";

pub struct Staging<'a> {
    pub toolchain: &'a Toolchain,
    folder: PathBuf,
}

impl<'a> Staging<'a> {
    pub fn new(sources: &Sources, toolchain: &'a Toolchain) -> Result<Self> {
        let mut files: BTreeMap<_, _> = sources
            .0
            .iter()
            .map(|(path, text)| relocate(path, text))
            .collect();
        files.extend([relocate(MANUAL, &read_text(&root(), MANUAL)?)]);

        let staging = Self {
            toolchain,
            folder: target_dir().join("guests"),
        };
        staging
            .sync(&files)
            .with_context(|| format!("cannot copy the sources to {}", staging.folder.display()))?;
        Ok(staging)
    }

    /// Leaves unchanged files alone, so that Cargo does not rebuild them.
    fn sync(&self, files: &BTreeMap<String, String>) -> Result<()> {
        for (path, text) in files {
            let path = self.folder.join(path);
            if fs::read_to_string(&path).ok().as_ref() != Some(text) {
                fs::create_dir_all(path.parent().expect("a file is in a folder"))?;
                fs::write(path, text)?;
            }
        }
        for path in files_under(&self.folder, TREE)? {
            if !files.contains_key(&path) {
                fs::remove_file(self.folder.join(path))?;
            }
        }
        Ok(())
    }

    pub fn cargo(&self, subcommand: &str) -> Command {
        let mut cargo = self.toolchain.command("cargo");
        cargo
            .current_dir(self.folder.join(TREE))
            .env("CARGO_TARGET_DIR", self.build_dir());
        cargo.args([subcommand, "--locked"]);
        cargo
    }

    pub fn build_dir(&self) -> PathBuf {
        self.folder.join("build")
    }
}

/// `plugins/` becomes the root, and the folders beside it move inside.
fn relocate(path: &str, text: &str) -> (String, String) {
    let text = match path {
        WORKSPACE_MANIFEST => text.replace("\"../", "\""),
        _ if path.ends_with("/Cargo.toml") => text.replace("../plugins\"", "..\""),
        _ => text.to_owned(),
    };
    (
        format!("{TREE}/{}", path.strip_prefix("plugins/").unwrap_or(path)),
        text,
    )
}
