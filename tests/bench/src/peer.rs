//! The programs that are compared, each in a process of its own, watched from outside.

use std::fmt;
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use tempfile::TempDir;
use wasmill::topics::kafka::client::Consumer;
use wasmill_cluster::{Process, Signal};

use crate::bench::Bench;
use crate::stage;
use crate::workload::{Handler, PARTITIONS, Workload};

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
    command: Command,
    folder: TempDir,
    offsets: Consumer,
    input: String,
}

impl Peer {
    pub const ALL: [Self; 2] = [Self::Bare, Self::Wasmill];

    pub fn can_run(self, workload: &Workload) -> bool {
        self == Self::Wasmill || workload.handler == Handler::Plain
    }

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
                stage::write_project(folder.path(), bench, workload, input, output)?;
                let mut command = Command::new(this_program.with_file_name("wasmill"));
                command.args(["run", "wasmill.toml"]);
                command
            }
        };
        command
            .args(["--brokers", &bench.bootstrap()])
            .current_dir(&folder)
            .env("XDG_CACHE_HOME", folder.path())
            .stderr(File::create(folder.path().join("log"))?);
        let offsets = Consumer::new(&bench.cluster.settings.fetcher(output))?;
        Ok(Running {
            process: Process::spawn(&mut command)?,
            command,
            folder,
            offsets,
            input: input.into(),
        })
    }
}

/// Runs wasmill in `folder`, with an empty cache, and with its log in the file `log`.
pub fn run_config(bench: &Bench, folder: &Path, config: &str) -> Result<Process> {
    fs::write(folder.join("wasmill.toml"), config)?;
    let mut command = Command::new(std::env::current_exe()?.with_file_name("wasmill"));
    command
        .args(["run", "wasmill.toml", "--brokers", &bench.bootstrap()])
        .current_dir(folder)
        .env("XDG_CACHE_HOME", folder.join("cache"))
        .stderr(File::create(folder.join("log"))?);
    Process::spawn(&mut command)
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
        self.memory("VmHWM:")
    }

    pub fn resident_bytes(&mut self) -> Result<f64> {
        self.memory("VmRSS:")
    }

    fn memory(&mut self, field: &str) -> Result<f64> {
        let status = self.read_proc("status")?;
        let peak = status
            .lines()
            .find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
        Ok(peak
            .context("unexpected /proc format")?
            .trim()
            .parse::<f64>()?
            * 1024.0)
    }

    pub fn committed(&self) -> Result<Vec<i64>> {
        let partitions: Vec<_> = (0..PARTITIONS).collect();
        let commits = self
            .offsets
            .commits(&self.input, &partitions, Duration::from_secs(30))?;
        Ok(commits
            .into_iter()
            .map(|commit| commit.map_or(0, |commit| commit.offset))
            .collect())
    }

    pub fn stop(&mut self) -> Result<()> {
        self.process.signal(Signal::Terminate)?;
        self.process.wait(Duration::from_secs(30))?;
        Ok(())
    }

    pub fn kill(&mut self) -> Result<()> {
        self.process.kill()
    }

    pub fn start_again(&mut self) -> Result<()> {
        self.process = Process::spawn(&mut self.command)?;
        Ok(())
    }

    pub fn ensure_alive(&mut self) -> Result<()> {
        if let Some(status) = self.process.exit_status()? {
            bail!(
                "the peer ended with {status}:\n{}",
                fs::read_to_string(self.folder.path().join("log"))?
            );
        }
        Ok(())
    }

    fn read_proc(&mut self, file: &str) -> Result<String> {
        self.ensure_alive()?;
        Ok(fs::read_to_string(format!(
            "/proc/{}/{file}",
            self.process.pid()
        ))?)
    }
}
