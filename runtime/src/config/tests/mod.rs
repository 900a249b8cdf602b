//! Tests of the loader as a whole.

mod accepted;
mod files;
mod hostile;
mod refused;

use std::fs;
use std::path::{Path, PathBuf};

use super::host::Host;
use super::source::Source;
use super::{Config, Problems, Stage, load_source};

/// Sets every key.
const FULL: &str = include_str!("full.toml");

/// Ends inside its stage, so that a test can append stage keys.
const MINIMAL: &str = r#"
[[pipeline]]
name = "chat"
input = "chat.in"

[[pipeline.stage]]
name = "reply"
plugin = "reply.wasm"
"#;

const HOST: Host = Host {
    variable: |name| {
        let value = match name {
            "PASSWORD" => "correct \"horse\"",
            "TOPIC" => "hidden.topic",
            "SHORT" => "§§",
            "EMPTY" => "",
            "SEVEN" => "7",
            "YES" => "true",
            "INDIRECT" => "${PASSWORD}",
            #[cfg(unix)]
            "BINARY" => return Some(std::os::unix::ffi::OsStringExt::from_vec(vec![0xff])),
            _ => return None,
        };
        Some(value.into())
    },
    memory: 2 << 30,
    cores: 4,
};

fn load_text(text: &str) -> Result<Config, Problems> {
    let source = Source::new(Path::new("conf/wasmill.toml"), text.to_owned());
    load_source(&source, &HOST)
}

fn stage_with(keys: &str) -> Stage {
    let config = load_text(&format!("{MINIMAL}{keys}")).unwrap();
    config.pipelines[0].stages[0].clone()
}

fn bad_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src/config/tests/bad")
}

/// The name and text of each config in `bad/`.
fn bad_configs() -> Vec<(String, String)> {
    let mut configs = Vec::new();
    for entry in fs::read_dir(bad_folder()).unwrap() {
        let path = entry.unwrap().path();
        if let Some(name) = path
            .file_name()
            .unwrap()
            .to_str()
            .unwrap()
            .strip_suffix(".toml")
        {
            configs.push((name.to_owned(), fs::read_to_string(&path).unwrap()));
        }
    }
    configs.sort();
    assert!(!configs.is_empty());
    configs
}
