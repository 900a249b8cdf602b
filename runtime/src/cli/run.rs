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
use crate::engine::{self, Stages};
use crate::topics::kafka::{self, Cluster};
use crate::topics::local::Log;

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
    let connecting = on_thread("connect", move || {
        let cluster = Cluster::connect(&own_config.kafka)?;
        let topics = runtime.block_on(kafka::prepare_pipelines(
            &cluster,
            &own_config.pipelines,
            create_topics,
        ))?;
        let connections = own_config
            .pipelines
            .iter()
            .map(|pipeline| kafka::connect(&cluster, &topics, pipeline));
        Ok((connections.collect::<anyhow::Result<Vec<_>>>()?, cluster))
    });
    let (connections, cluster): (_, Arc<Cluster>) = tokio::select! {
        connected = connecting => connected?,
        () = signals.next() => return Ok(()),
    };

    let pipelines = config.pipelines.clone();
    let stop = async {
        tokio::select! {
            () = signals.next() => Ok(()),
            drained = on_thread("drain", move || kafka::wait_until_drained(&cluster, &pipelines)), if arguments.drain => drained,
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
    let connections = stages
        .into_iter()
        .zip(
            config
                .pipelines
                .iter()
                .map(|pipeline| log.connect(pipeline)),
        )
        .collect();
    let (fed_log, topic) = (log.clone(), config.pipelines[0].input.clone());
    let all_done = async {
        let fed = on_thread("input", move || {
            while let Some(message) = input.next_message()? {
                fed_log.feed(&topic, message);
            }
            Ok(())
        });
        // The lines before a bad one still run.
        let fed = fed.await;
        log.drained().await;
        fed
    };
    let stop = async {
        tokio::select! {
            fed = all_done => fed,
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
