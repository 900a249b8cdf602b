//! The config and files with which wasmill runs a workload.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{Result, bail};

use crate::bench::Bench;
use crate::workload::{Handler, Workload};

pub const PLAIN: &[u8] = include_bytes!("../../guests/built/bench.wasm");
const COUNTER: &[u8] = include_bytes!("../../guests/built/bench-stateful.wasm");
const HTTP: &[u8] = include_bytes!("../../guests/built/bench-http.wasm");
const DEFAULT_CONCURRENCY: u64 = 1_000;
/// Longer than any run.
const TIMER_MS: u64 = 60 * 60 * 1000;

/// All defaults, but for `concurrency` where more sessions than that wait at once, and for what the workload sets.
pub fn write_project(
    folder: &Path,
    bench: &Bench,
    workload: &Workload,
    input: &str,
    output: &str,
) -> Result<()> {
    let own_plugin = |wasm| {
        fs::write(folder.join("stage.wasm"), wasm).map(|()| "plugin = \"stage.wasm\"\n".to_owned())
    };
    let mut config = String::new();
    let mut stage = match workload.handler {
        Handler::Plain => {
            let Workload {
                wait_ms,
                fail_every,
                ..
            } = workload;
            own_plugin(PLAIN)?
                + &format!("settings = {{ wait_ms = {wait_ms}, fail_every = {fail_every} }}\n")
        }
        Handler::Counter { state_bytes, timer } => {
            let mut stage = own_plugin(COUNTER)?;
            writeln!(stage, "settings.pad_bytes = {state_bytes}")?;
            if timer {
                writeln!(stage, "settings.timer_ms = {TIMER_MS}")?;
            }
            stage
        }
        Handler::Http => {
            let url = bench.service.url(workload.wait_ms);
            writeln!(config, "[upstreams.mock]\nurl = {url:?}")?;
            own_plugin(HTTP)? + "upstreams = [\"mock\"]\n"
        }
        Handler::Nothing => bail!("{} has no stage", workload.name),
        Handler::Nlu => {
            fs::write(folder.join("intents.toml"), &bench.intents)?;
            "plugin = \"builtin:nlu\"\nsettings.intents = \"${file:intents.toml}\"\n".into()
        }
    };
    if workload.fail_every > 0 {
        writeln!(stage, "retry.base = '1ms'")?;
    }
    if let Some(workers) = workload.workers {
        writeln!(config, "[runtime]\nworkers = {workers}")?;
    }
    if workload.wait_ms > 0 && workload.sessions > DEFAULT_CONCURRENCY {
        writeln!(stage, "concurrency = {}", workload.sessions)?;
    }
    writeln!(
        config,
        "[[pipeline]]\nname = {output:?}\ninput = {input:?}\noutput = {output:?}"
    )?;
    for index in 0..workload.stages {
        write!(
            config,
            "[[pipeline.stage]]\nname = \"stage{index}\"\n{stage}"
        )?;
    }
    Ok(fs::write(folder.join("wasmill.toml"), config)?)
}
