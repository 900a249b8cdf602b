//! The SDKs' toolchains, installed inside `guest-sdk/`, and projects that are built with them.

mod project;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use wasmill_cluster::output_of;

pub use project::Project;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Rust,
    Python,
    Js,
    Go,
    C,
}

impl Language {
    pub const ALL: [Self; 5] = [Self::Rust, Self::C, Self::Go, Self::Python, Self::Js];

    /// As `wasmill new` and the folders of `guest-sdk/` have it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Rust => "rust",
            Self::Python => "python",
            Self::Js => "js",
            Self::Go => "go",
            Self::C => "c",
        }
    }

    /// The file of a project that holds its handler.
    pub fn source(self) -> &'static str {
        match self {
            Self::Rust => "src/lib.rs",
            Self::Python => "plugin.py",
            Self::Js => "plugin.ts",
            Self::Go => "plugin.go",
            Self::C => "plugin.c",
        }
    }

    /// Fetches what it takes to build and lint. It needs rustup, Python, Node.js or Go for that.
    pub fn install(self) -> Result<()> {
        let installed = match self {
            Self::Rust => run(&[
                "rustc",
                "--print",
                "target-libdir",
                "--target",
                "wasm32-wasip2",
            ])
            .and_then(|folder| match Path::new(folder.trim()).is_dir() {
                true => Ok(()),
                false => run(&["rustup", "target", "add", "wasm32-wasip2"]).map(drop),
            }),
            Self::Python | Self::C => fill(".venv", "requirements.txt", || {
                run(&["python3", "-m", "venv", "--clear", ".venv"])?;
                run(&[
                    ".venv/bin/pip",
                    "install",
                    "--requirement",
                    "requirements.txt",
                ])
            }),
            Self::Js => fill("node_modules", "package-lock.json", || {
                run(&["npm", "ci", "--no-audit"])
            }),
            // In the SDK's folder, an older Go fetches the release that its go.mod asks for.
            Self::Go => run(&["go", "-C", "go", "version"]).map(drop),
        };
        installed.with_context(|| format!("cannot get the toolchain for {}", self.name()))
    }
}

pub fn sdk_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../guest-sdk")
}

/// Runs `install`, unless `folder` was last filled from the same `list`.
fn fill(folder: &str, list: &str, install: impl FnOnce() -> Result<String>) -> Result<()> {
    let (wanted, receipt) = (
        fs::read(sdk_folder().join(list))?,
        sdk_folder().join(folder).join(".installed"),
    );
    if fs::read(&receipt).ok().as_ref() != Some(&wanted) {
        eprintln!("Installing what guest-sdk/{list} lists into guest-sdk/{folder}");
        install()?;
        fs::write(receipt, wanted)?;
    }
    Ok(())
}

fn run(words: &[&str]) -> Result<String> {
    let program = if words[0].contains('/') {
        sdk_folder().join(words[0])
    } else {
        words[0].into()
    };
    output_of(
        Command::new(program)
            .args(&words[1..])
            .current_dir(sdk_folder()),
    )
}
