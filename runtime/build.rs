//! Lists the SDKs and templates that `wasmill new` writes, so that the binary carries them.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

const FOLDERS: [&str; 8] = [
    "c",
    "go",
    "js",
    "python",
    "rust",
    "scripts",
    "templates",
    "wit",
];
/// What building inside an SDK's folder leaves there.
const LEFTOVERS: [&str; 4] = ["Cargo.lock", "__pycache__", "node_modules", "target"];

fn main() -> io::Result<()> {
    let folder = |variable| PathBuf::from(env::var_os(variable).expect("Cargo sets it"));
    let sdk = folder("CARGO_MANIFEST_DIR").join("../guest-sdk");
    let mut paths = Vec::new();
    for name in FOLDERS {
        println!("cargo::rerun-if-changed=../guest-sdk/{name}");
        list(&sdk, name, &mut paths)?;
    }
    paths.sort();
    let entries = paths.iter().map(|path| {
        let file = format!(r#"concat!(env!("CARGO_MANIFEST_DIR"), "/../guest-sdk/", {path:?})"#);
        format!("({path:?}, include_str!({file})),\n")
    });
    let source = format!("&[\n{}]", entries.collect::<String>());
    fs::write(folder("OUT_DIR").join("guest_sdk.rs"), source)
}

fn list(sdk: &Path, folder: &str, paths: &mut Vec<String>) -> io::Result<()> {
    for entry in fs::read_dir(sdk.join(folder))? {
        let entry = entry?;
        let name = entry.file_name().display().to_string();
        if LEFTOVERS.contains(&name.as_str()) || (name.starts_with('.') && name != ".gitignore") {
            continue;
        }
        let path = format!("{folder}/{name}");
        if entry.file_type()?.is_dir() {
            list(sdk, &path, paths)?;
        } else {
            paths.push(path);
        }
    }
    Ok(())
}
