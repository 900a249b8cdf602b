//! Simulated processes. Each is a set of tasks, which a crash drops and a freeze stops polling.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::task::LocalSet;
use tokio::time::{Instant, sleep};

use super::broker::Shared;
use super::client;
use crate::config::{self, Config};
use crate::engine::version::Version;
use crate::engine::{self, Overview, Stages};
use crate::sandbox::Sandbox;

/// What all runs share, so that the plugins are compiled once.
pub struct Machine {
    /// A reload goes from one to the other.
    configs: [Config; 2],
    sandbox: Sandbox,
    compiled: OnceCell<Vec<Stages>>,
}

#[derive(PartialEq)]
pub enum Command {
    Reload,
    Stop,
}

struct Process<'a> {
    tasks: LocalBoxFuture<'a, anyhow::Result<()>>,
    commands: UnboundedSender<Command>,
    frozen_until: Instant,
    is_stopping: bool,
}

pub struct Fleet<'a> {
    machine: &'a Machine,
    broker: Shared,
    processes: BTreeMap<usize, Process<'a>>,
    started: usize,
}

fn config(variant: u32) -> Config {
    let guests = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/guests/built");
    let file = tempfile::NamedTempFile::new().unwrap();
    // The buffer and the concurrency are small enough to be reached.
    let text = format!(
        "runtime = {{ workers = 2, drain_timeout = '500ms' }}
         [[pipeline]]
         name = 'simulated'
         input = 'in'
         output = 'out'
         dedup.id = 'json:/seq'
         buffer = '4KiB'
         [[pipeline.stage]]
         name = 'first'
         plugin = '{guests}/probe-stateful.wasm'
         concurrency = 4
         settings = {{ name = 'first', always.sleep_ms = {variant} }}
         [[pipeline.stage]]
         name = 'second'
         plugin = '{guests}/probe-stateful.wasm'
         settings.name = 'second'
         retry.attempts = {}",
        10 + variant
    );
    std::fs::write(&file, text).unwrap();
    config::load(file.path()).unwrap()
}

impl Machine {
    pub fn new() -> Self {
        let configs = [config(0), config(1)];
        Self {
            sandbox: Sandbox::without_threads(&configs[0]).unwrap(),
            configs,
            compiled: OnceCell::new(),
        }
    }

    async fn run(
        &self,
        broker: Shared,
        id: usize,
        mut commands: UnboundedReceiver<Command>,
    ) -> anyhow::Result<()> {
        let config = &self.configs[0];
        let stages = Stages::load(&self.sandbox, config).await?.remove(0);
        if self.compiled.get().is_none() {
            drop(
                self.compiled
                    .set(Stages::load(&self.sandbox, config).await?),
            );
        }
        let connection = client::connect(&broker, id, &config.pipelines[0]);
        let obey = async |overview: Overview| {
            let mut configs = self.configs.iter().cycle().skip(1);
            while commands.recv().await == Some(Command::Reload) {
                self.reload(&overview, configs.next().unwrap()).await?;
            }
            Ok(())
        };
        engine::run(config, vec![(stages, connection)], obey).await
    }

    async fn reload(&self, overview: &Overview, config: &Config) -> anyhow::Result<()> {
        let plan = overview.0.plans().remove(0);
        let earlier = plan.version();
        let stages = Stages::reload(&self.sandbox, config, |_| Some(earlier.clone()))
            .await?
            .remove(0);
        let next = Version::new(
            config,
            &config.pipelines[0],
            stages,
            earlier.destinations.clone(),
            Some(&earlier),
        );
        plan.swap(&Arc::new(next), &mut plan.stateful_stages.lock());
        earlier
            .pools()
            .filter(|pool| pool.is_retired())
            .for_each(|pool| pool.clear());
        Ok(())
    }
}

impl<'a> Fleet<'a> {
    pub fn new(machine: &'a Machine, broker: Shared) -> Self {
        Self {
            machine,
            broker,
            processes: BTreeMap::new(),
            started: 0,
        }
    }

    pub fn ids(&self) -> Vec<usize> {
        self.processes.keys().copied().collect()
    }

    pub fn start(&mut self) {
        self.started += 1;
        let (commands, inbox) = mpsc::unbounded_channel();
        let life = self.machine.run(self.broker.clone(), self.started, inbox);
        let process = Process {
            tasks: Box::pin(async { LocalSet::new().run_until(life).await }),
            commands,
            frozen_until: Instant::now(),
            is_stopping: false,
        };
        self.processes.insert(self.started, process);
    }

    pub fn tell(&mut self, id: usize, command: Command) {
        let process = self.processes.get_mut(&id).unwrap();
        process.is_stopping |= command == Command::Stop;
        drop(process.commands.send(command));
    }

    pub fn crash(&mut self, id: usize) {
        self.processes.remove(&id);
        self.set_silent(id, true);
    }

    pub fn freeze(&mut self, id: usize, time: Duration) {
        self.processes.get_mut(&id).unwrap().frozen_until = Instant::now() + time;
        self.set_silent(id, true);
    }

    /// Fails if a process ends that was not told to.
    pub async fn run_for(&mut self, time: Duration) -> Result<(), String> {
        let mut awake = self.ids();
        awake.retain(|id| self.processes[id].frozen_until <= Instant::now());
        awake.iter().for_each(|id| self.set_silent(*id, false));
        let mut time_up = pin!(sleep(time));
        poll_fn(|cx| {
            awake.iter().try_for_each(|id| self.poll(*id, cx))?;
            time_up.as_mut().poll(cx).map(Ok)
        })
        .await
    }

    fn poll(&mut self, id: usize, cx: &mut Context<'_>) -> Result<(), String> {
        if let Some(process) = self.processes.get_mut(&id)
            && let Poll::Ready(end) = process.tasks.as_mut().poll(cx)
        {
            if !process.is_stopping {
                return Err(format!("process {id} ended by itself: {end:?}"));
            }
            self.crash(id);
        }
        Ok(())
    }

    fn set_silent(&self, id: usize, is_silent: bool) {
        if let Some(member) = self.broker.lock().group.members.get_mut(&id) {
            member.silent_since =
                is_silent.then(|| member.silent_since.unwrap_or_else(Instant::now));
        }
    }
}
