//! The arguments of the commands with which a running pipeline is operated.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{Args, Subcommand};
use wasmill_core::id::MessageId;

use super::arguments::{Common, OnePipeline};
use super::reset::parse_time_ms;
use crate::clock::now_ms;
use crate::config::parse_address;
use crate::tools::audit::Bound;

#[derive(Args)]
pub struct Status {
    /// A config whose [admin] says where to ask, and with what token
    pub config: Option<PathBuf>,
    /// The process's admin address [default: 127.0.0.1:9464]. Its token comes from WASMILL_ADMIN_TOKEN
    #[arg(long, value_name = "HOST:PORT")]
    pub admin: Option<String>,
    /// Describe this session, rather than those that have waited longest
    #[arg(long, allow_negative_numbers = true)]
    pub session: Option<String>,
    /// Print the status API's JSON
    #[arg(long)]
    pub json: bool,
    /// Accepted as by every command that takes a config, and not used
    #[arg(long, hide = true)]
    pub brokers: Option<String>,
}

#[derive(Args)]
pub struct AdminAddress {
    /// Serve metrics, health, status and the web page there, as in 127.0.0.1:9464
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    pub admin: Option<SocketAddr>,
}

#[derive(Subcommand)]
pub enum Dlq {
    /// Print a line for each dead letter
    List(Letters),
    /// Print dead letters whole
    Show {
        #[command(flatten)]
        letters: Letters,
        /// Print each as a [[test]] that fails until its stage is mended
        #[arg(long)]
        as_test: bool,
    },
    /// Have the pipeline run dead letters again, once each, from the stage that failed
    Redrive {
        #[command(flatten)]
        change: Change,
        /// Resume at this stage instead, as after a renaming
        #[arg(long, value_name = "NAME")]
        to_stage: Option<String>,
    },
    /// Erase dead letters, and free the sessions that they hold
    Drop(Change),
}

impl Dlq {
    pub fn letters(&self) -> &Letters {
        match self {
            Self::List(letters)
            | Self::Show { letters, .. }
            | Self::Redrive {
                change: Change { letters, .. },
                ..
            }
            | Self::Drop(Change { letters, .. }) => letters,
        }
    }
}

#[derive(Args)]
pub struct Change {
    #[command(flatten)]
    pub letters: Letters,
    /// Take every dead letter. Without this, an id or a filter is required
    #[arg(long)]
    pub all: bool,
    /// List what would be taken, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct Letters {
    #[command(flatten)]
    pub chosen: OnePipeline,
    /// Only these
    #[arg(value_name = "ID", value_parser = |text: &str| MessageId::parse(text.as_bytes()).ok_or("an id has 32 hex digits"))]
    pub ids: Vec<MessageId>,
    /// Only those that failed at this stage
    #[arg(long, value_name = "NAME")]
    pub stage: Option<String>,
    /// Only this session's
    #[arg(long, allow_negative_numbers = true)]
    pub session: Option<OsString>,
    /// Only those whose reason contains this
    #[arg(long, value_name = "TEXT")]
    pub error: Option<String>,
    /// Only those written since then: an RFC 3339 time, or a time ago such as 2h
    #[arg(long, value_name = "WHEN", value_parser = parse_when)]
    pub since: Option<i64>,
    /// Only those written before then
    #[arg(long, value_name = "WHEN", value_parser = parse_when)]
    pub until: Option<i64>,
    /// No more than this many of a pipeline's
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
}

#[derive(Args)]
pub struct Audit {
    #[command(flatten)]
    pub chosen: OnePipeline,
    /// Where the range begins: an offset, an RFC 3339 time, or a time ago such as 2h [default: the log's start]
    #[arg(long, value_name = "WHERE", value_parser = parse_bound)]
    pub from: Option<Bound>,
    /// The first that is left out [default: the log's end]
    #[arg(long, value_name = "WHERE", value_parser = parse_bound)]
    pub to: Option<Bound>,
    /// Audit only this partition of the input
    #[arg(long, value_name = "N")]
    pub partition: Option<i32>,
    /// Pass although records left no trace, as those do that a stage filters out
    #[arg(long)]
    pub allow_filtered: bool,
    /// Print a JSON object for each pipeline
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Doctor {
    #[command(flatten)]
    pub common: Common,
    /// Whom the printed ACLs are for [default: User: and the config's sasl.username]
    #[arg(long, value_name = "User:NAME")]
    pub principal: Option<String>,
}

fn parse_when(text: &str) -> Result<i64, &'static str> {
    let ago = || {
        Some(
            now_ms()
                .saturating_sub(
                    humantime::parse_duration(text)
                        .ok()?
                        .as_millis()
                        .try_into()
                        .ok()?,
                )
                .max(0),
        )
    };
    parse_time_ms(text)
        .or_else(ago)
        .ok_or("write a time such as 2026-03-01T09:30:00Z, or a time ago such as 2h")
}

fn parse_bound(text: &str) -> Result<Bound, &'static str> {
    text.parse()
        .map(Bound::Offset)
        .or_else(|_| parse_when(text).map(Bound::TimeMs))
}
