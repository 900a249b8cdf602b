//! Runs a config's tests: the real plugins and engine, on one thread whose clock is simulated.

mod check;
mod compare;
mod journal;
mod mocks;
mod recording;
mod script;
mod show;

use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::task::LocalSet;
use tracing_subscriber::layer::SubscriberExt;

use self::journal::Journal;
use self::mocks::Mocks;
use self::recording::{LogCapture, Recording, Unread};
use self::script::Script;
use crate::clock;
use crate::config::cases::Test;
use crate::config::{Config, Place};
use crate::engine::{self, Stages};
use crate::limits::{STEP_EVENTS, TEST_REAL_TIME};
use crate::sandbox::{Pool, Sandbox};
use crate::state::Store;
use crate::topics::local::Log;
use crate::upstream::Upstreams;

pub struct Runner {
    config: Config,
    sandbox: Sandbox,
    /// The last test's, which keep their plugins compiled for the next.
    stages: Vec<Arc<Pool>>,
}

pub struct Verdict {
    /// Those of the first step that failed. None if the test passed.
    pub faults: Vec<Fault>,
    /// What plugins logged, and the engine's warnings.
    pub log: Vec<String>,
    pub simulated: Duration,
}

/// One way in which a step went wrong.
pub struct Fault {
    pub place: Place,
    pub message: String,
    pub diff: Vec<DiffLine>,
    pub help: Option<String>,
}

pub enum DiffLine {
    Same(String),
    Expected(String),
    Actual(String),
}

impl Fault {
    fn new(place: &Place, message: String, diff: Vec<DiffLine>) -> Self {
        Self {
            place: place.clone(),
            message,
            diff,
            help: None,
        }
    }

    fn with_help(self, help: impl Into<String>) -> Self {
        let help = Some(help.into());
        Self { help, ..self }
    }
}

impl Runner {
    pub fn new(mut config: Config) -> anyhow::Result<Self> {
        // One worker makes the order of sessions the same on every run.
        config.runtime.workers = 1;
        // The rate goes by real time, and a step has its own limit.
        config.runtime.log_rate = STEP_EVENTS;
        let offline = Config {
            upstreams: Vec::new(),
            ..config.clone()
        };
        let sandbox = Sandbox::new(&offline)?;
        Ok(Self {
            config,
            sandbox,
            stages: Vec::new(),
        })
    }

    /// An error means that no test can run, as when a plugin does not load.
    pub fn run(&mut self, test: &Test) -> anyhow::Result<Verdict> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()?;
        let journal = Arc::new(Journal::default());
        let log = tracing_subscriber::registry().with(LogCapture::layer(journal.clone()));
        let _logging = tracing::subscriber::set_default(log);
        // Dropping the set and the runtime ends all that the test left running.
        LocalSet::new().block_on(&runtime, async {
            clock::simulate();
            // Fixes the message ids and the jitter of back-off.
            fastrand::seed(0);
            Ok(Verdict {
                faults: self.play(test, &journal).await?,
                log: journal.log(),
                simulated: clock::simulated_time().unwrap_or_default(),
            })
        })
    }

    async fn play(&mut self, test: &Test, journal: &Arc<Journal>) -> anyhow::Result<Vec<Fault>> {
        let config = &self.config;
        let mocks = Mocks::new(journal.clone());
        let upstreams = Upstreams::in_process(&config.upstreams, |name| mocks.dial(name));
        self.sandbox.replace_upstreams(upstreams);
        let stages = Stages::load(&self.sandbox, config).await?;

        self.stages = stages.iter().flat_map(Stages::pools).cloned().collect();

        let log = Log::new(Unread);
        let mut pipelines = Vec::new();
        for (stages, pipeline) in stages.into_iter().zip(&config.pipelines) {
            let connection =
                log.connect(pipeline, Store::in_memory(pipeline), stages.may_keep_state)?;
            pipelines.push((stages, Recording::wrap(connection, pipeline, journal)));
        }
        let script = Script {
            config,
            log: &log,
            journal,
            mocks: &mocks,
        };
        let _watchdog = watch(journal.clone())?;
        // The engine is not asked to stop, since a drain would wait for a plugin that is stuck.
        let (report, reported) = oneshot::channel();
        let engine = engine::run(config, pipelines, async |overview| {
            drop(report.send(script.play(test, &overview).await));
            std::future::pending().await
        });
        tokio::select! {
            faults = reported => Ok(faults?),
            ended = engine => ended.and(Err(anyhow::anyhow!("the engine ended by itself"))),
        }
    }
}

/// Halts the test if it is still running after the limit. Dropping the sender ends the watch.
fn watch(journal: Arc<Journal>) -> std::io::Result<mpsc::Sender<()>> {
    let (running, ended) = mpsc::channel();
    thread::Builder::new()
        .name("watchdog".into())
        .spawn(move || {
            if ended.recv_timeout(TEST_REAL_TIME) == Err(mpsc::RecvTimeoutError::Timeout) {
                let limit = humantime::format_duration(TEST_REAL_TIME);
                journal.halt(
                    format!("the test was still running after {limit} of real time"),
                    "look for a plugin that never returns, or a timer that repeats very often"
                        .into(),
                );
            }
        })?;
    Ok(running)
}
