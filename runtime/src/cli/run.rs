//! `wasmill run`.

use std::sync::Arc;
use std::thread;

use anyhow::{Context, bail, ensure};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use super::Usage;
use super::arguments::Run;
use super::input::Input;
use super::records::Printer;
use crate::config::Config;
use crate::engine::{self, Overview, Stages};
use crate::state::Store;
use crate::topics::kafka::{self, Cluster};
use crate::topics::local::Log;
use tempfile::TempDir;

pub async fn run(arguments: Run, config: Config, stages: Vec<Stages>) -> anyhow::Result<()> {
    if let Some(path) = &arguments.input {
        let input = Input::open(path, arguments.lines, config.pipelines.first())?;
        return on_local_log(input, &config, stages).await;
    }
    let reads_lines = arguments.lines.key.is_some() || arguments.lines.format.is_some();
    ensure!(
        !reads_lines,
        Usage("--key and --format describe the lines of --input, which is missing".into())
    );
    on_kafka(&arguments, &config, stages).await
}

async fn on_kafka(arguments: &Run, config: &Config, stages: Vec<Stages>) -> anyhow::Result<()> {
    // On a thread, so that a signal is heard while a broker keeps us waiting.
    let mut signals = Signals::new()?;
    let (own_config, create_topics, runtime) = (
        config.clone(),
        arguments.create_topics,
        tokio::runtime::Handle::current(),
    );
    let may_keep_state: Vec<bool> = stages.iter().map(|stages| stages.may_keep_state).collect();
    let connecting =
        on_thread("connect", move || {
            let cluster = Cluster::connect(&own_config.kafka)?;
            let topics = runtime.block_on(kafka::prepare_pipelines(
                &cluster,
                &own_config.pipelines,
                create_topics,
            ))?;
            let folder = dirs::cache_dir()
                .unwrap_or_else(std::env::temp_dir)
                .join("wasmill/state");
            let connections = own_config.pipelines.iter().zip(may_keep_state).map(
                |(pipeline, may_keep_state)| {
                    kafka::connect(
                        &cluster,
                        &topics,
                        pipeline,
                        Store::new(folder.clone(), pipeline),
                        may_keep_state,
                    )
                },
            );
            Ok((connections.collect::<anyhow::Result<Vec<_>>>()?, cluster))
        });
    let (connections, cluster): (_, Arc<Cluster>) = tokio::select! {
        connected = connecting => connected?,
        () = signals.next() => return Ok(()),
    };

    let drained = || {
        let (cluster, pipelines) = (cluster.clone(), config.pipelines.clone());
        on_thread("drain", move || {
            kafka::wait_until_drained(&cluster, &pipelines)
        })
    };
    let stop = async |overview: Overview| {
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
        }
    };
    engine::run(config, stages.into_iter().zip(connections).collect(), stop).await
}

async fn on_local_log(
    mut input: Input,
    config: &Config,
    stages: Vec<Stages>,
) -> anyhow::Result<()> {
    let mut signals = Signals::new()?;
    let log = Log::new(Printer::new());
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
    let (fed_log, topic) = (log.clone(), config.pipelines[0].input.clone());
    let all_done = async |overview: Overview| {
        let fed = on_thread("input", move || {
            while let Some(message) = input.next_message()? {
                fed_log.feed(&topic, message);
            }
            Ok(())
        });
        // The lines before a bad one still run.
        let fed = fed.await;
        // The state ends with this process, so a timer that did not fire now never would.
        for pipeline in 0..config.pipelines.len() {
            log.drained().await;
            overview.jump_past_timers(pipeline);
            overview.due_timers_fired().await;
        }
        log.drained().await;
        fed
    };
    let stop = async |overview| {
        tokio::select! {
            fed = all_done(overview) => fed,
            () = signals.next() => bail!("stopped before all of the input had run"),
        }
    };
    engine::run(config, connections, stop).await
}

/// Unlike `spawn_blocking`, the runtime does not wait for it on the way out.
async fn on_thread<T: Send + 'static>(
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

struct Signals([tokio::signal::unix::Signal; 2]);

impl Signals {
    fn new() -> std::io::Result<Self> {
        Ok(Self([
            signal(SignalKind::terminate())?,
            signal(SignalKind::interrupt())?,
        ]))
    }

    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
    }
}
