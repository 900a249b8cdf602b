//! Finds a Rust toolchain that can build Wasm, with rustup's help where there is one.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// The default is the toolchain that runs this program.
#[derive(Default)]
pub struct Toolchain {
    rustup_name: Option<String>,
}

/// What decides the bytes that a compiler writes.
#[derive(PartialEq)]
pub struct Compiler {
    pub release: String,
    pub commit: String,
    /// Cargo hashes it into symbol names, by way of the procedural macros that it builds.
    pub host: String,
}

impl Toolchain {
    /// A toolchain with exactly that compiler, which rustup installs if need be.
    pub fn with(wanted: &Compiler) -> Result<Self> {
        let current = Self::default().compiler()?;
        if current == *wanted {
            return Ok(Self::default());
        }
        let Compiler { release, host, .. } = wanted;
        ensure!(
            current.host == *host,
            "the files were built on {host}, and this is {}",
            current.host
        );

        let named = Self {
            rustup_name: Some(release.clone()),
        };
        if named.compiler().is_err() {
            rustup(&[
                "toolchain",
                "install",
                release,
                "--profile",
                "minimal",
                "--no-self-update",
            ])?;
        }
        ensure!(
            named.compiler()? == *wanted,
            "rustup's {release} is not the rustc that built the files"
        );
        Ok(named)
    }

    /// Installs those of `targets` that are missing.
    pub fn add_targets(&self, targets: &[&str]) -> Result<()> {
        let libraries = self.sysroot()?.join("lib/rustlib");
        let mut missing = targets.to_vec();
        missing.retain(|target| !libraries.join(target).join("lib").is_dir());
        if missing.is_empty() {
            return Ok(());
        }
        let mut args = vec!["target", "add"];
        if let Some(name) = &self.rustup_name {
            args.extend(["--toolchain", name]);
        }
        args.extend(missing);
        rustup(&args)
    }

    pub fn compiler(&self) -> Result<Compiler> {
        let version = capture(self.command("rustc").arg("-vV"))?;
        let field = |label: &str| {
            let value = version.lines().find_map(|line| line.strip_prefix(label));
            value
                .map(String::from)
                .with_context(|| format!("`rustc -vV` printed no {label:?}"))
        };
        Ok(Compiler {
            release: field("release: ")?,
            commit: field("commit-hash: ")?,
            host: field("host: ")?,
        })
    }

    pub fn sysroot(&self) -> Result<PathBuf> {
        Ok(capture(self.command("rustc").args(["--print", "sysroot"]))?
            .trim()
            .into())
    }

    /// One of the toolchain's programs, such as `cargo`.
    pub fn command(&self, program: &str) -> Command {
        let Some(name) = &self.rustup_name else {
            return Command::new(program);
        };
        let mut command = Command::new("rustup");
        command.args(["run", name, program]);
        command
    }
}

fn rustup(args: &[&str]) -> Result<()> {
    run(Command::new("rustup").args(args))
}

/// Runs `command` in the foreground. An error gives the command line, for the user to repeat.
pub fn run(command: &mut Command) -> Result<()> {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let line = words
        .map(|word| word.to_string_lossy())
        .collect::<Vec<_>>()
        .join(" ");
    let status = command
        .status()
        .with_context(|| format!("cannot run `{line}`"))?;
    ensure!(status.success(), "`{line}` failed ({status})");
    Ok(())
}

/// Runs `command` for its standard output.
pub fn capture(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command
        .output()
        .with_context(|| format!("cannot run {program}"))?;
    ensure!(
        output.status.success(),
        "{program} failed: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8(output.stdout)?)
}
