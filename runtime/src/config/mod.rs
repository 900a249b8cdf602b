//! Turns a TOML file into a checked [`Config`], or into everything that is wrong with it.
//!
//! Each key is read in one place: `kafka`, `runtime`, `upstream`, `pipeline` or `stage`. Asking a
//! table for a key is what makes it known. A reader that meets a bad value reports it and carries
//! on, so that one run finds every problem.

mod admin;
mod canary;
pub mod cases;
mod certificates;
mod client;
mod credentials;
mod dedup;
mod expand;
mod field;
mod files;
mod host;
mod ingest;
mod kafka;
mod model;
mod names;
mod pipeline;
mod pointer;
mod problem;
mod quantity;
mod reader;
mod runtime;
mod schema;
mod secrets;
mod settings;
mod source;
mod stage;
mod syntax;
mod table;
#[cfg(test)]
mod tests;
mod traces;
mod upstream;
mod wiring;

use std::path::Path;
use std::sync::LazyLock;
use std::{panic, thread};

pub use admin::{DEFAULT_ADDRESS as DEFAULT_ADMIN_ADDRESS, parse_address, parse_token};
pub use certificates::crypto_provider;
pub use dedup::DEFAULT_WINDOW as DEFAULT_DEDUP_WINDOW;
pub use files::{Files, Stamp};
pub use model::*;
pub use names::{check_brokers, check_topic_name};
pub use problem::{Place, Problem, Problems, did_you_mean};
pub use schema::json_schema;
pub use secrets::Secrets;
pub use upstream::is_hop_by_hop;

use cases::Test;
use expand::Expansion;
use host::Host;
use reader::Reader;
use source::Source;
use table::Table;

/// The TOML parser limits brackets and dotted keys to 80 levels each, but together they nest 6,400
/// deep, and freeing such a tree overflows an ordinary stack.
const STACK_BYTES: usize = 32 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Run,
    /// Reads the tests, and nothing that could reach a broker or an upstream.
    Test,
}

/// Reads the config at `path`, and runs every check that needs neither a plugin nor a broker.
pub fn load(path: &Path) -> Result<Config, Problems> {
    load_noting_files(path).0
}

/// Also tells which files would have to change for the result to differ.
pub fn load_noting_files(path: &Path) -> (Result<Config, Problems>, Files) {
    // Once, or a resized container would seem to have changed its `[runtime]`.
    static HOST: LazyLock<Host> = LazyLock::new(Host::detect);
    let mut files = Files::default();
    files.note(path);
    let config = Source::read(path)
        .map_err(Problems::from)
        .and_then(|source| {
            *source.files.lock() = files.clone();
            let config = load_source(&source, &HOST);
            files = source.files.into_inner();
            config
        });
    (config, files)
}

/// Like [`load`], but the config has stand-ins for its brokers, URLs and credentials.
pub fn load_with_tests(path: &Path) -> Result<(Config, Vec<Test>), Problems> {
    read_source(&Source::read(path)?, &Host::detect(), Purpose::Test)
}

fn load_source(source: &Source, host: &Host) -> Result<Config, Problems> {
    Ok(read_source(source, host, Purpose::Run)?.0)
}

fn read_source(
    source: &Source,
    host: &Host,
    purpose: Purpose,
) -> Result<(Config, Vec<Test>), Problems> {
    thread::scope(|scope| {
        let loader = thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, || read_document(source, host, purpose))
            .map_err(|error| {
                source.whole_file().problem(
                    format!("cannot start a thread to read the config: {error}"),
                    "raise this process's limits on threads and memory",
                )
            })?;
        loader.join().unwrap_or_else(|e| panic::resume_unwind(e))
    })
}

fn read_document(
    source: &Source,
    host: &Host,
    purpose: Purpose,
) -> Result<(Config, Vec<Test>), Problems> {
    let document = syntax::parse(source)?;
    let reader = Reader::new(source, host, purpose);
    let (mut tests, mut admin, mut traces) = (Vec::new(), Server::default(), None);
    let (mut gateway, mut outbox) = (None, None);
    let (kafka, runtime, upstreams, pipelines) = Table::read_root(&reader, &document, |root| {
        let kafka = match purpose {
            Purpose::Run => root.section("kafka", kafka::read),
            Purpose::Test => kafka::pass_over(root),
        };
        let (runtime, budget) = root.section("runtime", |table| runtime::read(table, host));
        if root.optional("admin").is_some() && purpose == Purpose::Run {
            admin = root.section("admin", |table| admin::read(table, admin::DEFAULT_ADDRESS));
        }
        if root.optional("traces").is_some() && purpose == Purpose::Run {
            traces = root.section("traces", traces::read);
        }
        let (upstreams, defined) = upstream::read_all(root);
        let (pipelines, wirings): (Vec<_>, Vec<_>) = root
            .sections("pipeline", |table| pipeline::read(table, &budget, &defined))
            .into_iter()
            .unzip();
        wiring::check(&reader, &wirings);
        if root.optional("gateway").is_some() && purpose == Purpose::Run {
            gateway = root.section("gateway", |table| ingest::gateway(table, &pipelines));
        }
        if root.optional("outbox").is_some() && purpose == Purpose::Run {
            outbox = root.section("outbox", ingest::outbox);
        }
        if root.optional("test").is_some() && purpose == Purpose::Test {
            tests = reader.in_tests(Expansion::Off, || {
                cases::read_all(root, &pipelines, &defined)
            });
        }
        (kafka, runtime, upstreams, pipelines)
    });
    let config = Config {
        secrets: reader.finish()?,
        files: source.files.lock().clone(),
        kafka,
        runtime,
        admin,
        traces,
        gateway,
        outbox,
        upstreams,
        // A pipeline is missing only if it had a problem, and then `finish` has failed.
        pipelines: pipelines.into_iter().flatten().collect(),
    };
    Ok((config, tests))
}
