//! A project that `wasmill new` has made in an empty folder, away from the checkout.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;
use wasmill_cluster::{cache_folder, output_of};

use crate::{Language, sdk_folder};

pub struct Project {
    wasmill: PathBuf,
    language: Language,
    folder: TempDir,
}

impl Project {
    /// Has no toolchain yet, unless the machine does.
    pub fn new(wasmill: &Path, language: Language) -> Result<Self> {
        // Build scripts must bear a space in the path.
        let folder = TempDir::with_prefix("wasmill project ")?;
        let project = Self {
            wasmill: wasmill.into(),
            language,
            folder,
        };
        output_of(
            project
                .wasmill()?
                .args(["new", ".", "--lang", language.name()]),
        )?;
        Ok(project)
    }

    /// Stands in for the install command that a first build prints. See [`Language::install`].
    pub fn with_toolchain(self) -> Result<Self> {
        let name = match self.language {
            Language::Python | Language::C => ".venv",
            Language::Js => "node_modules",
            Language::Rust | Language::Go => return Ok(self),
        };
        symlink(sdk_folder().join(name).canonicalize()?, self.path(name))?;
        Ok(self)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The binary, to be run in the project's folder.
    pub fn wasmill(&self) -> Result<Command> {
        let mut command = Command::new(&self.wasmill);
        command
            .current_dir(&self.folder)
            // Shared, so that the Rust SDK's dependencies are compiled once.
            .env("CARGO_TARGET_DIR", cache_folder()?.join("projects"))
            .env_remove("WASMILL_LOG");
        Ok(command)
    }

    pub fn build(&self) -> Result<()> {
        output_of(self.wasmill()?.args(["build", "wasmill.toml"])).map(drop)
    }

    /// Puts the conformance guest in the place of the project's handler, and builds it.
    pub fn build_conformance_guest(&self) -> Result<()> {
        let (name, source) = (self.language.name(), self.language.source());
        let guest = fs::read(sdk_folder().join("conformance").join(name).join(source))?;
        fs::write(self.path(source), guest)?;
        self.build()
    }
}
