//! One broker's process, and the faults that it can be given.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::java::{java, tool};
use crate::port::{free_port, is_free};
use crate::{Credentials, Listener, Network, Options, Process, Signal, output_of, property};

const HOST: &str = "127.0.0.1";
const START_OR_STOP_LIMIT: Duration = Duration::from_secs(120);
const LOG_LINES_IN_ERRORS: usize = 30;

pub struct Broker {
    id: usize,
    folder: PathBuf,
    listeners: Vec<(Listener, u16)>,
    controller_port: u16,
    jvm_options: Vec<String>,
    process: Option<Process>,
}

impl Broker {
    /// `None` after [`kill`](Self::kill) or [`stop`](Self::stop).
    pub fn pid(&self) -> Option<u32> {
        self.process.as_ref().map(Process::pid)
    }

    /// `kill -9`.
    pub fn kill(&mut self) -> Result<()> {
        self.running()?.kill()?;
        self.process = None;
        Ok(())
    }

    /// Shuts down cleanly, and waits for the exit.
    pub fn stop(&mut self) -> Result<()> {
        let process = self.running()?;
        process.signal(Signal::Terminate)?;
        process.wait(START_OR_STOP_LIMIT)?;
        self.process = None;
        Ok(())
    }

    /// Starts a killed or stopped broker on its old data and ports, and waits until it is ready.
    pub fn restart(&mut self) -> Result<()> {
        ensure!(self.process.is_none(), "broker {} still runs", self.id);
        self.launch()?;
        self.wait_until_ready()
    }

    /// Keeps connections open but answers nothing, until [`thaw`](Self::thaw).
    pub fn freeze(&mut self) -> Result<()> {
        self.running()?.signal(Signal::Freeze)
    }

    pub fn thaw(&mut self) -> Result<()> {
        self.running()?.signal(Signal::Thaw)
    }

    /// What the broker has logged since it last started.
    pub fn log_path(&self) -> PathBuf {
        self.folder.join("broker.log")
    }

    pub(crate) fn new(id: usize, options: &Options, cluster_folder: &Path) -> Result<Self> {
        let plaintext_port = match options.port {
            Some(first) => {
                u16::try_from(usize::from(first) + id).context("the port is too high")?
            }
            None => free_port()?,
        };
        ensure!(
            is_free(plaintext_port),
            "port {plaintext_port} is in use; stop what listens there, or choose another port"
        );
        let mut listeners = vec![(Listener::Plaintext, plaintext_port)];
        if options.secure {
            for listener in Listener::SECURE {
                listeners.push((listener, free_port()?));
            }
        }
        let folder = cluster_folder.join(format!("broker-{id}"));
        fs::create_dir(&folder)?;
        Ok(Self {
            id,
            folder,
            listeners,
            controller_port: free_port()?,
            jvm_options: options.jvm_options.clone(),
            process: None,
        })
    }

    pub(crate) fn address(&self, listener: Listener) -> String {
        let found = self.listeners.iter().find(|(kind, _)| *kind == listener);
        let (_, port) = found.expect("secure listeners need `Options::secure`");
        format!("{HOST}:{port}")
    }

    pub(crate) fn voter(&self) -> String {
        format!("{}@{HOST}:{}", self.id, self.controller_port)
    }

    pub(crate) fn properties_path(&self) -> PathBuf {
        self.folder.join("server.properties")
    }

    pub(crate) fn properties(&self) -> Vec<(String, String)> {
        let mut addresses = format!("CONTROLLER://{HOST}:{}", self.controller_port);
        let mut protocols = String::from("CONTROLLER:PLAINTEXT");
        for (listener, port) in &self.listeners {
            addresses += &format!(",{}://{HOST}:{port}", listener.name());
            protocols += &format!(",{}:{}", listener.name(), listener.protocol());
        }
        vec![
            property("node.id", self.id),
            property("log.dirs", self.folder.join("data").display()),
            property("listeners", addresses),
            property("listener.security.protocol.map", protocols),
            property("controller.listener.names", "CONTROLLER"),
        ]
    }

    /// Gives its plaintext port to a proxy. Returns the properties that move the broker off it, and
    /// let the other brokers go round the proxy.
    pub(crate) fn hide_behind(&self, network: &Arc<Network>) -> Result<Vec<(String, String)>> {
        let ((_, public), hidden, controller) =
            (self.listeners[0], free_port()?, self.controller_port);
        network.forward(public, hidden)?;
        let inner = format!(
            "CONTROLLER://{HOST}:{controller},INNER://{HOST}:{}",
            free_port()?
        );
        Ok(vec![
            property("listeners", format!("{inner},PLAINTEXT://{HOST}:{hidden}")),
            property(
                "advertised.listeners",
                format!("{inner},PLAINTEXT://{HOST}:{public}"),
            ),
            property(
                "listener.security.protocol.map",
                "CONTROLLER:PLAINTEXT,INNER:PLAINTEXT,PLAINTEXT:PLAINTEXT",
            ),
            property("inter.broker.listener.name", "INNER"),
        ])
    }

    pub(crate) fn format(&self, cluster_id: &str, credentials: Option<&Credentials>) -> Result<()> {
        let scram_users = credentials.map(Credentials::format_arguments);
        output_of(
            tool("kafka.tools.StorageTool")?
                .args(["format", "--cluster-id", cluster_id, "--config"])
                .arg(self.properties_path())
                .args(scram_users.unwrap_or_default()),
        )?;
        Ok(())
    }

    pub(crate) fn launch(&mut self) -> Result<()> {
        let log = File::create(self.log_path())?;
        self.process = Some(Process::spawn(
            java(&self.jvm_options, "kafka.Kafka")?
                .arg(self.properties_path())
                .stdin(Stdio::null())
                .stdout(log.try_clone()?)
                .stderr(log),
        )?);
        Ok(())
    }

    pub(crate) fn wait_until_ready(&mut self) -> Result<()> {
        let start = Instant::now();
        while !self.log().contains("Kafka Server started") {
            self.check_alive()?;
            if start.elapsed() > START_OR_STOP_LIMIT {
                bail!("broker {} did not start:\n{}", self.id, self.end_of_log());
            }
            sleep(Duration::from_millis(100));
        }
        Ok(())
    }

    pub(crate) fn check_alive(&mut self) -> Result<()> {
        if let Some(process) = &mut self.process
            && let Some(status) = process.exit_status()?
        {
            bail!(
                "broker {} ended ({status}):\n{}",
                self.id,
                self.end_of_log()
            );
        }
        Ok(())
    }

    fn running(&mut self) -> Result<&mut Process> {
        let process = self.process.as_mut();
        process.with_context(|| format!("broker {} is not running", self.id))
    }

    fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log_path()).unwrap_or_default()).into_owned()
    }

    fn end_of_log(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(LOG_LINES_IN_ERRORS)..].join("\n")
    }
}
