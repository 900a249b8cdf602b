//! Tells a test what the probe saw.

use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};
use wasmill_sdk::{Message, log};

pub fn trace(event: &str, name: &str, message: &Message) {
    let session = message
        .session()
        .filter(|session| !session.is_empty())
        .map_or("-".into(), hex);
    let (partition, offset) = message
        .origin()
        .map_or((-1, -1), |origin| (origin.partition, origin.offset));
    let (attempt, wall_micros) = (message.attempt(), wall_clock().as_micros());
    log::info(format!(
        "TRACE {event} {name} {session} {partition} {offset} {attempt} {wall_micros}"
    ));
}

pub fn describe(message: &Message, instance_calls: u64) -> Value {
    let headers: Vec<_> = message
        .headers()
        .into_iter()
        .map(|header| (header.name, header.value.map(hex)))
        .collect();
    let origin = message
        .origin()
        .map(|origin| json!({ "topic": origin.topic, "partition": origin.partition, "offset": origin.offset }));
    json!({
        "id": message.id(),
        "session": message.session().map(hex),
        "key": message.key().map(hex),
        "value": message.value().map(hex),
        "headers": headers,
        "timestamp_ms": message.timestamp_ms(),
        "attempt": message.attempt(),
        "origin": origin,
        "instance_calls": instance_calls,
    })
}

/// The time since the Unix epoch.
pub fn wall_clock() -> Duration {
    UNIX_EPOCH.elapsed().unwrap_or_default()
}

fn hex(bytes: impl AsRef<[u8]>) -> String {
    let digits = bytes
        .as_ref()
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 0xf]);
    digits
        .map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)]))
        .collect()
}
