//! Builds, checks, tests and lints the guest code: the SDK, the built-in plugins and the test
//! guests. Their Wasm is committed, so that building wasmill needs no Wasm target.

mod compile;
mod fingerprint;
mod sources;
mod staging;

use std::fs;

use anyhow::{Context, Result, ensure};

use crate::root;
use crate::toolchain::{Toolchain, capture, run};
use compile::{ARTIFACTS, TARGETS};
use fingerprint::Fingerprint;
use sources::Sources;
pub use sources::files_under;
use staging::Staging;

const WORKSPACE_MANIFEST: &str = "plugins/Cargo.toml";
const FINGERPRINT: &str = "plugins/fingerprint.txt";
const REBUILD: &str = "run `cargo xtask plugins`, and commit what it writes";

/// Rewrites the committed Wasm files and their fingerprint.
pub fn build() -> Result<()> {
    let toolchain = Toolchain::default();
    toolchain
        .add_targets(&TARGETS)
        .context("cannot get the Wasm targets")?;
    // Brings the lock file up to date with the manifests; the staged build may not change it.
    let mut cargo = toolchain.command("cargo");
    capture(
        cargo
            .current_dir(root())
            .args(["fetch", "--manifest-path", WORKSPACE_MANIFEST]),
    )?;

    let sources = Sources::read(&root())?;
    for (path, wasm) in compile::all(&Staging::new(&sources, &toolchain)?)? {
        fs::write(root().join(path), &wasm).with_context(|| format!("cannot write {path}"))?;
        eprintln!("wrote {path} ({} KiB)", wasm.len() / 1024);
    }
    let fingerprint = Fingerprint::take(&root(), &sources, toolchain.compiler()?);
    fs::write(root().join(FINGERPRINT), fingerprint.to_string())
        .with_context(|| format!("cannot write {FINGERPRINT}"))
}

/// Fails unless the committed Wasm files match their source.
pub fn check() -> Result<()> {
    let recorded = fs::read_to_string(root().join(FINGERPRINT))
        .ok()
        .as_deref()
        .and_then(Fingerprint::parse);
    let recorded =
        recorded.with_context(|| format!("{FINGERPRINT} is missing or damaged; {REBUILD}"))?;
    let sources = Sources::read(&root())?;
    let changed = recorded.changes(&root(), &sources);
    ensure!(
        changed.is_empty(),
        "changed since the Wasm was built: {}; {REBUILD}",
        changed.join(", ")
    );

    let toolchain = Toolchain::with(&recorded.compiler);
    let toolchain = match toolchain.and_then(|found| found.add_targets(&TARGETS).map(|()| found)) {
        Ok(toolchain) => toolchain,
        Err(reason) => {
            eprintln!(
                "plugins: the fingerprint matches. Skipped rebuilding to compare bytes: {reason:#}"
            );
            return Ok(());
        }
    };
    for (path, wasm) in compile::all(&Staging::new(&sources, &toolchain)?)? {
        ensure!(
            fs::read(root().join(path))? == wasm,
            "{path} differs from a fresh build; {REBUILD}"
        );
    }
    eprintln!(
        "plugins: the fingerprint matches, and rustc {} rebuilt all {} Wasm files byte for byte",
        recorded.compiler.release,
        ARTIFACTS.len()
    );
    Ok(())
}

/// Runs the native unit tests and doc tests.
pub fn test() -> Result<()> {
    let toolchain = Toolchain::default();
    let staging = Staging::new(&Sources::read(&root())?, &toolchain)?;
    run(staging.cargo("test").arg("--workspace"))
}

/// Checks formatting, and runs Clippy natively and for each Wasm target that can be had.
pub fn lint() -> Result<()> {
    let toolchain = Toolchain::default();
    let sources = Sources::read(&root())?;
    let mut rustfmt = toolchain.command("rustfmt");
    rustfmt
        .current_dir(root())
        .args(["--check", "--edition=2024"]);
    run(rustfmt.args(sources.0.keys().filter(|path| path.ends_with(".rs"))))?;

    let staging = Staging::new(&sources, &toolchain)?;
    let clippy = |args: &[&str]| {
        run(staging
            .cargo("clippy")
            .arg("--workspace")
            .args(args)
            .args(["--", "-D", "warnings"]))
    };
    clippy(&["--all-targets"])?;
    for target in TARGETS {
        match toolchain.add_targets(&[target]) {
            Ok(()) => clippy(&["--target", target])?,
            Err(reason) => eprintln!("plugins: skipped Clippy for {target}: {reason:#}"),
        }
    }
    Ok(())
}
