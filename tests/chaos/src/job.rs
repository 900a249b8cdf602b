//! One run's topics and group, and the processes that work on them.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, TopicPartitionList};
use tempfile::TempDir;
use wasmill_cluster::{Cluster, Process, Signal};

use crate::PATIENCE;

pub const PARTITIONS: i32 = 6;
/// The broker's, under KIP-848. Under the classic protocol it is shorter.
pub const SESSION_TIMEOUT: Duration = Duration::from_secs(6);
const PLUGIN: &[u8] = include_bytes!("../../guests/built/chaos.wasm");

#[derive(Clone, Copy, Debug)]
pub enum Protocol {
    Classic,
    Kip848,
}

/// Which records the stage delivers, and sets a timer for: those whose `seq` is a multiple.
#[derive(Clone, Copy)]
pub struct Every {
    pub delivery: usize,
    pub timer: usize,
}

pub struct Job {
    pub brokers: String,
    /// The group, and the start of each topic's name.
    pub name: String,
    folder: TempDir,
}

/// A process that can be started again.
pub struct Worker {
    command: Command,
    process: Process,
    log: PathBuf,
}

impl Job {
    pub fn new(cluster: &Cluster, name: &str) -> Result<Self> {
        let job = Self {
            brokers: cluster.bootstrap(),
            name: name.into(),
            folder: TempDir::with_prefix("wasmill-chaos-")?,
        };
        let admin: AdminClient<DefaultClientContext> = job.client().create()?;
        let names = [job.topic("in"), job.topic("out")];
        let topics = names
            .each_ref()
            .map(|name| NewTopic::new(name, PARTITIONS, TopicReplication::Fixed(-1)));
        let runtime = tokio::runtime::Builder::new_current_thread().build()?;
        for result in runtime.block_on(admin.create_topics(&topics, &AdminOptions::new()))? {
            result.map_err(|(name, code)| anyhow!("cannot create {name}: {code}"))?;
        }
        Ok(job)
    }

    pub fn topic(&self, suffix: &str) -> String {
        format!("{}.{suffix}", self.name)
    }

    pub fn client(&self) -> ClientConfig {
        client(&self.brokers)
    }

    /// `more` holds other tables.
    pub fn configure(
        &self,
        protocol: Protocol,
        points: &str,
        Every { delivery, timer }: Every,
        more: &str,
    ) -> Result<()> {
        let Self {
            brokers,
            name,
            folder,
        } = self;
        let group = match protocol {
            Protocol::Classic => "session.timeout.ms = 4000, heartbeat.interval.ms = 300",
            Protocol::Kip848 => "group.protocol = 'consumer'",
        };
        let config = format!(
            "kafka = {{ brokers = '{brokers}', client = {{ transaction.timeout.ms = 6000, {group} }} }}
             upstreams.points.url = 'http://{points}'
             {more}
             [[pipeline]]
             name = '{name}'
             input = '{name}.in'
             output = '{name}.out'
             dedup.id = 'json:/seq'
             [[pipeline.stage]]
             name = 'orders'
             plugin = 'chaos.wasm'
             upstreams = ['points']
             concurrency = 100
             settings = {{ deliver_every = {delivery}, timer_every = {timer} }}"
        );
        fs::write(folder.path().join("chaos.wasm"), PLUGIN)?;
        Ok(fs::write(folder.path().join("wasmill.toml"), config)?)
    }

    /// Processes of one `machine` share a cache and a log.
    pub fn command(&self, program: &Path, machine: &str, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.args(arguments.split(' ')).current_dir(&self.folder);
        command.env("XDG_CACHE_HOME", self.folder.path().join(machine));
        command
    }

    pub fn start(&self, program: &Path, machine: &str, arguments: &str) -> Result<Worker> {
        let (mut command, log) = (
            self.command(program, machine, arguments),
            self.folder.path().join(format!("{machine}.log")),
        );
        let process = Process::spawn(command.stderr(File::create(&log)?))?;
        Ok(Worker {
            command,
            process,
            log,
        })
    }

    pub fn delete_state_cache(&self, machine: &str) {
        drop(fs::remove_dir_all(
            self.folder.path().join(machine).join("wasmill/state"),
        ));
    }

    /// Finishes all input, and the timers that are due.
    pub fn drain(&self, wasmill: &Path, machine: &str) -> Result<()> {
        let mut worker = self.start(wasmill, machine, "run wasmill.toml --drain")?;
        let status = worker.process.wait(PATIENCE);
        ensure!(
            status.as_ref().is_ok_and(|status| status.success()),
            "the drain ended with {status:?}:\n{}",
            worker.last_words()
        );
        Ok(())
    }

    /// The sum of the group's offsets. `None` if Kafka cannot tell at the moment.
    pub fn committed(&self) -> Option<i64> {
        // A new client each time, since an idle one may never find a coordinator that has moved.
        let mut config = self.client();
        config
            .set("group.id", &self.name)
            .set("isolation.level", "read_uncommitted");
        let (client, mut partitions): (BaseConsumer, _) =
            (config.create().ok()?, TopicPartitionList::new());
        partitions.add_partition_range(&self.topic("in"), 0, PARTITIONS - 1);
        let commits = client
            .committed_offsets(partitions, Duration::from_secs(3))
            .ok()?;
        Some(
            commits
                .elements()
                .iter()
                .filter_map(|commit| commit.offset().to_raw())
                .map(|offset| offset.max(0))
                .sum(),
        )
    }
}

pub fn client(brokers: &str) -> ClientConfig {
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", brokers)
        .set("reconnect.backoff.max.ms", "1000")
        .set("metadata.recovery.strategy", "none");
    config
}

impl Worker {
    pub fn signal(&self, signal: Signal) -> Result<()> {
        self.process.signal(signal)
    }

    pub fn kill(&mut self) -> Result<()> {
        self.process.kill()
    }

    pub fn stop(&mut self) -> Result<()> {
        self.signal(Signal::Terminate)?;
        self.process.wait(Duration::from_secs(30)).map(drop)
    }

    pub fn start_again(&mut self) -> Result<()> {
        self.process = Process::spawn(self.command.stderr(File::create(&self.log)?))?;
        Ok(())
    }

    /// Starts it again, as a supervisor would, if a fault made it give up while it was starting.
    /// Any other exit is an error.
    pub fn supervise(&mut self) -> Result<()> {
        let Some(status) = self.process.exit_status()? else {
            return Ok(());
        };
        let words = self.last_words();
        let was_running = fs::read_to_string(&self.log)?.contains("partition assigned");
        ensure!(
            status.code() == Some(1) && !was_running,
            "a process ended by itself, with {status}:\n{words}"
        );
        eprintln!("a process could not start, and tries again:\n{words}");
        self.start_again()
    }

    /// The end of the log of its present life.
    pub fn last_words(&self) -> String {
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(12)..].join("\n")
    }
}
