//! The programs that are compared, each in a process of its own, watched from outside.

use std::fmt::{self, Write};
use std::fs::{self, File};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use tempfile::TempDir;
use wasmill::topics::kafka::client::Consumer;
use wasmill_cluster::{Process, Signal};

use crate::bench::Bench;
use crate::workload::Workload;

const STAGE: &[u8] = include_bytes!("../../guests/built/bench.wasm");
const DEFAULT_CONCURRENCY: u64 = 1_000;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Peer {
    Bare,
    Wasmill,
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Bare {
            "bare loop"
        } else {
            "wasmill"
        })
    }
}

pub struct Running {
    process: Process,
    folder: TempDir,
    offsets: Consumer,
    input: String,
}

impl Peer {
    pub const ALL: [Self; 2] = [Self::Bare, Self::Wasmill];

    /// The peer's group is named after its output.
    pub fn start(
        self,
        bench: &Bench,
        workload: &Workload,
        input: &str,
        output: &str,
    ) -> Result<Running> {
        let folder = TempDir::with_prefix("wasmill-bench-")?;
        let this_program = std::env::current_exe()?;
        let mut command = match self {
            Self::Bare => {
                let mut command = Command::new(this_program);
                command.args([
                    "bare",
                    input,
                    output,
                    &workload.stages.to_string(),
                    &workload.wait_ms.to_string(),
                ]);
                command
            }
            Self::Wasmill => {
                fs::write(folder.path().join("stage.wasm"), STAGE)?;
                fs::write(
                    folder.path().join("wasmill.toml"),
                    config(workload, input, output)?,
                )?;
                let mut command = Command::new(this_program.with_file_name("wasmill"));
                command.args(["run", "wasmill.toml"]);
                command
            }
        };
        command
            .args(["--brokers", &bench.bootstrap()])
            .current_dir(&folder)
            .stderr(File::create(folder.path().join("log"))?);
        let offsets = Consumer::new(&bench.cluster.settings.fetcher(output))?;
        Ok(Running {
            process: Process::spawn(&mut command)?,
            folder,
            offsets,
            input: input.into(),
        })
    }
}

/// All defaults, but for `concurrency` where more sessions than that wait at once.
fn config(workload: &Workload, input: &str, output: &str) -> Result<String> {
    let mut text =
        format!("[[pipeline]]\nname = {output:?}\ninput = {input:?}\noutput = {output:?}\n");
    for stage in 0..workload.stages {
        writeln!(
            text,
            "[[pipeline.stage]]\nname = \"stage{stage}\"\nplugin = \"stage.wasm\"\nsettings.wait_ms = {}",
            workload.wait_ms
        )?;
        if workload.wait_ms > 0 && workload.sessions > DEFAULT_CONCURRENCY {
            writeln!(text, "concurrency = {}", workload.sessions)?;
        }
    }
    Ok(text)
}

impl Running {
    pub fn cpu(&mut self) -> Result<Duration> {
        let stat = self.read_proc("stat")?;
        let fields = stat
            .rsplit_once(") ")
            .context("unexpected /proc format")?
            .1
            .split(' ');
        let ticks = fields
            .skip(11)
            .take(2)
            .map(str::parse::<u64>)
            .sum::<Result<u64, _>>()?;
        // Linux reports user and system time in hundredths of a second.
        Ok(Duration::from_millis(ticks * 10))
    }

    pub fn peak_bytes(&mut self) -> Result<f64> {
        let status = self.read_proc("status")?;
        let peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        Ok(peak
            .context("unexpected /proc format")?
            .trim()
            .parse::<f64>()?
            * 1024.0)
    }

    pub fn committed(&self, partitions: &[i32]) -> Result<Vec<i64>> {
        let commits = self
            .offsets
            .commits(&self.input, partitions, Duration::from_secs(30))?;
        Ok(commits
            .into_iter()
            .map(|commit| commit.map_or(0, |commit| commit.offset))
            .collect())
    }

    pub fn stop(mut self) -> Result<()> {
        self.process.signal(Signal::Terminate)?;
        self.process.wait(Duration::from_secs(30))?;
        Ok(())
    }

    fn read_proc(&mut self, file: &str) -> Result<String> {
        if let Some(status) = self.process.exit_status()? {
            bail!(
                "the peer ended with {status}:\n{}",
                fs::read_to_string(self.folder.path().join("log"))?
            );
        }
        Ok(fs::read_to_string(format!(
            "/proc/{}/{file}",
            self.process.pid()
        ))?)
    }
}
