//! Dead letters as JSON Lines for programs, and as text for people.

use serde_json::{Value, json};
use wasmill_core::dead_letter::DeadLetter;

use crate::cli::records::show;
use crate::config::Pipeline;
use crate::text::{Printable, shortened, timestamp};
use crate::tools::dlq::Found;

const SUMMARY_BYTES: usize = 120;

/// Leaves the message out.
pub fn summary(found: &Found, pipeline: &Pipeline, for_people: bool) -> String {
    let DeadLetter {
        id,
        stage,
        session,
        error,
        ..
    } = &found.letter;
    if !for_people {
        return outline(found, pipeline).to_string();
    }
    let cut = |bytes| shortened(&text(bytes), SUMMARY_BYTES);
    let (stage, session, error) = (
        cut(Some(stage.as_bytes())),
        cut(session.as_deref()),
        cut(Some(error.as_bytes())),
    );
    format!(
        "{id}  {}  {}/{stage}  {session}  {error}",
        timestamp(found.at_ms),
        pipeline.name
    )
}

pub fn whole(found: &Found, pipeline: &Pipeline, for_people: bool) -> String {
    let DeadLetter { message, error, .. } = &found.letter;
    let mut object = outline(found, pipeline);
    if !for_people {
        let headers: Vec<_> = message
            .headers
            .iter()
            .map(|header| (show(&header.name), header.value.as_deref().map(show)))
            .collect();
        object["key"] = json!(message.key.as_deref().map(show));
        object["value"] = json!(message.value.as_deref().map(show));
        object["headers"] = json!(headers);
        object["timestamp_ms"] = json!(message.timestamp_ms);
        return object.to_string();
    }
    let plain = |value: &Value| {
        text(Some(
            value
                .as_str()
                .map_or(value.to_string(), String::from)
                .as_bytes(),
        ))
    };
    let names = [
        "id", "time", "pipeline", "stage", "session", "origin", "timer", "attempts",
    ];
    let mut parts: Vec<_> = names
        .into_iter()
        .filter(|name| !object[name].is_null())
        .map(|name| (name, plain(&object[name])))
        .collect();
    parts.extend(error.lines().enumerate().map(|(line, each)| {
        (
            if line == 0 { "error" } else { "" },
            text(Some(each.as_bytes())),
        )
    }));
    parts.push(("key", text(message.key.as_deref())));
    parts.extend(message.headers.iter().map(|header| {
        (
            "header",
            format!(
                "{}: {}",
                Printable(&header.name),
                text(header.value.as_deref())
            ),
        )
    }));
    parts.push(("value", text(message.value.as_deref())));
    parts
        .into_iter()
        .map(|(name, part)| format!("{name:<10}{part}\n"))
        .collect()
}

fn outline(Found { letter, at_ms, .. }: &Found, pipeline: &Pipeline) -> Value {
    json!({
        "id": letter.id.to_string(),
        "time": timestamp(*at_ms),
        "pipeline": pipeline.name,
        "stage": letter.stage,
        "session": letter.session.as_deref().map(show),
        "origin": letter.origin.as_ref().map(|(topic, offset)| format!("{topic}/{}/{offset}", letter.partition)),
        "timer": letter.timer,
        "attempts": letter.attempts,
        "error": letter.error,
    })
}

fn text(bytes: Option<&[u8]>) -> String {
    Printable(bytes.unwrap_or(b"(null)")).to_string()
}
