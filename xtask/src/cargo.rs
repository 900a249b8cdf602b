//! The tasks that run Cargo on the main workspace.

use std::env;
use std::process::Command;

use anyhow::Result;
use wasmill_cluster::{Cluster, Options, TEST_BROKERS_VARIABLE};

use crate::toolchain::{capture, run};
use crate::{languages, root, target_dir};

/// Most tests wait rather than compute, so this many fit on two cores.
const TESTS_AT_ONCE: &str = "4";

/// Each with the start of the names of the tests that need it.
const NEEDED_PROGRAMS: [(&str, &str); 4] = [
    ("chromedriver", "page::"),
    ("javac", "peer::tests::java"),
    ("promtool", "admin::promtool"),
    ("pg_config", "outbox"),
];

pub fn test(args: &[String]) -> Result<()> {
    // A missing Java is reported before the long build, and the broker does not idle through it.
    wasmill_cluster::jars()?;
    run(&mut cargo("test --workspace --no-run"))?;
    let missing = languages::install()?;
    let mut unable: Vec<_> = missing
        .iter()
        .map(|language| format!("languages::{}::", language.name()))
        .collect();
    for (program, tests) in NEEDED_PROGRAMS {
        let found = capture(Command::new(program).arg("--version"));
        if !languages::tolerate(found.map(drop))? {
            unable.push(tests.into());
        }
    }

    let cluster = Cluster::start(Options::for_tests())?;
    let threads = env::var_os("RUST_TEST_THREADS").unwrap_or(TESTS_AT_ONCE.into());
    run(
        cargo("test --workspace --no-fail-fast -- --include-ignored")
            .args(unable.iter().flat_map(|name| ["--skip", name]))
            .args(args)
            .env("RUST_TEST_THREADS", threads)
            .env(TEST_BROKERS_VARIABLE, cluster.bootstrap()),
    )?;
    if !unable.is_empty() {
        // This reports them as ignored.
        run(cargo("test --workspace --tests --").args(unable))?;
    }
    Ok(())
}

pub fn lint() -> Result<()> {
    run(&mut cargo("fmt --all --check"))?;
    run(&mut cargo(
        "clippy --workspace --all-targets -- -D warnings",
    ))
}

/// Runs a program that expects wasmill beside it.
pub fn run_released(program: &str, args: &[String]) -> Result<()> {
    // Always all three, since another choice would give shared crates other features, and rebuild them.
    run(&mut cargo(
        "build --release -p wasmill -p wasmill-bench -p wasmill-chaos",
    ))?;
    run(Command::new(target_dir().join("release").join(program)).args(args))
}

pub fn cargo(args: &str) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    command.args(args.split(' ')).current_dir(root());
    command.env("CARGO_TARGET_DIR", target_dir());
    // What `cargo run` set for xtask. Build scripts that watch these would run again at each switch.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"]
            .iter()
            .any(|start| name.to_string_lossy().starts_with(start))
        {
            command.env_remove(name);
        }
    }
    command
}
