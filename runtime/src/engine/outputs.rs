//! Turns a call's outputs into writes and further calls: all of them, or none.

use std::mem;

use bytesize::ByteSize;
use smallvec::SmallVec;
use wasmill_core::id::MessageId;
use wasmill_core::message::{Header, Key, Message};

use super::gauge::Gauge;
use super::plan::Plan;
use crate::limits;
use crate::sandbox::{Call, Failure, Field, Output, OutputHeader};
use crate::topics::{ID_HEADER, Shape, TopicSlot, Write};

const ID_HEADER_BYTES: usize = Header::FRAMING + ID_HEADER.len() + MessageId::TEXT_LEN;
/// Growth that a record may have without counting against its partition, to spare small ones the cost.
const FREE_GROWTH_BYTES: usize = 2 * limits::KIB;

pub type Writes = SmallVec<[Write; 1]>;

/// A call that a record's chain has to make.
pub struct Step {
    pub stage: usize,
    pub call: Call,
}

#[derive(Clone, Copy)]
enum Target {
    Stage(usize),
    Topic(TopicSlot),
}

/// What one record has caused so far.
pub struct Effects<'a> {
    writes: Writes,
    /// The next one is last. Going depth first keeps each stage's and each topic's order.
    steps: Vec<Step>,
    messages: usize,
    /// The memory of `writes` and `steps`.
    bytes: usize,
    growth: &'a Gauge,
    free_bytes: usize,
    charged_bytes: usize,
}

impl<'a> Effects<'a> {
    pub fn new(growth: &'a Gauge, record_bytes: usize) -> Self {
        let free_bytes = record_bytes + FREE_GROWTH_BYTES;
        Self {
            writes: Writes::new(),
            steps: Vec::new(),
            messages: 0,
            bytes: 0,
            growth,
            free_bytes,
            charged_bytes: 0,
        }
    }

    pub fn next_step(&mut self) -> Option<Step> {
        self.steps
            .pop()
            .inspect(|step| self.bytes -= step.call.message.footprint())
    }

    pub fn take_writes(&mut self) -> Writes {
        mem::take(&mut self.writes)
    }

    pub fn push_dead_letter(&mut self, write: Write) {
        self.hold(write.message.footprint());
        self.writes.push(write);
    }

    /// On failure nothing has changed, and `step` still has its message for the dead letter.
    pub fn accept(
        &mut self,
        plan: &Plan,
        step: &mut Step,
        outputs: Vec<Output>,
    ) -> Result<(), Failure> {
        let targets = self
            .check(plan, step, &outputs)
            .map_err(|reason| Failure::permanent(&reason))?;
        let (count, first_step) = (outputs.len(), self.steps.len());
        self.messages += count;
        for (position, (output, target)) in outputs.into_iter().zip(targets).enumerate() {
            let mut message = build(output, &mut step.call, position + 1 == count);
            let id = step.call.id.child(position as u64);
            self.hold(message.footprint());
            match target {
                Target::Topic(topic) => {
                    message
                        .headers
                        .retain(|header| header.name != ID_HEADER.as_bytes());
                    self.writes.push(Write {
                        topic,
                        message,
                        id: Some(id),
                    });
                }
                Target::Stage(stage) => {
                    let session = step.call.session.as_deref().map(Key::from_slice);
                    let id = id.at_stage(plan.stages[stage].salt);
                    self.steps.push(Step {
                        stage,
                        call: Call {
                            id,
                            session,
                            message,
                            origin: step.call.origin,
                            ..Call::default()
                        },
                    });
                }
            }
        }
        self.steps[first_step..].reverse();
        Ok(())
    }

    fn check(
        &self,
        plan: &Plan,
        step: &Step,
        outputs: &[Output],
    ) -> Result<SmallVec<[Target; 1]>, String> {
        if outputs.len() > limits::CALL_OUTPUTS {
            return Err(format!(
                "it returned {} outputs, over the limit of {}",
                outputs.len(),
                limits::CALL_OUTPUTS
            ));
        }
        if self.messages + outputs.len() > limits::RECORD_MESSAGES {
            return Err(format!(
                "its record has fanned out past the limit of {} messages",
                limits::RECORD_MESSAGES
            ));
        }
        let (mut targets, mut bytes) = (SmallVec::new(), self.bytes);
        for (position, output) in outputs.iter().enumerate() {
            let (shape, headers) = measure(output, &step.call);
            let target = target(plan, step.stage, output)
                .and_then(|target| fits(plan, target, shape).map(|()| target));
            targets.push(target.map_err(|why| format!("output {} {why}", position + 1))?);
            // Measured before any is built, as `keep` lets a few bytes stand for a whole message.
            bytes += shape.size + headers * size_of::<Header>();
            if bytes > limits::RECORD_BYTES {
                return Err(format!(
                    "its record's outputs pass the limit of {}",
                    ByteSize(limits::RECORD_BYTES as u64)
                ));
            }
        }
        Ok(targets)
    }

    fn hold(&mut self, bytes: usize) {
        self.bytes += bytes;
        let uncharged = self
            .bytes
            .saturating_sub(self.free_bytes + self.charged_bytes);
        if uncharged > 0 {
            self.growth.add(uncharged);
            self.charged_bytes += uncharged;
        }
    }
}

impl Drop for Effects<'_> {
    fn drop(&mut self) {
        if self.charged_bytes > 0 {
            self.growth.subtract(self.charged_bytes);
        }
    }
}

fn target(plan: &Plan, stage: usize, output: &Output) -> Result<Target, String> {
    match &output.route {
        Some(route) => {
            let known = plan.stages[stage]
                .routes
                .iter()
                .find(|(name, _)| name == route);
            known.map(|(_, topic)| Target::Topic(*topic)).ok_or_else(|| {
                format!("names the route {route:?}, which the stage does not have; add it to the stage's routes")
            })
        }
        None if stage + 1 < plan.stages.len() => Ok(Target::Stage(stage + 1)),
        None => plan
            .output
            .map(Target::Topic)
            .ok_or_else(|| "has nowhere to go; give the pipeline an output".into()),
    }
}

fn fits(plan: &Plan, target: Target, shape: Shape) -> Result<(), String> {
    match target {
        Target::Topic(topic) => plan.destinations[topic].check(Shape {
            size: shape.size + ID_HEADER_BYTES,
            ..shape
        }),
        // The next stage may fail, and its dead letter must then be writable.
        Target::Stage(_) => {
            let size = shape.size + limits::DEAD_LETTER_HEADER_BYTES;
            plan.destinations[TopicSlot::DEAD_LETTERS].check(Shape {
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
fn measure(output: &Output, call: &Call) -> (Shape, usize) {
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
fn build(output: Output, call: &mut Call, is_last: bool) -> Message {
    fn keep<T: Clone + Default>(part: &mut T, is_last: bool) -> T {
        if is_last {
            mem::take(part)
        } else {
            part.clone()
        }
    }
    Message {
        key: match output.key {
            Field::Keep => kept_key(call).map(Key::from_slice),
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
