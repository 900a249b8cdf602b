//! The licences of the libraries that are linked into wasmill and its built-in plugins.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::cargo::cargo;
use crate::toolchain::capture;

const NAMES: [&str; 5] = ["LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE"];
/// Deep enough for the C library that a `-sys` crate carries.
const DEPTH: usize = 4;

pub fn gather(host: &str) -> Result<String> {
    let mut libraries = dependencies("Cargo.toml", host, |name| name == "wasmill")?;
    libraries.extend(dependencies("plugins/Cargo.toml", "wasm32-wasip2", |_| {
        true
    })?);

    let mut notices = String::from("wasmill is built from these libraries.\n\n");
    let mut texts = BTreeMap::<String, BTreeSet<&str>>::new();
    for (library, (licence, folder)) in &libraries {
        writeln!(notices, "{library}: {licence}")?;
        for file in licence_files(folder, DEPTH)? {
            let text = String::from_utf8_lossy(&fs::read(file)?).trim().to_owned();
            texts.entry(text).or_default().insert(library);
        }
    }
    for (text, users) in texts {
        let users = Vec::from_iter(users).join(", ");
        writeln!(notices, "\n{}\nFrom {users}:\n\n{text}", "=".repeat(80))?;
    }
    Ok(notices)
}

/// The licence and folder of each published crate that the chosen members need, by its name and
/// version. Build dependencies count, since OpenSSL's source comes as one.
fn dependencies(
    manifest: &str,
    platform: &str,
    is_chosen: impl Fn(&str) -> bool,
) -> Result<BTreeMap<String, (String, PathBuf)>> {
    let mut command = cargo("metadata --locked --format-version=1");
    command.args(["--manifest-path", manifest, "--filter-platform", platform]);
    let metadata: Value = serde_json::from_str(&capture(&mut command)?)?;
    let packages: BTreeMap<_, _> = items(&metadata["packages"]).map(by_id).collect();
    let nodes: BTreeMap<_, _> = items(&metadata["resolve"]["nodes"]).map(by_id).collect();

    let members = items(&metadata["workspace_members"]).map(text);
    let mut pending: Vec<_> = members
        .filter(|id| is_chosen(text(&packages[id]["name"])))
        .collect();
    let mut reached = BTreeSet::new();
    while let Some(id) = pending.pop() {
        if reached.insert(id) {
            let is_needed = |dependency: &&Value| {
                items(&dependency["dep_kinds"]).any(|kind| kind["kind"] != "dev")
            };
            let needed = items(&nodes[id]["deps"]).filter(is_needed);
            pending.extend(needed.map(|dependency| text(&dependency["pkg"])));
        }
    }
    let published = reached
        .iter()
        .map(|id| packages[id])
        .filter(|package| !package["source"].is_null());
    let describe = |package: &Value| {
        let name = format!("{} {}", text(&package["name"]), text(&package["version"]));
        let licence = package["license"]
            .as_str()
            .unwrap_or("see its licence file");
        let folder = Path::new(text(&package["manifest_path"])).parent();
        let folder =
            folder.with_context(|| format!("`cargo metadata` gave no folder for {name}"))?;
        Ok((name, (licence.to_owned(), folder.to_owned())))
    };
    published.map(describe).collect()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn by_id(value: &Value) -> (&str, &Value) {
    (text(&value["id"]), value)
}

fn licence_files(folder: &Path, depth: usize) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_uppercase();
        if entry.file_type()?.is_dir() {
            if depth > 1 {
                files.extend(licence_files(&entry.path(), depth - 1)?);
            }
        } else if NAMES.iter().any(|known| name.starts_with(known)) && !name.ends_with(".RS") {
            files.push(entry.path());
        }
    }
    Ok(files)
}
