//! Writes a new project: a plugin, its config and test, and the SDK that it is built with.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, bail};
use clap::ValueEnum;

use super::Usage;

/// The text files of `guest-sdk/`, by their paths within it. `build.rs` lists them.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/guest_sdk.rs"));

#[derive(Clone, Copy, ValueEnum)]
pub enum Language {
    Rust,
    Python,
    /// JavaScript or TypeScript
    #[value(aliases = ["javascript", "ts", "typescript"])]
    Js,
    Go,
    C,
}

impl Language {
    /// Of its folders in `guest-sdk/`.
    fn name(self) -> &'static str {
        match self {
            Self::Rust => "rust",
            Self::Python => "python",
            Self::Js => "js",
            Self::Go => "go",
            Self::C => "c",
        }
    }

    /// The file that holds the handler.
    pub fn source(self) -> &'static str {
        match self {
            Self::Rust => "src/lib.rs",
            Self::Python => "plugin.py",
            Self::Js => "plugin.ts",
            Self::Go => "plugin.go",
            Self::C => "plugin.c",
        }
    }
}

/// Refuses a folder that has anything visible in it, and overwrites nothing.
pub fn create(folder: &Path, language: Language) -> Result<()> {
    let files = project(language);
    let shown = folder.display();
    let mut entries = match fs::read_dir(folder) {
        Ok(entries) => entries.flatten().map(|entry| entry.file_name()).collect(),
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        Err(error) => bail!(Usage(format!(
            "cannot use {shown}: {error}\n  help: name a new or empty folder"
        ))),
    };
    entries.sort();
    if let Some(entry) = entries.iter().find(|name| {
        !name.as_encoded_bytes().starts_with(b".") || files.iter().any(|(path, _)| *name == &**path)
    }) {
        bail!(Usage(format!(
            "{shown} is not empty: it has {entry:?}\n  help: name a new or empty folder"
        )));
    }
    for (path, text) in files {
        let path = folder.join(path);
        fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| fs::write(&path, text))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// Each file's path in the project, and its text.
fn project(language: Language) -> Vec<(String, String)> {
    let name = language.name();
    let places = [
        ("templates/all/".to_owned(), String::new()),
        (format!("templates/{name}/"), String::new()),
        (format!("{name}/"), format!("sdk/{name}/")),
        ("wit/".to_owned(), "sdk/wit/".to_owned()),
        ("scripts/".to_owned(), "sdk/scripts/".to_owned()),
    ];
    let mut files = Vec::new();
    for (from, to) in places {
        for (path, text) in FILES {
            let Some(path) = path.strip_prefix(&from) else {
                continue;
            };
            files.push(match path.strip_suffix(".tmpl") {
                Some(path) => (format!("{to}{path}"), text.replace("{{language}}", name)),
                None => (format!("{to}{path}"), (*text).to_owned()),
            });
        }
    }
    files
}
