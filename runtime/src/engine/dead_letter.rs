//! The stored form of a dead letter, which `docs/formats.md` describes.

use wasmill_core::message::{Header, Key, Message};

use super::plan::Plan;
use super::version::Version;
use crate::limits;
use crate::sandbox::{Call, Failure};
use crate::text::shortened;
use crate::topics::{ID_HEADER, Shape, TopicSlot, Write};

const FORMAT_VERSION: &[u8] = b"1";

/// The error says why the dead-letter topic cannot take it.
pub fn compose(
    plan: &Plan,
    version: &Version,
    stage: &str,
    call: Call,
    failure: &Failure,
) -> Result<Write, String> {
    let Call {
        id,
        session,
        message,
        origin,
        attempt,
        timer,
        ..
    } = call;
    let Message {
        key,
        value,
        mut headers,
        timestamp_ms,
    } = message;
    let id = id.text();
    let timestamp = timestamp_ms.map(|ms| ms.to_string());
    let partition = origin.partition.to_string();
    let origin = origin
        .offset
        .map(|offset| format!("{}/{}/{offset}", plan.pipeline.input, origin.partition));
    let error = shortened(
        &version.secrets.redact(&failure.reason),
        limits::ERROR_BYTES,
    );
    // Ours come last and begin with the version, so they can be told from the message's own,
    // even if that is itself a dead letter.
    headers.extend([
        Header::new("wasmill-format", Some(FORMAT_VERSION)),
        Header::new(ID_HEADER, Some(&id)),
        Header::new("wasmill-stage", Some(stage.as_bytes())),
        Header::new("wasmill-session", session.as_deref()),
        Header::new("wasmill-key", key.as_deref()),
        Header::new("wasmill-timestamp", timestamp.as_deref().map(str::as_bytes)),
        Header::new("wasmill-partition", Some(partition.as_bytes())),
        Header::new("wasmill-origin", origin.as_deref().map(str::as_bytes)),
        Header::new("wasmill-timer", timer.as_deref().map(str::as_bytes)),
        Header::new("wasmill-null-value", value.is_none().then_some(b"true")),
        Header::new("wasmill-attempts", Some(attempt.to_string().as_bytes())),
        Header::new("wasmill-error", Some(error.as_bytes())),
    ]);
    // A null value would be a tombstone, which compaction erases.
    let value = value.or(Some(Vec::new()));
    let message = Message {
        key: Some(Key::from_slice(&id)),
        value,
        headers,
        timestamp_ms: None,
    };
    let topic = TopicSlot::DEAD_LETTERS;
    version.destinations[topic].check(Shape {
        size: message.size(),
        has_key: true,
        timestamp_ms: None,
    })?;
    Ok(Write {
        topic,
        message,
        id: None,
    })
}
