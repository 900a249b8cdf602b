//! Copies what the engine commits and logs into the journal.

use std::fmt::{self, Write as _};
use std::sync::Arc;
use std::time::Duration;

use tracing::field::Field;
use tracing::{Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;
use wasmill_core::dead_letter::DeadLetter;
use wasmill_core::message::{Header, Key, Message};
use wasmill_core::state::StateKey;

use super::journal::{Event, Fact, Journal};
use crate::clock;
use crate::config::Pipeline;
use crate::sandbox::PLUGIN_LOG;
use crate::state::SyncPoint;
use crate::topics::local::Spill;
use crate::topics::{
    CommitError, Connection, Destinations, ID_HEADER, OUT_OF_TURN_HEADER, PartitionCommit, Record,
    Sink, TopicSlot,
};

/// The journal has these records already.
pub struct Unread;

impl Spill for Unread {
    fn record(&mut self, _: &str, _: &Record) -> std::io::Result<()> {
        Ok(())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

pub struct Recording<Out> {
    sink: Out,
    pipeline: String,
    destinations: Destinations,
    journal: Arc<Journal>,
}

impl<Out> Recording<Out> {
    pub fn wrap<In>(
        connection: Connection<In, Out>,
        pipeline: &Pipeline,
        journal: &Arc<Journal>,
    ) -> Connection<In, Self> {
        Connection {
            source: connection.source,
            sink: Self {
                sink: connection.sink,
                pipeline: pipeline.name.clone(),
                destinations: connection.destinations.clone(),
                journal: journal.clone(),
            },
            destinations: connection.destinations,
            store: connection.store,
        }
    }

    fn note(&self, commit: &PartitionCommit<'_>) {
        for write in commit.copy_writes() {
            let message = write.message.clone();
            if write.topic == TopicSlot::DEAD_LETTERS {
                let event = dead_letter(message);
                self.journal
                    .note(event, |events, event| events.dead_letters.push(event));
            } else if write.topic.is_output() {
                let topic = self.destinations[write.topic].name.clone();
                self.journal.note(output(message), |events, event| {
                    events.outputs.push((topic, event))
                });
            }
        }
        for (key, entry) in commit.state {
            if let Ok((_, StateKey::Session(session))) = StateKey::decode(key) {
                let key = (self.pipeline.clone(), session.into());
                self.journal
                    .sessions
                    .lock()
                    .insert(key, entry.value.clone());
            }
        }
    }
}

impl<Out: Sink> Sink for Recording<Out> {
    type Membership = Out::Membership;

    fn membership(&mut self) -> Result<Self::Membership, CommitError> {
        self.sink.membership()
    }

    async fn commit(
        &mut self,
        membership: Self::Membership,
        partitions: &[PartitionCommit<'_>],
    ) -> Result<Vec<SyncPoint>, CommitError> {
        let sync_points = self.sink.commit(membership, partitions).await?;
        partitions.iter().for_each(|commit| self.note(commit));
        self.journal.changed.notify_one();
        Ok(sync_points)
    }

    fn extend(&mut self, destinations: Destinations) {
        self.sink.extend(destinations.clone());
        self.destinations = destinations;
    }

    fn lease(&self) -> Duration {
        self.sink.lease()
    }
}

fn output(message: Message) -> Event {
    let timestamp_ms = message.timestamp_ms.unwrap_or_else(clock::now_ms);
    Event(vec![
        ("key", Fact::Bytes(message.key.map(|key| key.into_vec()))),
        ("value", Fact::Bytes(message.value)),
        ("headers", own(message.headers)),
        ("timestamp_ms", Fact::Number(timestamp_ms)),
    ])
}

fn dead_letter(record: Message) -> Event {
    let letter = DeadLetter::decode(record).expect("the engine has just written it");
    let bytes = |key: Option<Key>| Fact::Bytes(key.map(Key::into_vec));
    Event(vec![
        ("stage", Fact::of(letter.stage)),
        ("error", Fact::of(letter.error)),
        ("attempts", Fact::Number(letter.attempts.into())),
        ("session", bytes(letter.session)),
        ("timer", Fact::Bytes(letter.timer.map(Vec::from))),
        ("key", bytes(letter.message.key)),
        ("value", Fact::Bytes(letter.message.value)),
        ("headers", own(letter.message.headers)),
    ])
}

fn own(mut headers: Vec<Header>) -> Fact {
    headers.retain(|header| {
        ![ID_HEADER, OUT_OF_TURN_HEADER]
            .iter()
            .any(|ours| header.name == ours.as_bytes())
    });
    Fact::Entries(headers)
}

pub struct LogCapture(Arc<Journal>);

impl LogCapture {
    pub fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(journal: Arc<Journal>) -> impl Layer<S> {
        let targets = Targets::new()
            .with_target(PLUGIN_LOG, Level::DEBUG)
            .with_target(env!("CARGO_CRATE_NAME"), Level::WARN);
        Self(journal).with_filter(targets)
    }
}

impl<S: Subscriber> Layer<S> for LogCapture {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let (mut text, mut source) = (String::new(), String::new());
        event.record(
            &mut |field: &Field, value: &dyn fmt::Debug| match field.name() {
                "message" => _ = write!(text, "{value:?}"),
                "stage" | "upstream" => _ = write!(source, "{value:?}: "),
                _ => {}
            },
        );
        let level = event.metadata().level().as_str().to_ascii_lowercase();
        let seconds = clock::simulated_time().unwrap_or_default().as_secs_f64();
        self.0
            .note_line(format!("{seconds:>9.3}s {level:<5} {source}{text}"));
        if event.metadata().target() == PLUGIN_LOG {
            let event = Event(vec![("level", Fact::of(level)), ("text", Fact::of(text))]);
            self.0.note(event, |events, event| events.logs.push(event));
        }
    }
}
