//! A peer's process, watched from outside.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tempfile::TempDir;
use wasmill_cluster::{Process, Signal};

pub struct Running {
    process: Process,
    command: Command,
    folder: TempDir,
}

impl Running {
    pub fn start(mut command: Command, folder: TempDir) -> Result<Self> {
        command
            .current_dir(&folder)
            .stderr(File::create(folder.path().join("log"))?);
        Ok(Self {
            process: Process::spawn(&mut command)?,
            command,
            folder,
        })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder().join("log")).unwrap_or_default()
    }

    pub fn cpu(&mut self) -> Result<Duration> {
        let stat = self.read_proc("stat")?;
        let (_, fields) = stat.rsplit_once(") ").context("unexpected /proc format")?;
        let ticks = fields
            .split(' ')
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
        let kib = status
            .lines()
            .find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
        Ok(kib
            .context("unexpected /proc format")?
            .trim()
            .parse::<f64>()?
            * 1024.0)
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
            bail!("the peer ended with {status}:\n{}", self.log());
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
