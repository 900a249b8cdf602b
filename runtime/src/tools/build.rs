//! Runs a stage's `build` command, and puts what it made in the plugin's place.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use tempfile::NamedTempFile;

use crate::config::{Build, Config};

/// Names the file that a command should write. It is in a folder of its own, so that neither a
/// running wasmill nor a file watcher sees it half written.
const OUTPUT_VARIABLE: &str = "WASMILL_OUTPUT";

/// What a build left at the plugin's path.
pub struct Built {
    pub bytes: usize,
    /// False if the plugin has the bytes that it had before.
    pub changed: bool,
}

/// The config's builds in file order. Stages that share a plugin and a command share a build.
pub fn builds(config: &Config) -> Vec<&Build> {
    let stages = config.pipelines.iter().flat_map(|each| &each.stages);
    let mut builds = Vec::new();
    for build in stages.filter_map(|stage| stage.build.as_ref()) {
        if !builds.contains(&build) {
            builds.push(build);
        }
    }
    builds
}

/// Blocks until the command ends. All that it prints goes to stderr. If it writes to
/// `$WASMILL_OUTPUT`, the plugin is replaced in one step, or on any failure not at all.
pub fn run(build: &Build) -> Result<Built> {
    let plugin = build.plugin.display();
    let before = fs::read(&build.plugin).ok();
    let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
    let output = path::absolute(scratch.path().join("plugin.wasm"))?;

    let status = Command::new("/bin/sh")
        .args(["-c", &build.command])
        .current_dir(or_here(&build.folder))
        .env(OUTPUT_VARIABLE, &output)
        .stdin(Stdio::null())
        .stdout(io::stderr())
        .status()
        .context("cannot run /bin/sh")?;
    ensure!(status.success(), "the build of {plugin} failed ({status})");

    let (wasm, in_place) = match (fs::read(&output), fs::read(&build.plugin)) {
        (Ok(wasm), _) => (wasm, false),
        (_, Ok(wasm)) => (wasm, true),
        _ => bail!(
            "the build of {plugin} wrote no plugin\n  help: have it write to \"${OUTPUT_VARIABLE}\""
        ),
    };
    ensure!(
        wasm.starts_with(b"\0asm"),
        "what the build of {plugin} wrote is not WebAssembly\n  help: check its compiler's target"
    );
    let changed = before.as_ref() != Some(&wasm);
    if changed && !in_place {
        replace(&build.plugin, &wasm).with_context(|| format!("cannot write {plugin}"))?;
    }
    Ok(Built {
        bytes: wasm.len(),
        changed,
    })
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = or_here(path.parent().unwrap_or(path));
    fs::create_dir_all(folder)?;
    // Like any new file's, and unlike a temporary one's, its mode is left to the umask.
    let mut file: NamedTempFile = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

/// The folder of a bare file name is empty, which the system does not take for the current one.
pub fn or_here(folder: &Path) -> &Path {
    if folder.as_os_str().is_empty() {
        Path::new(".")
    } else {
        folder
    }
}
