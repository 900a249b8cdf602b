//! Each key of a config, on one line. A test fails unless the loader knows just the same ones.

use super::Kind::{self, *};
use super::test_keys::TEST;
use super::{Key, key, required};

pub const CONFIG: Kind = Table(&[ROOT]);

const ONE_OR_MORE: Kind = Either(&Text, &List(&Text));

#[rustfmt::skip]
const ROOT: &[Key] = &[
    key("kafka", Table(&[KAFKA]), "How to reach Kafka."),
    key("runtime", Table(&[RUNTIME]), "What the whole process may use."),
    key("admin", Table(&[SERVER]), "Turns on the server of metrics, status and the web page."),
    key("traces", Table(&[ENDPOINT, TLS, TRACES]), "Sends OpenTelemetry traces to a collector, as OTLP over HTTP."),
    key("gateway", Table(&[SERVER, GATEWAY]), "Takes records over HTTP and WebSocket, and answers once Kafka has them."),
    key("outbox", Table(&[OUTBOX, TLS]), "Publishes the rows of a PostgreSQL table, each once."),
    key("upstreams", Named(&Table(&[ENDPOINT, TLS, UPSTREAM])), "HTTP services that stages may be granted. A plugin calls one as http://NAME/path."),
    key("pipeline", List(&Table(&[PIPELINE])), "An input topic, a chain of stages, and its outputs."),
    key("test", List(&TEST), "A test that `wasmill test` runs, with no broker."),
];

#[rustfmt::skip]
const KAFKA: &[Key] = &[
    key("brokers", ONE_OR_MORE, "host:port pairs, comma-separated or as a list. Default: localhost:9092."),
    key("client", Named(&Anything), "librdkafka properties, such as security.protocol. Those that would weaken order or exactly-once delivery are refused."),
];

#[rustfmt::skip]
const RUNTIME: &[Key] = &[
    key("memory", Size, "Shared by all plugin instances; calls wait for room. Default: half of the machine's or container's memory."),
    key("workers", Count, "Threads that run stages. Default: one per core."),
    key("log_rate", Count, "Lines a second that each stage's plugin may log. Default: 1000."),
    key("watch", Flag, "Whether saving a file reloads it. SIGHUP always does. Default: true."),
    key("drain_timeout", Duration, "Time for running calls to end when a partition is revoked or the process stops. Default: 5s."),
];

#[rustfmt::skip]
const SERVER: &[Key] = &[
    key("listen", Text, "The IP address and port. Default: 127.0.0.1:9464 for admin, and 127.0.0.1:9465 for the gateway."),
    key("token", Text, "What clients must send as a bearer token. Required unless the address is loopback."),
    key("hosts", ONE_OR_MORE, "Names under which the server may be asked, beside localhost and IP addresses."),
];

#[rustfmt::skip]
const GATEWAY: &[Key] = &[
    required("topics", ONE_OR_MORE, "All that it may write."),
    key("session", Text, "Where a record's session is, as in a pipeline. Default: that of the pipeline which reads the topic, or key."),
];

#[rustfmt::skip]
const OUTBOX: &[Key] = &[
    required("name", Text, "Unique on the Kafka cluster. Its own topic and transactional id are NAME.outbox."),
    required("url", Text, "postgres://USER:PASSWORD@HOST/DATABASE."),
    required("topics", ONE_OR_MORE, "All that it may write."),
    key("table", Text, "With or without its schema. Default: wasmill_outbox."),
    key("keep", Duration, "How long a row stays after it is sent. Default: 1h."),
];

#[rustfmt::skip]
const TRACES: &[Key] = &[
    key("sample", Size, "The share of records with no traceparent that begin a trace, from 0 to 1. Default: 0.01."),
    key("service", Text, "The service.name of the spans. Default: wasmill."),
];

#[rustfmt::skip]
const ENDPOINT: &[Key] = &[
    required("url", Text, "Where requests go. For an upstream, a plugin's path is appended, and cannot climb out of it."),
    key("headers", Named(&Scalar), "Added to every request by the host, so no plugin sees them."),
    key("connect_timeout", Duration, "For name lookup, TCP, a proxy and TLS together. Default: 10s."),
    key("http_version", Either(&Choice(&["auto", "1.1", "2"]), &Scalar), "auto uses HTTP/2 where TLS offers it. Default: auto."),
];

#[rustfmt::skip]
const TLS: &[Key] = &[
    key("ca", Text, "A PEM file of certificates to trust beside the system's."),
    key("client_cert", Text, "A PEM file with the certificate to show the server. Needs client_key."),
    key("client_key", Text, "A PEM file with the private key of client_cert."),
];

#[rustfmt::skip]
const UPSTREAM: &[Key] = &[
    key("sign", ONE_OR_MORE, "A Standard Webhooks secret (whsec_...) with which each request is signed, or several."),
    key("rate_per_process", Text, "The most requests that this process starts, such as 50/s. Default: no limit."),
    key("burst", Count, "Requests that may start together after a quiet spell. Needs rate_per_process. Default: 1."),
    key("max_response", Size, "A larger response body fails the request permanently. Default: 16MiB."),
    key("patience", Duration, "How long failures that may be the messages' own are taken for an outage. Default: 60s."),
];

#[rustfmt::skip]
const PIPELINE: &[Key] = &[
    required("name", Text, "Unique in the file."),
    required("input", Text, "The topic that the first stage reads."),
    key("output", Text, "The topic that the last stage writes."),
    key("group", Text, "The consumer group, and the prefix of the pipeline's own topics. Default: the name."),
    key("start", Choice(&["earliest", "latest"]), "Where a new group begins. Default: earliest."),
    key("session", Text, "Records that agree on this run in order: key, header:NAME, json:/POINTER, or none for no order. Default: key."),
    key("dedup", Table(&[DEDUP]), "Drops a session's records that repeat a business id. Default: off."),
    key("on_dead_letter", Choice(&["continue", "hold"]), "hold parks a session's later work until its dead letter is redriven or dropped. Default: continue."),
    key("buffer", Size, "A partition stalls while this much of it is unfinished. Default: 16MiB."),
    required("stage", List(&Table(&[STAGE])), "A configured use of a plugin. Stages run in the file's order."),
];

#[rustfmt::skip]
const DEDUP: &[Key] = &[
    required("id", ONE_OR_MORE, "header:NAME or json:/POINTER, or a list of them."),
    key("window", Duration, "How long an id is remembered. Default: 24h."),
    key("on_conflict", Choice(&["dead-letter", "drop"]), "What becomes of the same id with another value. Default: dead-letter."),
];

#[rustfmt::skip]
const STAGE: &[Key] = &[
    required("name", Text, "Unique in the pipeline. The stage's state is kept under it."),
    required("plugin", Text, "A Wasm file, relative to the config, or builtin:NAME."),
    key("build", Text, "The shell command with which `wasmill build` and `wasmill dev` make the plugin. It writes to \"$WASMILL_OUTPUT\"."),
    key("settings", Named(&Anything), "Handed to the plugin as JSON."),
    key("canary", Table(&[CANARY]), "A second plugin, or other settings, for a share of the sessions."),
    key("timeout", Duration, "The limit on one attempt. Default: 30s."),
    key("retry", Table(&[RETRY]), "How a transient failure is retried, while the session's later records wait."),
    key("concurrency", Count, "Calls in flight in this process. Default: 1000."),
    key("memory", Size, "The limit on one instance. Default: 128MiB."),
    key("fresh_instance", Flag, "Gives each call an instance of its own. Default: false."),
    key("upstreams", List(&Text), "The upstreams that the plugin may call. Default: none."),
    key("routes", Named(&Text), "Further topics that the plugin may write, each by its name here."),
    key("state_ttl", Duration, "Drops a session's state after this long with no message and no pending timer. Default: never."),
];

#[rustfmt::skip]
const CANARY: &[Key] = &[
    required("percent", Size, "The share of sessions that it takes, from 0 to 100."),
    key("plugin", Text, "Its code. Default: the stage's."),
    key("settings", Named(&Anything), "In place of the stage's, not on top of them. Default: the stage's."),
];

#[rustfmt::skip]
const RETRY: &[Key] = &[
    key("attempts", Either(&Count, &Choice(&["forever"])), "Includes the first. After the last, the message is dead-lettered. Default: 10."),
    key("base", Duration, "The longest wait after one failure; it doubles with each further one. Default: 100ms."),
    key("cap", Duration, "The longest wait of all. Default: 5s."),
];
