//! A POST of one record, or of JSON Lines. All are checked before any is written.

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Json;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, TryAcquireError};
use tokio::time::timeout;
use wasmill_core::message::{Header, Message};

use super::{Refusal, Target, verdict};
use crate::limits::{GATEWAY_RECORD_BYTES, GATEWAY_WAIT, REQUEST_BYTES, REQUEST_RECORDS};
use crate::metrics::INGEST;
use crate::text;

const LINES_TYPES: [&str; 3] = [
    "application/jsonl",
    "application/x-ndjson",
    "application/x-jsonlines",
];

pub async fn accept(
    target: Target,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>, Refusal> {
    let too_slow = |_| {
        Refusal(
            StatusCode::REQUEST_TIMEOUT,
            format!("the body took over {GATEWAY_WAIT:?}; nothing was written"),
        )
    };
    let (body, mut room) = timeout(GATEWAY_WAIT, read(&target, body))
        .await
        .map_err(too_slow)??;
    let records = records(&target, &headers, body, &mut room)?;
    let (count, acknowledgement) = (
        records.len(),
        target.gateway.forwarder.send(target.topic, &records, room),
    );
    drop(records);

    let late = |_| {
        let why =
            format!("Kafka has not answered in {GATEWAY_WAIT:?}; the records may still be written");
        Refusal(StatusCode::GATEWAY_TIMEOUT, why)
    };
    verdict(timeout(GATEWAY_WAIT, acknowledgement).await.map_err(late)?).map_err(|why| {
        Refusal(
            StatusCode::BAD_GATEWAY,
            format!("{why}; some of the records may be written"),
        )
    })?;
    INGEST.gateway_records.add(count);
    Ok(Json(json!({"acknowledged": count})))
}

/// Takes room as the bytes come, so that bodies count against the bound too. One that finds no
/// room is still read to its end, or its sender would see a reset in place of the answer.
async fn read(target: &Target, mut body: Body) -> Result<(Vec<u8>, OwnedSemaphorePermit), Refusal> {
    let (mut kept, mut length) = (take_room(target, 0).map(|room| (Vec::new(), room)), 0);
    loop {
        if body.size_hint().lower().saturating_add(length) > REQUEST_BYTES as u64 {
            return Err(too_large(REQUEST_BYTES, "bytes"));
        }
        let Some(frame) = body.frame().await else {
            return kept;
        };
        let frame = frame.map_err(|error| {
            Refusal(
                StatusCode::BAD_REQUEST,
                format!("the body is broken: {error}"),
            )
        })?;
        let data = frame.into_data().unwrap_or_default();
        length += data.len() as u64;
        kept = kept.and_then(|(mut bytes, mut room)| {
            room.merge(take_room(target, data.len())?);
            bytes.extend_from_slice(&data);
            Ok((bytes, room))
        });
    }
}

fn records(
    target: &Target,
    headers: &HeaderMap,
    body: Vec<u8>,
    room: &mut OwnedSemaphorePermit,
) -> Result<Vec<Message>, Refusal> {
    let bad = |why| {
        Refusal(
            StatusCode::BAD_REQUEST,
            format!("{why}; nothing was written"),
        )
    };
    let passed_on = |name| Some(Header::new(name, Some(headers.get(name)?.as_bytes())));
    let (trace, key) = (passed_on("traceparent"), passed_on("idempotency-key"));
    let mut record = |value: Vec<u8>, key: Option<Header>, line: Option<usize>| {
        let (size, headers) = (value.len(), trace.iter().cloned().chain(key).collect());
        let record = target
            .entrance()
            .record(value, target.session.as_deref(), headers);
        let record = record
            .map_err(|why| bad(line.map_or(why.clone(), |line| format!("line {line}: {why}"))))?;
        room.merge(take_room(
            target,
            record.size() - size + GATEWAY_RECORD_BYTES,
        )?);
        Ok(record)
    };
    let kind = headers
        .get(CONTENT_TYPE)
        .and_then(|kind| kind.to_str().ok()?.split(';').next());
    if !kind.is_some_and(|kind| {
        LINES_TYPES
            .iter()
            .any(|known| known.eq_ignore_ascii_case(kind.trim()))
    }) {
        return Ok(vec![record(body, key, None)?]);
    }

    let mut records = Vec::new();
    for (number, line) in (1..).zip(body.split(|byte| *byte == b'\n')) {
        let Some(line) = text::line(line).map_err(|why| bad(format!("line {number} {why}")))?
        else {
            continue;
        };
        if records.len() == REQUEST_RECORDS {
            return Err(too_large(REQUEST_RECORDS, "records"));
        }
        // Each needs a key of its own, or dedup would take the later lines for conflicts.
        let key = key.clone().map(|mut key| {
            key.value
                .get_or_insert_default()
                .extend(format!("/{}", records.len() + 1).bytes());
            key
        });
        records.push(record(line.into(), key, Some(number))?);
    }
    Ok(records)
}

fn take_room(target: &Target, bytes: usize) -> Result<OwnedSemaphorePermit, Refusal> {
    target
        .gateway
        .room
        .clone()
        .try_acquire_many_owned(bytes as u32)
        .map_err(|error| {
            INGEST.gateway_pushbacks.add(1);
            let state = match error {
                TryAcquireError::Closed => "stopping",
                TryAcquireError::NoPermits => "full",
            };
            Refusal(
                StatusCode::SERVICE_UNAVAILABLE,
                format!("the gateway is {state}; nothing was written, so send it again"),
            )
        })
}

fn too_large(limit: usize, unit: &str) -> Refusal {
    let why =
        format!("a request may have {limit} {unit}; nothing was written, so send it in parts");
    Refusal(StatusCode::PAYLOAD_TOO_LARGE, why)
}
