//! Child processes that do not outlive their parent.

use std::ffi::OsStr;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

#[derive(Clone, Copy, Debug)]
#[repr(i32)]
pub enum Signal {
    Terminate = libc::SIGTERM,
    Quit = libc::SIGQUIT,
    Hangup = libc::SIGHUP,
    Freeze = libc::SIGSTOP,
    Thaw = libc::SIGCONT,
}

/// A child that is killed when this is dropped, and when this process dies, even by `kill -9`.
pub struct Process {
    child: Child,
    /// `None` once the child is reaped, since its id may then be reused.
    watchdog: Option<Watchdog>,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let child = command.spawn().with_context(|| cannot_run(command))?;
        let mut process = Self {
            child,
            watchdog: None,
        };
        process.watchdog = Some(Watchdog::killing(process.pid())?);
        Ok(process)
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        ensure!(self.watchdog.is_some(), "the process has already exited");
        // SAFETY: `kill` touches no memory, and the id is that of our own unreaped child.
        let result = unsafe { libc::kill(self.pid() as libc::pid_t, signal as i32) };
        ensure!(result == 0, io::Error::last_os_error());
        Ok(())
    }

    /// `kill -9`, and waits until the process is gone.
    pub fn kill(&mut self) -> Result<()> {
        self.watchdog = None;
        self.child.kill()?;
        self.child.wait()?;
        Ok(())
    }

    /// `None` while the process runs.
    pub fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        let status = self.child.try_wait()?;
        if status.is_some() {
            self.watchdog = None;
        }
        Ok(status)
    }

    pub fn wait(&mut self, limit: Duration) -> Result<ExitStatus> {
        let start = Instant::now();
        loop {
            if let Some(status) = self.exit_status()? {
                return Ok(status);
            }
            ensure!(start.elapsed() < limit, "still running after {limit:?}");
            sleep(Duration::from_millis(10));
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.kill();
    }
}

/// Runs a command to its end and returns its standard output. A failure carries all it printed.
pub fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| cannot_run(command))?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    ensure!(
        output.status.success(),
        "{command:?} failed ({}):\n{stdout}{}",
        output.status,
        String::from_utf8_lossy(&output.stderr),
    );
    Ok(stdout.into_owned())
}

fn cannot_run(command: &Command) -> String {
    format!("cannot run `{}`", command.get_program().display())
}

/// A shell that cleans up if this process dies without running destructors. Dropping it calls
/// the clean-up off.
///
/// It waits for the end of a pipe that only we hold open. `PR_SET_PDEATHSIG` would not do: it
/// fires when the spawning *thread* ends, and only Linux has it.
pub(crate) struct Watchdog(Child);

impl Watchdog {
    fn killing(pid: u32) -> Result<Self> {
        Self::start(r#"read -r _; kill -9 "$1""#, pid.to_string().as_ref())
    }

    pub(crate) fn removing(folder: &Path) -> Result<Self> {
        // The pause lets the other watchdogs first kill whatever writes to the folder.
        Self::start(r#"read -r _; sleep 1; rm -rf "$1""#, folder.as_ref())
    }

    fn start(script: &str, argument: &OsStr) -> Result<Self> {
        let shell = Command::new("sh")
            .args(["-c", script, "wasmill-watchdog"])
            .arg(argument)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Out of reach of the Ctrl-C that ends its parent.
            .process_group(0)
            .spawn();
        Ok(Self(shell.context("cannot run `sh`")?))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
