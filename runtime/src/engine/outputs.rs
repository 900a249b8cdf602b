//! Where an output goes, whether it fits there, and the message that it stands for.

use std::mem;

use wasmill_core::id::MessageId;
use wasmill_core::message::{Header, Key, Message};

use super::version::Version;
use crate::limits;
use crate::sandbox::{Call, Field, Output, OutputHeader};
use crate::topics::{ID_HEADER, Shape, TopicSlot};

const ID_HEADER_BYTES: usize = Header::FRAMING + ID_HEADER.len() + MessageId::TEXT_LEN;

#[derive(Clone, Copy)]
pub enum Target {
    Stage(usize),
    Topic(TopicSlot),
}

/// This error and the next complete a sentence that begins with the output.
pub fn target(version: &Version, stage: usize, output: &Output) -> Result<Target, String> {
    match &output.route {
        Some(route) => {
            let known = version.stages[stage]
                .routes
                .iter()
                .find(|(name, _)| name == route);
            known.map(|(_, topic)| Target::Topic(*topic)).ok_or_else(|| {
                format!("names the route {route:?}, which the stage does not have; add it to the stage's routes")
            })
        }
        None if stage + 1 < version.stages.len() => Ok(Target::Stage(stage + 1)),
        None => version
            .output
            .map(Target::Topic)
            .ok_or_else(|| "has nowhere to go; give the pipeline an output".into()),
    }
}

pub fn fits(version: &Version, target: Target, shape: Shape) -> Result<(), String> {
    match target {
        Target::Topic(topic) => version.destinations[topic].check(Shape {
            size: shape.size + ID_HEADER_BYTES,
            ..shape
        }),
        // The next stage may fail, and its dead letter must then be writable.
        Target::Stage(_) => {
            let size = shape.size + limits::DEAD_LETTER_HEADER_BYTES;
            version.destinations[TopicSlot::DEAD_LETTERS].check(Shape {
                size,
                has_key: true,
                timestamp_ms: None,
            })
        }
    }
}

/// What `keep` stands for in an output's key.
fn kept_key(call: &Call) -> Option<&[u8]> {
    call.message.key.as_deref().or(call.session.as_deref())
}

/// The output's shape, and how many headers it has.
pub fn measure(output: &Output, call: &Call) -> (Shape, usize) {
    let length = |field: &Field, kept: Option<&[u8]>| match field {
        Field::Keep => kept.map(<[u8]>::len),
        Field::Null => None,
        Field::Bytes(bytes) => Some(bytes.len()),
    };
    let own_size = |header: &OutputHeader| {
        Header::FRAMING + header.name.len() + header.value.as_ref().map_or(0, Vec::len)
    };
    let (header_bytes, headers): (usize, _) = match &output.headers {
        Some(headers) => (headers.iter().map(own_size).sum(), headers.len()),
        None => (
            call.message.headers.iter().map(Header::size).sum(),
            call.message.headers.len(),
        ),
    };
    let key = length(&output.key, kept_key(call));
    let size = key.unwrap_or(0)
        + length(&output.value, call.message.value.as_deref()).unwrap_or(0)
        + header_bytes;
    (
        Shape {
            size,
            has_key: key.is_some(),
            timestamp_ms: output.timestamp_ms,
        },
        headers,
    )
}

/// The last output takes what it keeps of the message, and earlier ones copy it.
pub fn build(output: Output, call: &mut Call, is_last: bool) -> Message {
    fn keep<T: Clone + Default>(part: &mut T, is_last: bool) -> T {
        if is_last {
            mem::take(part)
        } else {
            part.clone()
        }
    }
    Message {
        key: match output.key {
            Field::Keep => kept_key(call).map(Key::from),
            Field::Null => None,
            Field::Bytes(bytes) => Some(bytes.into()),
        },
        value: match output.value {
            Field::Keep => keep(&mut call.message.value, is_last),
            Field::Null => None,
            Field::Bytes(bytes) => Some(bytes),
        },
        headers: match output.headers {
            None => keep(&mut call.message.headers, is_last),
            Some(own) => own
                .into_iter()
                .map(|header| Header {
                    name: header.name.into(),
                    value: header.value,
                })
                .collect(),
        },
        timestamp_ms: output.timestamp_ms,
    }
}
