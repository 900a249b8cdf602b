//! Runs the wasmill binary, and watches it from outside.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, PipeWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;
use wasmill_cluster::{Process, Signal};

use super::log::Log;
use super::{Call, DEADLINE, Record, wait_until};

/// For a mistake that users must hear of in seconds, not after a client's long time-out.
pub const SOON: Duration = Duration::from_secs(25);

const LINES_SHOWN_ON_FAILURE: usize = 60;

/// A command line that has not been started, with a folder of its own to run in.
pub struct Invocation {
    command: Command,
    folder: TempDir,
    keyboard: RefCell<Option<PipeWriter>>,
}

/// A wasmill process. Dropping it kills it and, if the test is failing, prints its log.
pub struct Mill {
    process: RefCell<Process>,
    log: RefCell<Log>,
    peak_memory: Cell<Option<usize>>,
    invocation: Invocation,
}

/// Shared so that each guest is compiled once. State is cached by group, which is a test's own.
pub(super) fn shared_cache() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache")
}

impl Invocation {
    pub fn new() -> Self {
        let folder = TempDir::with_prefix("wasmill-test-").unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_wasmill"));
        command
            .current_dir(&folder)
            .env("XDG_CACHE_HOME", shared_cache())
            .env_remove("WASMILL_LOG")
            .stdin(Stdio::null());
        Self {
            command,
            folder,
            keyboard: None.into(),
        }
    }

    pub fn with_config(subcommand: &str, text: &str) -> Self {
        let invocation = Self::new().file("wasmill.toml", text);
        invocation.args(subcommand.split(' ').chain(["wasmill.toml"]))
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Puts a file in the folder that the command runs in.
    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    pub fn stdin(mut self, content: impl AsRef<[u8]>) -> Self {
        self = self.file("stdin", content);
        let file = File::open(self.folder.path().join("stdin")).unwrap();
        self.command.stdin(file);
        self
    }

    /// Feeds these records through standard input, in `--format records`.
    pub fn records(self, records: &[Record]) -> Self {
        let lines: String = records.iter().map(Record::to_line).collect();
        self.args(["--format", "records"]).stdin(lines)
    }

    /// Keeps standard input open, for [`Mill::type_in`].
    pub fn typed_into(mut self) -> Self {
        let (reader, writer) = io::pipe().unwrap();
        self.command.stdin(reader);
        self.keyboard = Some(writer).into();
        self
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn start(mut self) -> Mill {
        let path = |name| self.folder.path().join(name);
        self.command.stdout(File::create(path("stdout")).unwrap());
        self.command.stderr(File::create(path("stderr")).unwrap());
        Mill {
            log: Log::open(&path("stderr")).into(),
            process: Process::spawn(&mut self.command).unwrap().into(),
            peak_memory: None.into(),
            invocation: self,
        }
    }

    #[track_caller]
    pub fn exits_with(self, code: i32) -> Mill {
        let mill = self.start();
        mill.exits_within(DEADLINE, code);
        mill
    }

    #[track_caller]
    pub fn soon_exits_with(self, code: i32) -> Mill {
        let mill = self.start();
        mill.exits_within(SOON, code);
        mill
    }
}

impl Mill {
    pub fn signal(&self, signal: Signal) {
        self.process.borrow().signal(signal).unwrap();
    }

    pub fn pid(&self) -> u32 {
        self.process.borrow().pid()
    }

    /// The folder that it runs in.
    pub fn folder(&self) -> &Path {
        self.invocation.folder()
    }

    pub fn type_in(&self, text: &str) {
        let mut keyboard = self.invocation.keyboard.borrow_mut();
        keyboard
            .as_mut()
            .unwrap()
            .write_all(text.as_bytes())
            .unwrap();
    }

    /// Ends the input, and waits for a clean exit.
    #[track_caller]
    pub fn finish_typing(&self) {
        self.invocation.keyboard.take();
        self.exits_within(DEADLINE, 0);
    }

    /// `kill -9`.
    pub fn kill(&self) {
        self.process.borrow_mut().kill().unwrap();
    }

    /// SIGTERM, and a clean exit.
    #[track_caller]
    pub fn stop(&self) {
        self.signal(Signal::Terminate);
        self.exits_within(DEADLINE, 0);
    }

    #[track_caller]
    pub fn exits_within(&self, limit: Duration, code: i32) {
        let start = Instant::now();
        wait_until("wasmill to exit", || {
            self.exit_status().is_some() || start.elapsed() > limit
        });
        let Some(status) = self.exit_status() else {
            panic!("wasmill still runs after {limit:?}");
        };
        assert_eq!(status.code(), Some(code), "wasmill ended with {status}");
    }

    /// Fails at once, rather than at the deadline, if the process exits first.
    #[track_caller]
    pub fn wait_until(&self, what: &str, mut condition: impl FnMut() -> bool) {
        wait_until(what, || {
            let status = self.exit_status();
            let met = condition();
            assert!(met || status.is_none(), "{status:?} while awaiting {what}");
            met
        });
    }

    #[track_caller]
    pub fn wait_for_partitions(&self, count: usize) {
        let what = format!("{count} assigned partitions");
        self.wait_until(&what, || self.owned_partitions().len() == count);
    }

    #[track_caller]
    pub fn wait_for_calls(&self, count: usize) {
        let what = format!("{count} calls");
        self.wait_until(&what, || self.log().trace.calls.len() >= count);
    }

    pub fn owned_partitions(&self) -> BTreeSet<i32> {
        self.log().owned_partitions()
    }

    /// The probe's calls, in the order in which they started.
    pub fn calls(&self) -> Vec<Call> {
        self.calls_where(|_| true)
    }

    pub fn calls_where(&self, wanted: impl Fn(&Call) -> bool) -> Vec<Call> {
        let log = self.log();
        let calls = log.trace.calls.iter();
        calls.filter(|call| wanted(call)).cloned().collect()
    }

    pub fn calls_for(&self, offset: i64) -> Vec<Call> {
        self.calls_where(|call| call.offset == offset)
    }

    #[track_caller]
    pub fn assert_no_session_overlapped(&self) {
        assert!(!self.calls().is_empty(), "no call was traced");
        let overlap = self.log().trace.overlaps.first().cloned();
        assert!(overlap.is_none(), "ran beside its session: {overlap:?}");
    }

    /// Without the probe's traces.
    pub fn stderr(&self) -> String {
        self.log().lines.join("\n")
    }

    /// Ignores case.
    #[track_caller]
    pub fn assert_says(&self, text: &str) {
        let said = self.stderr().to_lowercase().contains(&text.to_lowercase());
        assert!(said, "stderr lacks {text:?}");
    }

    #[track_caller]
    pub fn assert_never_prints(&self, text: &str) {
        let printed = self.stdout() + &self.stderr();
        assert!(!printed.contains(text), "{text:?} was printed");
    }

    pub fn has_error(&self, text: &str) -> bool {
        self.log().has_error(text)
    }

    /// A figure from the `stopped` lines, such as `retries`.
    pub fn total(&self, field: &str) -> u64 {
        self.log().total(field)
    }

    /// A figure from the lines with this text, added up.
    pub fn sum(&self, text: &str, field: &str) -> u64 {
        self.log().sum(text, field)
    }

    /// How many records of the state topic it read, over all partitions.
    pub fn restored_records(&self) -> u64 {
        self.log().sum("state restored", "records")
    }

    pub fn stdout(&self) -> String {
        fs::read_to_string(self.invocation.folder.path().join("stdout")).unwrap()
    }

    /// Standard output, which must hold nothing but records.
    pub fn printed(&self) -> Vec<Record> {
        let stdout = self.stdout();
        let whole_lines = stdout.split_inclusive('\n').filter(|l| l.ends_with('\n'));
        whole_lines
            .map(|line| Record::from_line(line).unwrap_or_else(|| panic!("not a record: {line}")))
            .collect()
    }

    /// The most bytes that the process had resident, up to when it was last seen alive.
    pub fn peak_memory(&self) -> usize {
        self.exit_status();
        self.peak_memory.get().expect("Linux's /proc")
    }

    /// Also notes the peak memory, which cannot be read once the process is gone.
    fn exit_status(&self) -> Option<ExitStatus> {
        let mut process = self.process.borrow_mut();
        let status = process.exit_status().unwrap();
        if status.is_none() {
            let peak = peak_resident_bytes(process.pid());
            self.peak_memory.set(peak.or(self.peak_memory.get()));
        }
        status
    }

    fn log(&self) -> RefMut<'_, Log> {
        let mut log = self.log.borrow_mut();
        log.catch_up();
        log
    }
}

impl Drop for Mill {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return;
        }
        // Not through `Log`: a malformed line may be the reason for the panic.
        let stderr = fs::read(self.invocation.folder.path().join("stderr")).unwrap_or_default();
        let stderr = String::from_utf8_lossy(&stderr);
        let (traces, lines): (Vec<_>, Vec<_>) = stderr.lines().partition(|l| l.contains("TRACE "));
        let args: Vec<_> = self.invocation.command.get_args().collect();
        eprintln!("--- the end of the stderr of wasmill {args:?}");
        for (lines, shown) in [(lines, LINES_SHOWN_ON_FAILURE), (traces, 10)] {
            for line in &lines[lines.len().saturating_sub(shown)..] {
                eprintln!("{line:.500}");
            }
        }
    }
}

fn peak_resident_bytes(pid: u32) -> Option<usize> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let (_, rest) = status.split_once("VmHWM:")?;
    let kib: usize = rest.split_whitespace().next()?.parse().ok()?;
    Some(kib << 10)
}
