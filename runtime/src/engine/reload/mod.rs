//! Hot loading: reads the config again, readies all of it beside what is running, and only then
//! swaps. A reload is applied whole or refused whole.

mod apply;
mod restart;
mod triggers;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};

pub use self::triggers::Triggers;
use self::triggers::{Trigger, is_being_written, refuse_emptied};
use super::Overview;
use super::running::Running;
use super::threads::Threads;
use crate::config::{self, Config, Files, Problems, Secrets};
use crate::limits::WRITER_WAIT;
use crate::sandbox::Sandbox;
use crate::topics::kafka::Cluster;

/// How long all files must stay as they were read, so that one save of several is one reload.
const REST: Duration = Duration::from_millis(50);
/// How soon a reload is tried again if Kafka was the obstacle, which no save will clear.
const KAFKA_RETRY: Duration = Duration::from_secs(10);

/// Where the pipelines' topics are.
pub enum Home {
    Kafka {
        cluster: Arc<Cluster>,
        create_topics: bool,
        state_folder: PathBuf,
        /// Whether the process ends once its pipelines have drained.
        drains: bool,
    },
    Local {
        /// Whether a change that needs a restart ends [`Reloader::run`], rather than being refused.
        restarts: bool,
    },
}

pub struct Reloader {
    pub path: PathBuf,
    /// `--brokers`.
    pub brokers: Option<String>,
    /// What is running.
    pub config: Config,
    pub sandbox: Sandbox,
    pub triggers: Triggers,
    /// Told of a config's secrets before anything that could print them.
    pub hide: fn(&Secrets),
}

enum Refusal {
    Invalid(Problems),
    NeedsRestart(Problems),
    Kafka(anyhow::Error),
    /// A file was saved again meanwhile.
    Overtaken,
}

impl From<Problems> for Refusal {
    fn from(problems: Problems) -> Self {
        Self::Invalid(problems)
    }
}

impl Reloader {
    /// Works on a thread of its own, since compiling blocks. Ends only to ask for a restart.
    pub async fn run(self, home: Home, Overview(running): Overview) -> anyhow::Result<()> {
        let (_wanted, unwanted) = oneshot::channel::<()>();
        let mut thread = Threads::default();
        thread.spawn("reload", move || async move {
            tokio::select! {
                biased;
                _ = unwanted => {}
                () = self.follow(&home, &running) => {}
            }
            Ok(())
        })?;
        thread.all_ends().await
    }

    async fn follow(mut self, home: &Home, running: &Arc<Running>) {
        let (mut files, mut retry) = (self.config.files.clone(), None);
        loop {
            let next = self
                .triggers
                .next(self.config.runtime.watch.then_some(&files));
            let trigger = match retry.take() {
                None => next.await,
                Some((wait, trigger)) => timeout(wait, next).await.unwrap_or(trigger),
            };
            let config;
            (config, files) = self.read_at_rest().await;
            let reload = async {
                if trigger == Trigger::Save {
                    refuse_emptied(&self.config.files, &files)?;
                }
                self.apply(config?, home, running).await
            };
            let cause = match reload.await {
                Ok(()) => continue,
                Err(Refusal::Overtaken) => {
                    retry = Some((Duration::ZERO, trigger));
                    continue;
                }
                Err(Refusal::NeedsRestart(Problems(problems)))
                    if matches!(home, Home::Local { restarts: true }) =>
                {
                    return problems
                        .iter()
                        .for_each(|problem| tracing::info!("{}", problem.message));
                }
                Err(Refusal::Invalid(problems) | Refusal::NeedsRestart(problems)) => {
                    problems.to_string()
                }
                Err(Refusal::Kafka(error)) => {
                    retry = Some((KAFKA_RETRY, trigger));
                    format!(
                        "error: {error:#}\n  note: the reload will be tried again in {KAFKA_RETRY:?}"
                    )
                }
            };
            tracing::error!("reload refused; the running version keeps serving\n{cause}");
        }
    }

    async fn read_at_rest(&self) -> (Result<Config, Problems>, Files) {
        let (patience_ends, mut has_told) = (Instant::now() + WRITER_WAIT, false);
        loop {
            let (mut config, files) = config::load_noting_files(&self.path);
            sleep(REST).await;
            let open = files
                .0
                .keys()
                .find(|path| Instant::now() < patience_ends && is_being_written(path));
            if let Some(path) = open.filter(|_| !has_told) {
                has_told = true;
                tracing::info!(
                    "waiting to reload until {} has been written and closed",
                    path.display()
                );
            }
            if open.is_none() && !files.have_changed() {
                if let (Ok(config), Some(brokers)) = (&mut config, &self.brokers) {
                    config.kafka.brokers.clone_from(brokers);
                }
                return (config, files);
            }
        }
    }
}
