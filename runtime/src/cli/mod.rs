//! Arguments and printing.

mod arguments;
mod audit;
mod describe;
mod dev;
mod dlq;
mod doctor;
mod input;
mod logging;
mod observe;
mod operations;
mod project;
mod records;
mod reset;
mod run;
mod send;
mod state;
mod status;
mod tail;
mod test;

use std::io;

use clap::Parser;

use self::arguments::{Arguments, Command, Common, Invocation, OnePipeline, Outbox};
use crate::config::{self, Config, Pipeline, Problems};
use crate::tools::Usage;
use crate::topics::kafka::settings::Settings;
use crate::topics::kafka::{Cluster, Inspection};

pub fn main() -> ! {
    let result = match Arguments::parse().invocation {
        Invocation::New(arguments) => project::new(&arguments),
        Invocation::Test(arguments) => test::test(&arguments),
        Invocation::Completions { shell } => describe::completions(shell),
        Invocation::Status(arguments) => block_on(status::status(&arguments)),
        Invocation::Top(arguments) => block_on(status::top(&arguments)),
        Invocation::Schema => describe::schema(),
        Invocation::WithConfig(command) => load(command.common()).and_then(|config| {
            logging::hide(&config.secrets);
            logging::start(command.common().log_format)?;
            block_on(execute(*command, config))
        }),
    };
    let code = match result {
        Ok(()) => 0,
        // Whoever was reading has seen enough, as with `| head`.
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            0
        }
        Err(error) => {
            let prefix = if error.is::<Problems>() {
                ""
            } else {
                "error: "
            };
            logging::report(&format!("{prefix}{error:#}"));
            if error.is::<Problems>() || error.is::<Usage>() {
                2
            } else {
                1
            }
        }
    };
    // SAFETY: takes no pointers. Unlike `exit` it runs no C destructors, which would free OpenSSL's
    // tables under librdkafka's threads. Every command has flushed its output.
    unsafe { libc::_exit(code) }
}

fn block_on(command: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(command)
}

fn load(common: &Common) -> anyhow::Result<Config> {
    let mut config = config::load(&common.config)?;
    if let Some(brokers) = &common.brokers {
        config.kafka.brokers.clone_from(brokers);
    }
    Ok(config)
}

async fn execute(command: Command, config: Config) -> anyhow::Result<()> {
    // These report them together with the plugins' problems.
    if !matches!(
        command,
        Command::Run(_) | Command::Check(_) | Command::Dev(_)
    ) {
        let problems = Settings::problems(&config.kafka);
        anyhow::ensure!(problems.is_empty(), Problems(problems));
    }
    match command {
        Command::Run(arguments) => run::run(arguments, config).await,
        Command::Check(common) => {
            run::load_stages(&common, &config).await?;
            let stages: usize = config
                .pipelines
                .iter()
                .map(|pipeline| pipeline.stages.len())
                .sum();
            tracing::info!(
                pipelines = config.pipelines.len(),
                stages,
                "{} is valid",
                common.config.display()
            );
            Ok(())
        }
        Command::Build(common) => project::build(&common.config, &config),
        Command::Dev(arguments) => {
            require_pipeline(&arguments.common, &config)?;
            dev::dev(&arguments, &config).await
        }
        Command::Dlq(command) => dlq::dlq(&command, &config).await,
        Command::Audit(arguments) => audit::audit(&arguments, &config).await,
        Command::Doctor(arguments) => doctor::doctor(&arguments, &config).await,
        Command::Outbox(Outbox::Ddl(_)) => describe::outbox_ddl(&config),
        Command::Send(arguments) => send::send(arguments, &config).await,
        Command::Tail(arguments) => tail::tail(&arguments, &config),
        Command::Reset(arguments) => reset::reset(arguments, &config).await,
        Command::State(command) => state::state(&command, &config).await,
    }
}

fn require_work(common: &Common, config: &Config) -> anyhow::Result<()> {
    if config.ingests() {
        Ok(())
    } else {
        require_pipeline(common, config)
    }
}

fn require_pipeline(common: &Common, config: &Config) -> anyhow::Result<()> {
    let path = common.config.display();
    anyhow::ensure!(
        !config.pipelines.is_empty(),
        Usage(format!(
            "{path} has no pipeline\n  help: add a [[pipeline]] with a name, an input and a stage"
        ))
    );
    Ok(())
}

async fn inspect(chosen: &OnePipeline, config: &Config) -> anyhow::Result<Inspection> {
    let [pipeline] = choose(chosen, config)?[..] else {
        anyhow::bail!(no_such_pipeline(chosen, config));
    };
    Inspection::open(Cluster::connect(&config.kafka)?, pipeline).await
}

/// The pipeline that is named, or else all.
async fn inspect_each(chosen: &OnePipeline, config: &Config) -> anyhow::Result<Vec<Inspection>> {
    let (pipelines, mut inspections) = (choose(chosen, config)?, Vec::new());
    let cluster = Cluster::connect(&config.kafka)?;
    for pipeline in pipelines {
        inspections.push(Inspection::open(cluster.clone(), pipeline).await?);
    }
    Ok(inspections)
}

fn choose<'a>(chosen: &OnePipeline, config: &'a Config) -> anyhow::Result<Vec<&'a Pipeline>> {
    require_pipeline(&chosen.common, config)?;
    let is_chosen = |pipeline: &&Pipeline| {
        chosen
            .pipeline
            .as_ref()
            .is_none_or(|name| *name == pipeline.name)
    };
    let pipelines: Vec<_> = config.pipelines.iter().filter(is_chosen).collect();
    anyhow::ensure!(!pipelines.is_empty(), no_such_pipeline(chosen, config));
    Ok(pipelines)
}

fn no_such_pipeline(chosen: &OnePipeline, config: &Config) -> Usage {
    let names: Vec<_> = config
        .pipelines
        .iter()
        .map(|pipeline| &pipeline.name)
        .collect();
    Usage(format!(
        "the pipelines of {} are {names:?}\n  help: pass one of them with --pipeline",
        chosen.common.config.display()
    ))
}
