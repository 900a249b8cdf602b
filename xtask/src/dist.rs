//! `cargo xtask dist`: a release archive and its checksum.

mod notices;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};

use crate::cargo::cargo;
use crate::plugins::files_under;
use crate::toolchain::{Toolchain, capture, run};
use crate::{root, target_dir};

const PROGRAM: &str = "wasmill";
const FILES: [&str; 3] = ["README.md", "LICENSE-APACHE", "LICENSE-MIT"];
/// They keep their paths, by which the configs find their plugins and the README its pages.
const FOLDERS: [&str; 3] = ["configs", "docs", "plugins/examples"];
/// Each shell, and the name under which it looks for the script.
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "wasmill.bash"),
    ("fish", "wasmill.fish"),
    ("zsh", "_wasmill"),
];

/// Each file's bytes, by its path inside the archive's one folder.
type Contents = BTreeMap<String, Vec<u8>>;

pub fn build(binary: Option<PathBuf>, profile: &str) -> Result<()> {
    // Before the long build, which a missing file would waste.
    let mut contents = from_repository()?;
    let host = Toolchain::default().compiler()?.host;
    contents.insert(
        "THIRD-PARTY-LICENSES".into(),
        notices::gather(&host)?.into(),
    );

    let binary = match binary {
        Some(binary) => std::path::absolute(binary)?,
        None => compile(profile)?,
    };
    let version = capture(Command::new(&binary).arg("--version"))?;
    let version = version.trim().strip_prefix("wasmill ");
    let version = version.with_context(|| format!("{} is not wasmill", binary.display()))?;
    contents.extend(from_binary(&binary)?);

    let (name, folder) = (
        format!("{PROGRAM}-{version}-{host}"),
        target_dir().join("dist"),
    );
    let archive = pack(&name, &contents)?;
    try_out(&name, &archive).context("the archive does not work, and was not written")?;

    let file = format!("{name}.tar.gz");
    let checksum = format!("{}  {file}\n", hex::encode(Sha256::digest(&archive)));
    fs::create_dir_all(&folder)?;
    for (file, bytes) in [(format!("{file}.sha256"), checksum.into()), (file, archive)] {
        let path = folder.join(file);
        fs::write(&path, bytes).with_context(|| format!("cannot write {}", path.display()))?;
        println!("{}", path.display());
    }
    Ok(())
}

fn compile(profile: &str) -> Result<PathBuf> {
    run(cargo("build --locked --package wasmill --profile").arg(profile))?;
    let folder = if profile == "dev" { "debug" } else { profile };
    Ok(target_dir().join(folder).join(PROGRAM))
}

fn from_repository() -> Result<Contents> {
    let mut paths = FILES.map(String::from).to_vec();
    for folder in FOLDERS {
        paths.extend(files_under(&root(), folder)?);
    }
    let read = |path: String| {
        let bytes = fs::read(root().join(&path)).with_context(|| format!("cannot read {path}"))?;
        Ok((path, bytes))
    };
    paths.into_iter().map(read).collect()
}

fn from_binary(binary: &Path) -> Result<Contents> {
    let printed = |args: &[&str]| capture(Command::new(binary).args(args)).map(Vec::from);
    let mut contents = Contents::from([
        (PROGRAM.into(), fs::read(binary)?),
        ("wasmill.schema.json".into(), printed(&["schema"])?),
    ]);
    for (shell, file) in COMPLETIONS {
        contents.insert(
            format!("completions/{file}"),
            printed(&["completions", shell])?,
        );
    }
    Ok(contents)
}

/// Holds no time, owner or umask of this machine, so the same contents give the same bytes.
fn pack(name: &str, contents: &Contents) -> Result<Vec<u8>> {
    /// 2001-09-09. Some tools take a time of 0 for damage.
    const MODIFIED: u64 = 1_000_000_000;
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    for (path, bytes) in contents {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(if path == PROGRAM { 0o755 } else { 0o644 });
        header.set_mtime(MODIFIED);
        header.set_uid(0);
        header.set_gid(0);
        archive.append_data(&mut header, format!("{name}/{path}"), &bytes[..])?;
    }
    Ok(archive.into_inner()?.finish()?)
}

/// Unpacks it away from the checkout, and runs the tests of its configs with its binary.
fn try_out(name: &str, archive: &[u8]) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    tar::Archive::new(GzDecoder::new(archive)).unpack(&scratch)?;
    let folder = scratch.path().join(name);
    let is_config = |path: &String| {
        let text = File::open(folder.join(path)).and_then(std::io::read_to_string);
        path.ends_with(".toml") && text.is_ok_and(|text| text.contains("[[pipeline]]"))
    };
    let configs: Vec<_> = files_under(&folder, "configs")?
        .into_iter()
        .filter(is_config)
        .collect();
    ensure!(!configs.is_empty(), "it has no configs");
    for config in &configs {
        let mut test = Command::new(folder.join(PROGRAM));
        capture(test.current_dir(&folder).args(["test", config]))
            .with_context(|| format!("the tests of {config} fail"))?;
    }
    eprintln!(
        "dist: the tests of {} configs pass in the unpacked archive",
        configs.len()
    );
    Ok(())
}
