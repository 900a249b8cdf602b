//! A config that has passed every check that needs neither a plugin nor a broker.

use std::collections::BTreeSet;
use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, Uri};
use rustls::RootCertStore;
use rustls::sign::CertifiedKey;
use wasmill_core::retry::RetryPolicy;

use super::names::{DEAD_LETTER_SUFFIX, REDRIVE_SUFFIX, STATE_SUFFIX};
use super::{Files, Place, Secrets};

#[derive(Clone, Debug)]
pub struct Config {
    pub kafka: Kafka,
    pub runtime: Runtime,
    pub admin: Server,
    pub traces: Option<Traces>,
    pub gateway: Option<Gateway>,
    pub outbox: Option<Outbox>,
    pub upstreams: Vec<Upstream>,
    /// In file order. May be empty in a config that only ingests, sends or tails.
    pub pipelines: Vec<Pipeline>,
    pub secrets: Secrets,
    /// The config itself, and each file that it names.
    pub files: Files,
}

impl Config {
    pub fn ingests(&self) -> bool {
        self.gateway.is_some() || self.outbox.is_some()
    }

    /// Those that the gateway and the outbox may write.
    pub fn ingested_topics(&self) -> BTreeSet<&str> {
        let gateway = self.gateway.iter().flat_map(|gateway| &gateway.topics);
        let outbox = self.outbox.iter().flat_map(|outbox| &outbox.topics);
        gateway
            .map(|(name, _)| name)
            .chain(outbox)
            .map(String::as_str)
            .collect()
    }
}

#[derive(Clone, Debug)]
pub struct Kafka {
    /// Comma-separated `host:port` pairs. Default: `localhost:9092`.
    pub brokers: String,
    pub client: Vec<ClientProperty>,
}

/// A librdkafka property that does not weaken the promises.
#[derive(Clone)]
pub struct ClientProperty {
    pub name: String,
    pub value: String,
    pub place: Place,
}

impl fmt::Debug for ClientProperty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientProperty")
            .field("name", &self.name)
            .field("place", &self.place)
            .finish_non_exhaustive()
    }
}

#[derive(Clone, Debug)]
pub struct Runtime {
    /// Bytes that all instances together may use. Default: half of the machine or container.
    ///
    /// Calls wait while there is no room for another instance.
    pub memory: usize,
    /// Threads that run stages. Default: one per core.
    pub workers: usize,
    /// How long a revoked or stopping partition may keep working. Default: 5s.
    ///
    /// Longer repeats fewer outside calls, but the partition's other sessions wait that long
    /// for their new owner. Calls still running then are cancelled.
    pub drain_timeout: Duration,
    /// Whether saving a file reloads it. Default: on. SIGHUP always does.
    pub watch: bool,
    /// Lines a second that each stage's plugin may log. Default: 1000. Others are counted, and dropped.
    pub log_rate: usize,
}

/// One of wasmill's own HTTP servers.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Server {
    /// Default: there is no server.
    pub listen: Option<SocketAddr>,
    pub token: Option<String>,
    /// The names under which it may be asked, beside `localhost` and addresses.
    pub hosts: Vec<String>,
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("listen", &self.listen)
            .finish_non_exhaustive()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gateway {
    pub server: Server,
    /// All that it may write, each with the way to a record's session. Never empty.
    pub topics: Vec<(String, SessionSource)>,
}

#[derive(Clone)]
pub struct Outbox {
    pub name: String,
    pub database: tokio_postgres::Config,
    pub tls: Tls,
    /// A plain name, with or without its schema.
    pub table: String,
    /// All that it may write. Never empty.
    pub topics: Vec<String>,
    /// How long a row stays after it is sent. Default: 1h.
    pub keep: Duration,
}

impl Outbox {
    /// Also its transactional id.
    pub fn own_topic(&self) -> String {
        format!("{}.outbox", self.name)
    }
}

impl fmt::Debug for Outbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outbox")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

#[derive(Clone, Debug)]
pub struct Traces {
    /// Its URL is the one that takes OTLP traces.
    pub collector: Upstream,
    /// The share of records with no `traceparent` that begin a trace. Default: 0.01.
    pub sample: f64,
    /// Default: `wasmill`.
    pub service: String,
}

/// A named HTTP service that stages may be granted.
#[derive(Clone)]
pub struct Upstream {
    pub name: String,
    pub place: Place,
    /// Has a scheme and a host, and no user.
    pub url: Uri,
    /// Added to every request, in place of the plugin's own of the same name.
    pub headers: HeaderMap,
    /// Each adds a Standard Webhooks signature. There are several while one is being replaced.
    pub signing_keys: Vec<Vec<u8>>,
    /// The parts of the three fields above that no plugin may see.
    pub secrets: Vec<String>,
    pub rate: Option<Rate>,
    /// Bytes of one response's body. Default: 16MiB. More fails the request permanently.
    pub max_response: usize,
    /// For name lookup, TCP, a proxy and TLS together. Default: 10s.
    pub connect_timeout: Duration,
    /// How long failures that may be the messages' own are taken for an outage. Default: 60s.
    ///
    /// Longer outlasts more outages, but bad messages reach the dead letters that much later
    /// when there is no other traffic to prove the upstream healthy.
    pub patience: Duration,
    pub version: HttpVersion,
    pub tls: Tls,
}

impl fmt::Debug for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Upstream")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    /// The time between two requests.
    pub interval: Duration,
    /// Requests that may start together after a quiet spell. Default: 1.
    pub burst: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HttpVersion {
    /// HTTP/2 where TLS offers it, and otherwise HTTP/1.1.
    Negotiated,
    One,
    Two,
}

#[derive(Clone)]
pub struct Tls {
    /// Trusted beside the system's roots.
    pub roots: RootCertStore,
    /// What this process shows a server that asks for a client certificate.
    pub identity: Option<Arc<CertifiedKey>>,
}

#[derive(Clone, Debug)]
pub struct Pipeline {
    pub name: String,
    pub input: String,
    pub output: Option<String>,
    pub group: String,
    pub start: Start,
    pub session: SessionSource,
    pub dedup: Option<Dedup>,
    /// Whether a dead letter parks its session's later work. Default: the session goes on.
    pub holds_sessions: bool,
    /// Bytes of unfinished records per partition. Default: 16MiB.
    ///
    /// More lets other sessions run further past a stuck one. A full buffer stalls its partition.
    pub buffer: usize,
    /// Never empty.
    pub stages: Vec<Stage>,
}

impl Pipeline {
    /// The output and the routes' topics, each once.
    pub fn output_topics(&self) -> BTreeSet<&str> {
        let routes = self.stages.iter().flat_map(|stage| &stage.routes);
        routes
            .map(|route| route.topic.as_str())
            .chain(self.output.as_deref())
            .collect()
    }

    pub fn dead_letter_topic(&self) -> String {
        format!("{}{DEAD_LETTER_SUFFIX}", self.group)
    }

    pub fn redrive_topic(&self) -> String {
        format!("{}{REDRIVE_SUFFIX}", self.group)
    }

    pub fn state_topic(&self) -> String {
        format!("{}{STATE_SUFFIX}", self.group)
    }
}

/// Drops a session's records that repeat a business id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dedup {
    /// Never empty.
    pub id: Vec<RecordPart>,
    /// How long an id is remembered after it is first seen. Default: 24h.
    pub window: Duration,
    /// Whether the same id with another value is dropped too. Default: it is dead-lettered.
    pub drop_conflicts: bool,
}

/// A string or an integer somewhere in a record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RecordPart {
    Header(String),
    Json(JsonPointer),
}

/// Where a new group begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Earliest,
    Latest,
}

/// Where a record's session is found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SessionSource {
    Key,
    Part(RecordPart),
    /// No order at all.
    None,
}

/// An RFC 6901 pointer. It parses with `FromStr` and displays as it was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JsonPointer {
    /// With `~0` and `~1` already decoded.
    pub segments: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Stage {
    pub name: String,
    pub plugin: PluginSource,
    /// The `plugin` line, for errors found when the plugin is loaded.
    pub place: Place,
    pub build: Option<Build>,
    /// A JSON object.
    pub settings: String,
    /// Per attempt. Default: 30s.
    pub timeout: Duration,
    pub retry: RetryPolicy,
    /// Calls in flight in this process. Default: 1000.
    pub concurrency: usize,
    /// Bytes per instance. Default: 128MiB. Never more than [`Runtime::memory`].
    pub memory: usize,
    /// Gives each call an instance of its own. Default: off.
    pub fresh_instance: bool,
    /// The names of the upstreams that it may call, each of which is defined.
    pub upstreams: Vec<String>,
    pub routes: Vec<Route>,
    pub canary: Option<Canary>,
    /// How long a session's state outlives its last message and timer. Default: for ever.
    pub state_ttl: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum PluginSource {
    /// The name after `builtin:`. The sandbox knows which names exist.
    Builtin(String),
    /// Already resolved against the config file's folder.
    File(PathBuf),
}

/// A second plugin, or other settings, for a share of a stage's sessions.
#[derive(Clone, Debug)]
pub struct Canary {
    pub place: Place,
    /// Default: the stage's.
    pub plugin: Option<PluginSource>,
    /// In place of the stage's, not on top of them. Default: the stage's.
    pub settings: Option<String>,
    /// Hundredths of a percent of the sessions.
    pub basis_points: u16,
}

/// How `wasmill build` makes a stage's plugin.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Build {
    /// For `sh -c`, exactly as it was written.
    pub command: String,
    /// The config file's, where the command runs.
    pub folder: PathBuf,
    pub plugin: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    pub name: String,
    pub topic: String,
}
