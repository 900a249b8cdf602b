//! Arguments and printing.

mod arguments;
mod describe;
mod dev;
mod input;
mod logging;
mod project;
mod records;
mod reset;
mod run;
mod send;
mod state;
mod tail;
mod test;

use std::io::{self, Write};

use clap::Parser;

use self::arguments::{Arguments, Command, Common, Invocation, OnePipeline};
use crate::config::{self, Config, Problems};
use crate::tools::Usage;
use crate::topics::kafka::settings::Settings;
use crate::topics::kafka::{Cluster, Inspection};

pub fn main() -> ! {
    let result = match Arguments::parse().invocation {
        Invocation::New(arguments) => project::new(&arguments),
        Invocation::Test(arguments) => test::test(&arguments),
        Invocation::Completions { shell } => describe::completions(shell),
        Invocation::Schema => describe::schema(),
        Invocation::WithConfig(command) => load(command.common()).and_then(|config| {
            logging::hide(&config.secrets);
            logging::start()?;
            tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?
                .block_on(execute(*command, config))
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
            drop(writeln!(
                io::stderr(),
                "{prefix}{}",
                logging::redact(&format!("{error:#}"))
            ));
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
        Command::Dev(arguments) => dev::dev(&arguments, &config).await,
        Command::Send(arguments) => send::send(arguments, &config).await,
        Command::Tail(arguments) => tail::tail(&arguments, &config),
        Command::Reset(arguments) => reset::reset(arguments, &config).await,
        Command::State(command) => state::state(&command, &config).await,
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
    let mut candidates = config.pipelines.iter().filter(|pipeline| {
        chosen
            .pipeline
            .as_ref()
            .is_none_or(|name| *name == pipeline.name)
    });
    let (Some(pipeline), None) = (candidates.next(), candidates.next()) else {
        let names: Vec<_> = config
            .pipelines
            .iter()
            .map(|pipeline| &pipeline.name)
            .collect();
        anyhow::bail!(Usage(format!(
            "the pipelines of {} are {names:?}\n  help: pass one of them with --pipeline",
            chosen.common.config.display()
        )));
    };
    Inspection::open(Cluster::connect(&config.kafka)?, pipeline).await
}
