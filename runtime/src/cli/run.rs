//! `wasmill run`.

use std::path::PathBuf;
use std::sync::Arc;
use std::thread;

use anyhow::{Context, bail, ensure};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use super::arguments::{Common, Run};
use super::input::Input;
use super::records::Printer;
use super::{Usage, logging, observe};
use crate::admin::{Server, Topics};
use crate::config::{Config, Problems};
use crate::engine::{self, Home, Overview, Reloader, Stages, Triggers};
use crate::ingest::Ingest;
use crate::sandbox::Sandbox;
use crate::state::Store;
use crate::topics::kafka::settings::Settings;
use crate::topics::kafka::{self, Cluster};
use crate::topics::local::Log;
use tempfile::TempDir;

pub async fn run(arguments: Run, config: Config) -> anyhow::Result<()> {
    let server = observe::start(arguments.address.admin, &config)?;
    let result = run_observed(arguments, config, &server).await;
    observe::finish().await;
    result
}

async fn run_observed(arguments: Run, config: Config, server: &Server) -> anyhow::Result<()> {
    let (stages, reloader) = load_for_running(&arguments.common, &config).await?;
    if let Some(path) = &arguments.input {
        super::require_pipeline(&arguments.common, &config)?;
        let mut input = Input::open(path, arguments.lines, config.pipelines.first())?;
        let (mut signals, log) = (Signals::new()?, Log::new(Printer::new()));
        let (fed_log, topic) = (log.clone(), config.pipelines[0].input.clone());
        let stop = async |overview: Overview| {
            server.attach(&overview, Topics::Local(log.clone()));
            let all_done = async {
                let fed = on_thread("input", move || {
                    while let Some(message) = input.next_message()? {
                        fed_log.feed(&topic, message);
                    }
                    Ok(())
                });
                // The lines before a bad one still run.
                let fed = fed.await;
                finish_input(&log, &config, &overview).await;
                fed
            };
            tokio::select! {
                fed = all_done => fed,
                fault = reloader.run(Home::Local { restarts: false }, overview.clone()) => fault,
                () = signals.next() => bail!("stopped before all of the input had run"),
            }
        };
        return on_local_log(&log, &config, stages, stop).await;
    }
    let reads_lines = arguments.lines.key.is_some() || arguments.lines.format.is_some();
    ensure!(
        !reads_lines,
        Usage("--key and --format describe the lines of --input, which is missing".into())
    );
    on_kafka(&arguments, &config, stages, reloader, server).await
}

/// Also makes every other check that needs no broker.
pub async fn load_stages(
    common: &Common,
    config: &Config,
) -> anyhow::Result<(Vec<Stages>, Sandbox)> {
    super::require_work(common, config)?;
    let (sandbox, mut problems) = (Sandbox::new(config)?, Settings::problems(&config.kafka));
    match Stages::load(&sandbox, config).await {
        Ok(stages) if problems.is_empty() => return Ok((stages, sandbox)),
        Ok(_) => {}
        Err(Problems(more)) => problems.extend(more),
    }
    Err(Problems(problems).into())
}

pub async fn load_for_running(
    common: &Common,
    config: &Config,
) -> anyhow::Result<(Vec<Stages>, Reloader)> {
    // First, or a SIGHUP while plugins compile would end the process.
    let triggers = Triggers::new()?;
    let (stages, sandbox) = load_stages(common, config).await?;
    let reloader = Reloader {
        path: common.config.clone(),
        brokers: common.brokers.clone(),
        config: config.clone(),
        sandbox,
        triggers,
        hide: logging::hide,
    };
    Ok((stages, reloader))
}

fn state_folder() -> PathBuf {
    dirs::cache_dir()
        .unwrap_or_else(std::env::temp_dir)
        .join("wasmill/state")
}

async fn on_kafka(
    arguments: &Run,
    config: &Config,
    stages: Vec<Stages>,
    reloader: Reloader,
    server: &Server,
) -> anyhow::Result<()> {
    // On a thread, so that a signal is heard while a broker keeps us waiting.
    let mut signals = Signals::new()?;
    let (own_config, create_topics, runtime) = (
        config.clone(),
        arguments.create_topics,
        tokio::runtime::Handle::current(),
    );
    let may_keep_state: Vec<bool> = stages.iter().map(|stages| stages.may_keep_state).collect();
    // Input that keeps coming would never be drained.
    let ingests = !arguments.drain;
    let connecting =
        on_thread("connect", move || {
            let cluster = Cluster::connect(&own_config.kafka)?;
            let topics = runtime.block_on(kafka::prepare_pipelines(
                &cluster,
                &own_config.pipelines,
                create_topics,
            ))?;
            let ingest = ingests
                .then(|| runtime.block_on(Ingest::start(&cluster, &own_config, create_topics)));
            let ingest = ingest.transpose()?.unwrap_or_default();
            let connections = own_config.pipelines.iter().zip(may_keep_state).map(
                |(pipeline, may_keep_state)| {
                    kafka::connect(
                        &cluster,
                        &topics,
                        pipeline,
                        Store::new(state_folder(), pipeline),
                        may_keep_state,
                    )
                },
            );
            Ok((
                connections.collect::<anyhow::Result<Vec<_>>>()?,
                cluster,
                ingest,
            ))
        });
    let (connections, cluster, ingest): (_, Arc<Cluster>, Ingest) = tokio::select! {
        connected = connecting => connected?,
        () = signals.next() => return Ok(()),
    };

    let drained = || {
        let (cluster, pipelines) = (cluster.clone(), config.pipelines.clone());
        on_thread("drain", move || {
            kafka::wait_until_drained(&cluster, &pipelines)
        })
    };
    let home = Home::Kafka {
        cluster: cluster.clone(),
        create_topics,
        state_folder: state_folder(),
        drains: arguments.drain,
    };
    let stop = async |overview: Overview| {
        server.attach(&overview, Topics::Kafka(cluster.clone()));
        let all_done = async {
            // Timers that fire in one pipeline may give the next more input.
            for _ in &config.pipelines {
                drained().await?;
                overview.due_timers_fired().await;
            }
            drained().await
        };
        tokio::select! {
            () = signals.next() => Ok(()),
            done = all_done, if arguments.drain => done,
            fault = reloader.run(home, overview.clone()) => fault,
        }
    };
    let result = engine::run(config, stages.into_iter().zip(connections).collect(), stop).await;
    ingest.stop().await;
    result
}

pub async fn on_local_log(
    log: &Arc<Log>,
    config: &Config,
    stages: Vec<Stages>,
    stop: impl AsyncFnOnce(Overview) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    // Made only if a pipeline may keep state, so that others need no writable disk.
    let folder = stages
        .iter()
        .any(|stages| stages.may_keep_state)
        .then(|| TempDir::with_prefix("wasmill-state-"));
    let folder = folder
        .transpose()
        .context("cannot make a temporary folder for state; set TMPDIR")?;
    let mut connections = Vec::new();
    for (stages, pipeline) in stages.into_iter().zip(&config.pipelines) {
        let store = Store::new(
            folder
                .as_ref()
                .map(|folder| folder.path().into())
                .unwrap_or_default(),
            pipeline,
        );
        let connection = log.connect(pipeline, store, stages.may_keep_state)?;
        connections.push((stages, connection));
    }
    engine::run(config, connections, stop).await
}

/// Waits for all that was fed. The state ends with this process, so a timer that did not fire now
/// never would.
pub async fn finish_input(log: &Log, config: &Config, overview: &Overview) {
    for pipeline in 0..config.pipelines.len() {
        log.drained().await;
        overview.jump_past_timers(pipeline);
        overview.due_timers_fired().await;
    }
    log.drained().await;
}

/// Unlike `spawn_blocking`, the runtime does not wait for it on the way out.
pub async fn on_thread<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    let (report, result) = oneshot::channel();
    thread::Builder::new()
        .name(name.into())
        .spawn(move || drop(report.send(work())))?;
    result
        .await
        .context("a thread panicked; this is a bug in wasmill")?
}

pub struct Signals([tokio::signal::unix::Signal; 2]);

impl Signals {
    pub fn new() -> std::io::Result<Self> {
        Ok(Self([
            signal(SignalKind::terminate())?,
            signal(SignalKind::interrupt())?,
        ]))
    }

    pub async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
    }
}
