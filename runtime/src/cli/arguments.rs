//! The command line. These comments are its help text.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};

use super::operations::{AdminAddress, Audit, Dlq, Doctor, Status};
use super::reset::parse_target;
use crate::config::{JsonPointer, check_brokers, check_topic_name};
use crate::tools::reset::Target;
use crate::tools::scaffold::Language;

/// Runs Kafka records through WebAssembly stages, in session order and exactly once.
#[derive(Parser)]
#[command(name = "wasmill", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub invocation: Invocation,
}

#[derive(Subcommand)]
pub enum Invocation {
    /// Start a project: a plugin with its SDK, a config and a test
    New(New),
    #[command(flatten)]
    WithConfig(Box<Command>),
    /// Run the tests that a config holds, with no broker or network
    Test(Test),
    /// Ask a running process how it is, what is stuck, and why. Exits with 1 if something needs attention
    Status(Status),
    /// The same, redrawn every second, with rates
    Top(Status),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the config's JSON Schema, for an editor
    Schema,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the config's pipelines on Kafka, or on a file with --input
    Run(Run),
    /// Validate a config and its plugins, without Kafka
    Check(Common),
    /// Run each stage's build command, to make its plugin
    Build(Common),
    /// Rebuild and reload on save, run typed lines without Kafka, and show each stage's result
    Dev(Dev),
    /// Write lines to a topic, and wait until Kafka has them all
    Send(Send),
    /// Print a topic's committed records
    Tail(Tail),
    /// Move a stopped pipeline to an offset or a time, keeping or clearing its state
    Reset(Reset),
    /// List, redrive or drop dead letters
    #[command(subcommand)]
    Dlq(Dlq),
    /// Reconcile input with outputs and dead letters, and find losses, repeats and reordering
    Audit(Audit),
    /// Check the cluster, and print the topics and ACLs that the config needs
    Doctor(Doctor),
    /// Read or erase what one session keeps
    #[command(subcommand)]
    State(State),
    /// Set up the outbox
    #[command(subcommand)]
    Outbox(Outbox),
}

#[derive(Subcommand)]
pub enum Outbox {
    /// Print the SQL that creates its table
    Ddl(Common),
}

#[derive(Subcommand)]
pub enum State {
    /// Print a session's committed state and timers as JSON
    Get(OneSession),
    /// Erase a session's state, timers and dedup marks; the pipeline must be stopped
    Forget(OneSession),
}

impl Command {
    pub fn common(&self) -> &Common {
        match self {
            Self::Run(Run { common, .. })
            | Self::Check(common)
            | Self::Build(common)
            | Self::Outbox(Outbox::Ddl(common))
            | Self::Doctor(Doctor { common, .. })
            | Self::Dev(Dev { common, .. })
            | Self::Send(Send { common, .. })
            | Self::Tail(Tail { common, .. }) => common,
            Self::Dlq(command) => &command.letters().chosen.common,
            Self::Audit(Audit { chosen, .. })
            | Self::Reset(Reset { chosen, .. })
            | Self::State(
                State::Get(OneSession { chosen, .. }) | State::Forget(OneSession { chosen, .. }),
            ) => &chosen.common,
        }
    }
}

#[derive(Args)]
pub struct Common {
    /// The TOML config
    pub config: PathBuf,
    /// Use these brokers instead of the config's
    #[arg(long, value_name = "HOST:PORT,...", value_parser = |text: &str| check_brokers(text).map(|()| text.to_owned()))]
    pub brokers: Option<String>,
    /// How the log on stderr is written
    #[arg(long, value_enum, default_value = "text")]
    pub log_format: LogFormat,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    /// An object on each line
    Json,
}

#[derive(Args)]
pub struct New {
    /// A new or empty folder
    #[arg(value_name = "DIR")]
    pub folder: PathBuf,
    /// The plugin's language
    #[arg(long, value_enum, ignore_case = true)]
    pub lang: Language,
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub common: Common,
    #[command(flatten)]
    pub address: AdminAddress,
    /// Create input and output topics that are missing
    #[arg(long)]
    pub create_topics: bool,
    /// Exit once all input is finished and committed
    #[arg(long)]
    pub drain: bool,
    /// Run without Kafka: feed this file's lines (- for stdin) to the first pipeline, print what
    /// reaches topics that no pipeline reads, and exit
    #[arg(long, value_name = "FILE")]
    pub input: Option<PathBuf>,
    #[command(flatten)]
    pub lines: Lines,
}

#[derive(Args)]
pub struct Dev {
    #[command(flatten)]
    pub common: Common,
    #[command(flatten)]
    pub address: AdminAddress,
    /// Also rebuild when this file or folder changes
    #[arg(long, value_name = "PATH")]
    pub watch: Vec<PathBuf>,
    #[command(flatten)]
    pub lines: Lines,
}

#[derive(Args)]
pub struct Test {
    #[command(flatten)]
    pub common: Common,
    /// Run only the tests whose name contains these words
    #[arg(value_name = "WORDS")]
    pub filter: Vec<String>,
    /// Print each test's log, even if it passes
    #[arg(long)]
    pub log: bool,
}

#[derive(Args)]
pub struct Send {
    #[command(flatten)]
    pub common: Common,
    #[arg(value_parser = topic)]
    pub topic: String,
    /// The file to read, or - for stdin
    #[arg(default_value = "-")]
    pub file: PathBuf,
    /// Create the topic if it is missing
    #[arg(long)]
    pub create_topics: bool,
    #[command(flatten)]
    pub lines: Lines,
}

#[derive(Args)]
pub struct Tail {
    #[command(flatten)]
    pub common: Common,
    #[arg(value_parser = topic)]
    pub topic: String,
    /// Keep printing new records instead of stopping at the end
    #[arg(long, short)]
    pub follow: bool,
    /// Print only the last N offsets of each partition
    #[arg(long, short = 'n', value_name = "N")]
    pub last: Option<u32>,
}

#[derive(Args)]
pub struct OnePipeline {
    #[command(flatten)]
    pub common: Common,
    /// Which pipeline, if the config has several
    #[arg(long, value_name = "NAME")]
    pub pipeline: Option<String>,
}

#[derive(Args)]
pub struct Reset {
    #[command(flatten)]
    pub chosen: OnePipeline,
    /// earliest, latest, an offset, an RFC 3339 time, or checkpoint: where wasmill left off
    #[arg(long, value_name = "WHERE", value_parser = parse_target, required_unless_present = "forget_stage")]
    pub to: Option<Target>,
    /// Reset only this partition of the input
    #[arg(long, value_name = "N")]
    pub partition: Option<i32>,
    /// Keep state, timers and dedup marks. The marks drop replayed records, and the state counts
    /// the others again
    #[arg(long, conflicts_with = "clear_state")]
    pub keep_state: bool,
    /// Erase all state, timers and dedup marks
    #[arg(long)]
    pub clear_state: bool,
    /// Erase this stage's state and timers, and keep the rest. --to defaults to checkpoint
    #[arg(long, value_name = "NAME", conflicts_with = "clear_state")]
    pub forget_stage: Option<String>,
    /// Print what would be done, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct OneSession {
    #[command(flatten)]
    pub chosen: OnePipeline,
    /// The session, such as a record's key
    #[arg(allow_negative_numbers = true)]
    pub session: OsString,
}

#[derive(Args, Clone)]
pub struct Lines {
    /// Key each line by this JSON pointer [default: the pipeline's JSON session]
    #[arg(long, value_name = "/POINTER")]
    pub key: Option<JsonPointer>,
    /// What each line holds [default: lines]
    #[arg(long, value_enum)]
    pub format: Option<Format>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// A record's value
    Lines,
    /// A whole record, as `tail` prints it
    Records,
}

fn topic(name: &str) -> Result<String, String> {
    check_topic_name(name).map(|()| name.into())
}
