//! `wasmill dev`: runs typed lines without Kafka, while saves are built and loaded.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::net::TcpListener;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use tokio::sync::mpsc::{self, Receiver};
use wasmill_core::message::Message;
use wasmill_core::retry::FailureKind;

use super::arguments::Dev;
use super::input::Input;
use super::records::Printer;
use super::run::{Signals, finish_input, load_for_running, on_local_log, on_thread};
use super::{logging, observe, project};
use crate::admin::{Server, Topics};
use crate::config::{self, Build, Config, DEFAULT_ADMIN_ADDRESS};
use crate::engine::{Home, Overview};
use crate::sandbox::{Call, Field, Outcome, Output};
use crate::text::{Printable, shortened};
use crate::tools::build::{builds, or_here};
use crate::tools::sources::Sources;
use crate::topics::local::Log;

const POLL_INTERVAL: Duration = Duration::from_millis(200);
const SHOWN_BYTES: usize = 2_000;

enum End {
    Quit,
    Restart,
}

pub async fn dev(arguments: &Dev, config: &Config) -> anyhow::Result<()> {
    let mut signals = Signals::new()?;
    // The usual port, unless another process has it.
    let usual =
        TcpListener::bind(DEFAULT_ADMIN_ADDRESS).map_or(0, |_| DEFAULT_ADMIN_ADDRESS.port());
    let address = arguments.address.admin.or(config.admin.listen);
    let server = observe::start(
        address.or(Some((DEFAULT_ADMIN_ADDRESS.ip(), usual).into())),
        config,
    )?;
    let result = tokio::select! {
        result = serve(arguments, config, &server) => result,
        () = signals.next() => Ok(()),
    };
    observe::finish().await;
    result
}

async fn serve(arguments: &Dev, config: &Config, server: &Server) -> anyhow::Result<()> {
    let path = &arguments.common.config;
    let mut lines = read_lines(arguments, config)?;
    let mut builder = Builder::new(arguments);
    let (mut builder, built) = on_thread("build", move || {
        let built = builder.build_changes();
        Ok((builder, built))
    })
    .await?;
    built.or_else(wait_for_the_user)?;
    thread::Builder::new().name("build".into()).spawn(move || {
        loop {
            thread::sleep(POLL_INTERVAL);
            if let Err(error) = builder.build_changes() {
                tracing::error!("{error:#}");
            }
        }
    })?;

    loop {
        let (_, files) = config::load_noting_files(path);
        match run(arguments, &mut lines, server).await {
            Ok(End::Quit) => return Ok(()),
            Ok(End::Restart) => tracing::info!("restarting, with no state or timers"),
            Err(error) => {
                wait_for_the_user(error)?;
                while !files.have_changed() {
                    tokio::time::sleep(POLL_INTERVAL).await;
                }
            }
        }
    }
}

/// Someone at a terminal can mend the project. A script is better served by the error.
fn wait_for_the_user(error: anyhow::Error) -> anyhow::Result<()> {
    if !io::stdin().is_terminal() {
        return Err(error);
    }
    tracing::error!("{error:#}\nwaiting for a save");
    Ok(())
}

/// Reloads what it can, and ends if a change needs a restart.
async fn run(
    arguments: &Dev,
    lines: &mut Receiver<Message>,
    server: &Server,
) -> anyhow::Result<End> {
    let config = super::load(&arguments.common)?;
    logging::hide(&config.secrets);
    let (mut stages, reloader) = load_for_running(&arguments.common, &config).await?;
    stages
        .iter_mut()
        .for_each(|stages| stages.observer = Some(show));

    let (log, topic) = (Log::new(Printer::new()), &config.pipelines[0].input);
    tracing::info!("ready: each line that you type is a record of {topic}");
    let mut end = End::Restart;
    let stop = async |overview: Overview| {
        server.attach(&overview, Topics::Local(log.clone()));
        let typed = async {
            while let Some(message) = lines.recv().await {
                let (log, topic) = (log.clone(), topic.clone());
                // Feeding blocks while the log is full.
                tokio::task::spawn_blocking(move || log.feed(&topic, message)).await?;
            }
            finish_input(&log, &config, &overview).await;
            end = End::Quit;
            Ok(())
        };
        tokio::select! {
            result = typed => result,
            result = reloader.run(Home::Local { restarts: true }, overview.clone()) => result,
        }
    };
    on_local_log(&log, &config, stages, stop).await?;
    Ok(end)
}

fn read_lines(arguments: &Dev, config: &Config) -> anyhow::Result<Receiver<Message>> {
    let mut input = Input::open(
        Path::new("-"),
        arguments.lines.clone(),
        config.pipelines.first(),
    )?;
    let (sender, lines) = mpsc::channel(1);
    thread::Builder::new().name("input".into()).spawn(move || {
        while let Some(line) = input.next_message().transpose() {
            match line {
                Ok(message) => drop(sender.blocking_send(message)),
                Err(error) if error.is::<io::Error>() => return tracing::error!("{error:#}"),
                Err(error) => tracing::error!("{error:#}"),
            }
        }
    })?;
    Ok(lines)
}

struct Builder {
    config: PathBuf,
    watched: Vec<PathBuf>,
    sources: Sources,
    builds: Vec<Build>,
}

impl Builder {
    fn new(Dev { common, watch, .. }: &Dev) -> Self {
        let folder = or_here(common.config.parent().unwrap_or(&common.config));
        Self {
            config: common.config.clone(),
            watched: [&[folder.into()], &watch[..]].concat(),
            sources: Sources::default(),
            builds: Vec::new(),
        }
    }

    /// A save during a build brings on another.
    fn build_changes(&mut self) -> anyhow::Result<()> {
        // The reloader reports a bad config.
        let Ok(config) = config::load(&self.config) else {
            return Ok(());
        };
        let builds: Vec<Build> = builds(&config).into_iter().cloned().collect();
        if builds.is_empty() {
            return Ok(());
        }
        // Neither what reloads by itself, nor a file that this process prints to.
        let reloaded = config.files.0.keys().map(File::open);
        let printed = [
            io::stdout().as_fd().try_clone_to_owned(),
            io::stderr().as_fd().try_clone_to_owned(),
        ];
        let others = reloaded.chain(printed.map(|stream| stream.map(File::from)));
        let others: Vec<_> = others
            .flat_map(|file| file?.metadata())
            .map(|file| file.ino())
            .collect();
        let is_source = |path: &Path| {
            path.metadata()
                .is_ok_and(|file| !others.contains(&file.ino()))
        };

        if !self.sources.refresh(&self.watched, is_source) && builds == self.builds {
            return Ok(());
        }
        self.builds = builds;
        self.builds.iter().try_for_each(project::build_one)
    }
}

fn show(stage: &str, call: &Call, outcome: &Outcome) {
    let results = match outcome {
        Outcome::Succeeded(outputs) if outputs.is_empty() => vec!["no output".to_owned()],
        Outcome::Succeeded(outputs) => outputs
            .iter()
            .map(|output| describe(output, call))
            .collect(),
        Outcome::Failed(failure) => {
            let kind = match failure.kind {
                FailureKind::Transient { .. } => "failed for now",
                FailureKind::Permanent => "failed for good",
                FailureKind::Crash => "crashed",
            };
            // A stack trace is easier to read as the lines that it is.
            let reason = logging::redact(&failure.reason);
            let lines = reason
                .lines()
                .map(|line| Printable(line.as_bytes()).to_string());
            vec![format!(
                "attempt {} {kind}: {}",
                call.attempt,
                lines.collect::<Vec<_>>().join("\n    ")
            )]
        }
        Outcome::Postponed(_) => vec!["waits for an upstream".to_owned()],
        Outcome::NoRoom => vec!["waits for memory".to_owned()],
    };
    let timer = call
        .timer
        .as_ref()
        .map(|name| format!(" (timer {name:?})"))
        .unwrap_or_default();
    let session = Printable(call.session.as_deref().unwrap_or(b"-"));
    let mut stderr = io::stderr().lock();
    for result in results {
        drop(writeln!(stderr, "  {session}  {stage}{timer}: {result}"));
    }
}

fn describe(output: &Output, call: &Call) -> String {
    let value = match &output.value {
        Field::Keep => call.message.value.as_deref(),
        Field::Null => None,
        Field::Bytes(bytes) => Some(&bytes[..]),
    };
    let value = Printable(value.unwrap_or(b"(null)")).to_string();
    let route = output
        .route
        .as_ref()
        .map(|name| format!("route {name:?}: "))
        .unwrap_or_default();
    route + &shortened(&logging::redact(&value), SHOWN_BYTES)
}
