//! All that one job has caused so far. None of it shows until the job has finished.

use bytesize::ByteSize;
use smallvec::SmallVec;
use wasmill_core::id::MessageId;
use wasmill_core::message::{Header, Key, Message};
use wasmill_core::state::{Expiry, Session};
use wasmill_core::trace::{self, TraceParent};

use super::gauge::Gauge;
use super::hold::Queue;
use super::outputs::{Target, build, fits, measure, target};
use super::version::{Pinned, Version};
use crate::limits;
use crate::sandbox::{Call, Failure, Output};
use crate::state::{Entry, Value};
use crate::topics::{ID_HEADER, OUT_OF_TURN_HEADER, TopicSlot, Write};

/// Growth that a record may have without counting against its partition, to spare small ones the cost.
const FREE_GROWTH_BYTES: usize = 2 * limits::KIB;

const TRACE_HEADER_BYTES: usize = Header::FRAMING + trace::HEADER.len() + TraceParent::TEXT_LEN;
const OUT_OF_TURN_HEADER_BYTES: usize = Header::FRAMING + OUT_OF_TURN_HEADER.len() + "true".len();

pub type Writes = SmallVec<Write, 1>;

/// A call that a record's chain has to make.
pub struct Step {
    pub stage: usize,
    pub call: Call,
}

/// A session's record, as the job's successful calls have left it.
pub struct Kept {
    key: Key,
    value: Option<Value>,
    due_ms: Option<i64>,
    changed: bool,
}

impl Kept {
    pub fn new(key: Key, value: Option<Value>) -> Self {
        Self {
            key,
            value,
            due_ms: None,
            changed: false,
        }
    }

    pub fn session(&self) -> Session {
        Session::decode(self.value.as_deref().unwrap_or_default())
            .expect("a record is checked on its way into the cache")
    }

    pub fn write(&mut self, session: &Session, expiry: &Expiry) {
        (self.value, self.due_ms, self.changed) = (
            Some(session.encode().into()),
            expiry.session_due_ms(session),
            true,
        );
    }
}

pub struct Effects<'a> {
    /// The chain in which the steps count their places.
    pub version: Pinned,
    pub writes: Writes,
    /// Present if the job has a session, and the pipeline a stage that may keep state.
    pub kept: Option<Kept>,
    /// Dedup marks and parked messages, each in the order of its changes.
    pub changes: Vec<(Key, Entry)>,
    /// Present if the job has a session or a keyless lane, and sessions may be held.
    pub queue: Option<Box<Queue>>,
    /// Whether the job is a redrive that later records of its session may have passed.
    pub is_out_of_turn: bool,
    /// The next one is last. Going depth first keeps each stage's and each topic's order.
    pub steps: Vec<Step>,
    messages: usize,
    /// The memory of `writes` and `steps`.
    bytes: usize,
    growth: &'a Gauge,
    free_bytes: usize,
    charged_bytes: usize,
}

impl<'a> Effects<'a> {
    pub fn new(version: Pinned, growth: &'a Gauge, record_bytes: usize) -> Self {
        let free_bytes = record_bytes + FREE_GROWTH_BYTES;
        Self {
            version,
            writes: Writes::new(),
            kept: None,
            changes: Vec::new(),
            queue: None,
            is_out_of_turn: false,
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

    pub fn keep(&mut self, kept: Kept) -> &Kept {
        self.hold(kept.value.as_ref().map_or(0, |value| value.len()));
        self.kept.insert(kept)
    }

    /// Renews the limit on fan-out, for another timer. Returns the memory held so far.
    pub fn start_next_chain(&mut self) -> usize {
        self.messages = 0;
        self.bytes
    }

    pub fn is_held(&self) -> bool {
        self.queue
            .as_ref()
            .is_some_and(|queue| !queue.hold.is_over())
    }

    pub fn take_changes(&mut self, mut take: impl FnMut(Key, Entry)) {
        if !self.changes.is_empty() {
            self.changes
                .drain(..)
                .for_each(|(key, entry)| take(key, entry));
        }
        if let Some((key, entry)) = self.queue.take().and_then(|queue| queue.into_change()) {
            take(key, entry);
        }
        if let Some(Kept {
            key,
            value: Some(value),
            due_ms,
            ..
        }) = self.kept.take_if(|kept| kept.changed)
        {
            take(key, Entry { value, due_ms });
        }
    }

    pub fn push_write(&mut self, write: Write) {
        self.hold(write.message.footprint());
        self.writes.push(write);
    }

    pub fn push_output(&mut self, topic: TopicSlot, mut message: Message, id: MessageId) {
        self.hold(message.footprint());
        message
            .headers
            .retain(|header| header.name != ID_HEADER.as_bytes());
        if self.is_out_of_turn {
            message.set_header(OUT_OF_TURN_HEADER, b"true");
        }
        self.writes.push(Write {
            topic,
            message,
            id: Some(id),
        });
    }

    /// On failure nothing has changed, and `step` still has its message for the dead letter.
    pub fn accept(&mut self, step: &mut Step, outputs: Vec<Output>) -> Result<(), Failure> {
        let targets = self
            .check(&self.version, step, &outputs)
            .map_err(|reason| Failure::permanent(&reason))?;
        let (count, first_step) = (outputs.len(), self.steps.len());
        self.messages += count;
        for (position, (output, target)) in outputs.into_iter().zip(targets).enumerate() {
            let mut message = build(output, &mut step.call, position + 1 == count);
            if let Some(trace) = &step.call.trace {
                message.set_header(trace::HEADER, trace.text().as_bytes());
            }
            let id = step.call.id.child(position as u64);
            match target {
                Target::Topic(topic) => self.push_output(topic, message, id),
                Target::Stage(stage) => {
                    self.hold(message.footprint());
                    let session = step.call.session.as_deref().map(Key::from);
                    let id = id.at_stage(self.version.stages[stage].salt);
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
        version: &Version,
        step: &Step,
        outputs: &[Output],
    ) -> Result<SmallVec<Target, 1>, String> {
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
        let added_bytes = usize::from(step.call.trace.is_some()) * TRACE_HEADER_BYTES
            + usize::from(self.is_out_of_turn) * OUT_OF_TURN_HEADER_BYTES;
        let (mut targets, mut bytes) = (SmallVec::new(), self.bytes);
        for (position, output) in outputs.iter().enumerate() {
            let (mut shape, headers) = measure(output, &step.call);
            shape.size += added_bytes;
            let target = target(version, step.stage, output)
                .and_then(|target| fits(version, target, shape).map(|()| target));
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
