//! OpenTelemetry traces: a span for each attempt, sent to a collector as OTLP over HTTP, in JSON.

use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, SystemTime};

use anyhow::{Context, ensure};
use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use wasmill_core::trace::{HEADER, TraceParent};

use crate::config::{Pipeline, Problems, Secrets, Traces};
use crate::limits::QUEUED_SPANS;
use crate::metrics::Count;
use crate::sandbox::{Call, Outcome};
use crate::text::shortened;
use crate::throttle::Throttle;
use crate::upstream::{Connections, whole_body};

const BATCH_SPANS: usize = 1_024;
/// How long spans gather before they are sent, unless a batch is full.
const LINGER: Duration = Duration::from_millis(200);
/// For one batch, and for the last ones when the process stops.
const EXPORT_WAIT: Duration = Duration::from_secs(5);
const ERROR_BYTES: usize = 256;
/// OTLP's numbers for a span that handles a message, and for one that failed.
const KIND_CONSUMER: u8 = 5;
const STATUS_ERROR: u8 = 2;

static RUNNING: OnceLock<Tracer> = OnceLock::new();

pub struct Tracer {
    sample: f64,
    queue: mpsc::Sender<Queued>,
    /// Spans that found the queue full, or that the collector did not take.
    pub dropped: Count,
}

enum Queued {
    Span(Box<Ended>),
    /// Dropped once all that came before it has been sent.
    Flush(#[expect(dead_code, reason = "only its drop matters")] oneshot::Sender<()>),
}

pub struct Span {
    tracer: &'static Tracer,
    own: TraceParent,
    parent: Option<u64>,
    began: SystemTime,
}

/// Turned into JSON on the exporter's thread, to spare the worker.
struct Ended {
    span: Span,
    ended: SystemTime,
    name: String,
    texts: [(&'static str, String); 4],
    numbers: [(&'static str, Option<i64>); 2],
    error: Option<String>,
}

impl Tracer {
    /// For the pipelines that start from now on, and for the life of the process.
    pub fn start(settings: &Traces) -> anyhow::Result<()> {
        let connections = Connections::new(&settings.collector).map_err(Problems::from)?;
        let (queue, queued) = mpsc::channel(QUEUED_SPANS);
        let tracer = RUNNING.get_or_init(|| Self {
            sample: settings.sample,
            queue,
            dropped: Count::default(),
        });
        let exporter = Exporter {
            settings: settings.clone(),
            connections,
            tracer,
        };
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        thread::Builder::new()
            .name("traces".into())
            .spawn(move || runtime.block_on(exporter.run(queued)))?;
        Ok(())
    }

    pub fn running() -> Option<&'static Self> {
        RUNNING.get()
    }

    /// Also gives the call the parent to pass on. `None` if the attempt is not sampled.
    pub fn begin(&'static self, call: &mut Call, is_first_stage: bool) -> Option<Span> {
        let header = call
            .message
            .header(HEADER)
            .and_then(|header| header.value.as_deref());
        let parent = header.and_then(TraceParent::parse);
        let trace = match parent {
            Some(parent) if parent.is_sampled => parent.trace,
            None if is_first_stage || call.timer.is_some() => {
                TraceParent::root(call.id, self.sample)?
            }
            unsampled => {
                call.trace = unsampled.map(Box::new);
                return None;
            }
        };
        let own = TraceParent {
            trace,
            span: fastrand::u64(1..),
            is_sampled: true,
        };
        call.trace = Some(Box::new(own));
        Some(Span {
            tracer: self,
            own,
            parent: parent.map(|parent| parent.span),
            began: SystemTime::now(),
        })
    }

    /// Waits, briefly, until the spans so far have been sent.
    pub async fn flush(&self) {
        let (marker, passed) = oneshot::channel();
        let flush = async {
            drop(self.queue.send(Queued::Flush(marker)).await);
            drop(passed.await);
        };
        drop(timeout(EXPORT_WAIT, flush).await);
    }
}

impl Span {
    pub fn end(
        self,
        pipeline: &Pipeline,
        stage: &str,
        call: &Call,
        outcome: &Outcome,
        secrets: &Secrets,
    ) {
        let tracer = self.tracer;
        let ended = Ended {
            span: self,
            ended: SystemTime::now(),
            name: format!("{}/{stage}", pipeline.name),
            texts: [
                ("messaging.destination.name", pipeline.input.clone()),
                (
                    "messaging.destination.partition.id",
                    call.origin.partition.to_string(),
                ),
                ("messaging.consumer.group.name", pipeline.group.clone()),
                ("messaging.message.id", call.id.to_string()),
            ],
            numbers: [
                ("messaging.kafka.offset", call.origin.offset),
                ("wasmill.attempt", Some(call.attempt.into())),
            ],
            error: match outcome {
                Outcome::Succeeded(_) => None,
                Outcome::Failed(failure) => {
                    Some(shortened(&secrets.redact(&failure.reason), ERROR_BYTES))
                }
                Outcome::NoRoom | Outcome::Postponed(_) => Some("postponed".into()),
            },
        };
        if tracer
            .queue
            .try_send(Queued::Span(Box::new(ended)))
            .is_err()
        {
            tracer.dropped.add(1);
        }
    }
}

fn text_attribute(key: &str, text: &str) -> Value {
    json!({"key": key, "value": {"stringValue": text}})
}

impl Ended {
    fn to_json(&self) -> Value {
        let nanos = |time: SystemTime| {
            time.duration_since(SystemTime::UNIX_EPOCH)
                .unwrap_or_default()
                .as_nanos()
                .to_string()
        };
        let texts = self
            .texts
            .iter()
            .map(|(key, text)| text_attribute(key, text));
        let numbers = self.numbers.iter().filter_map(|&(key, number)| {
            Some(json!({"key": key, "value": {"intValue": number?.to_string()}}))
        });
        let attributes: Vec<_> = texts
            .chain(numbers)
            .chain([text_attribute("messaging.system", "kafka")])
            .collect();
        let Span {
            own, parent, began, ..
        } = self.span;
        json!({
            "traceId": format!("{:032x}", own.trace),
            "spanId": format!("{:016x}", own.span),
            "parentSpanId": parent.map(|span| format!("{span:016x}")).unwrap_or_default(),
            "name": self.name,
            "kind": KIND_CONSUMER,
            "startTimeUnixNano": nanos(began),
            "endTimeUnixNano": nanos(self.ended),
            "attributes": attributes,
            "status": self.error.as_ref().map_or(json!({}), |error| json!({"code": STATUS_ERROR, "message": error})),
        })
    }
}

struct Exporter {
    settings: Traces,
    connections: Connections,
    tracer: &'static Tracer,
}

impl Exporter {
    async fn run(self, mut queue: mpsc::Receiver<Queued>) {
        let (mut batch, failure_log) = (Vec::new(), Throttle::new());
        while queue.recv_many(&mut batch, BATCH_SPANS).await > 0 {
            let spans = batch.iter().filter_map(|queued| match queued {
                Queued::Span(ended) => Some(ended.to_json()),
                Queued::Flush(_) => None,
            });
            let spans: Vec<_> = spans.collect();
            if !spans.is_empty()
                && let Err(error) = self.send(&spans).await
            {
                self.tracer.dropped.add(spans.len());
                if let Some(turn) = failure_log.turn() {
                    tracing::warn!(
                        skipped = turn.skipped,
                        "cannot send traces: {error:#}; check url in [traces]"
                    );
                }
            }
            batch.clear();
            if queue.len() < BATCH_SPANS {
                tokio::time::sleep(LINGER).await;
            }
        }
    }

    async fn send(&self, spans: &[Value]) -> anyhow::Result<()> {
        let Traces {
            collector, service, ..
        } = &self.settings;
        let scope = json!({"name": "wasmill", "version": env!("CARGO_PKG_VERSION")});
        let body = json!({"resourceSpans": [{
            "resource": {"attributes": [text_attribute("service.name", service)]},
            "scopeSpans": [{"scope": scope, "spans": spans}],
        }]});
        let body = Bytes::from(body.to_string());
        let mut request = http::Request::post(&collector.url)
            .header(CONTENT_TYPE, "application/json")
            .header(CONTENT_LENGTH, body.len())
            .body(whole_body(body))?;
        request.headers_mut().extend(collector.headers.clone());
        let (response, _seat) = self.connections.send(request);
        let status = timeout(EXPORT_WAIT, response)
            .await
            .context("the collector does not answer")??
            .status();
        ensure!(status.is_success(), "the collector answers {status}");
        Ok(())
    }
}
