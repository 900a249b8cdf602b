//! The topics that a pipeline writes, and what each accepts.
//!
//! A record that the broker refuses would fail its whole transaction on every try, so each is
//! checked before its call's effects stand.

use std::ops::Index;

use wasmill_core::message::Message;

use crate::clock::now_ms;
use crate::config::Pipeline;

/// The most that Kafka adds to a record that is alone in its batch.
const BATCH_FRAMING: usize = 61 + 36;

#[derive(Clone, Copy, Debug)]
pub struct TopicRules {
    pub partitions: i32,
    /// `max.message.bytes`.
    pub max_batch_bytes: usize,
    /// A compacted topic takes no record without a key.
    pub compacted: bool,
    /// `message.timestamp.before.max.ms`.
    pub max_past_ms: i64,
    /// `message.timestamp.after.max.ms`.
    pub max_future_ms: i64,
    /// `delete.retention.ms`.
    pub tombstone_life_ms: i64,
}

/// What the rules need to know of a record.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub size: usize,
    pub has_key: bool,
    pub timestamp_ms: Option<i64>,
}

impl Shape {
    /// Leaves its timestamp for the broker to judge.
    pub fn of(message: &Message) -> Self {
        Self {
            size: message.size(),
            has_key: message.key.is_some(),
            timestamp_ms: None,
        }
    }
}

impl TopicRules {
    pub const ANYTHING: Self = Self {
        partitions: 1,
        max_batch_bytes: usize::MAX,
        compacted: false,
        max_past_ms: i64::MAX,
        max_future_ms: i64::MAX,
        tombstone_life_ms: i64::MAX,
    };

    pub fn max_record_bytes(&self) -> usize {
        self.max_batch_bytes.saturating_sub(BATCH_FRAMING)
    }
}

#[derive(Clone, Debug)]
pub struct Destination {
    pub name: String,
    pub rules: TopicRules,
}

impl Destination {
    /// The error completes a sentence that begins with the record.
    pub fn check(&self, record: Shape) -> Result<(), String> {
        let Self { name, rules } = self;
        if record.size > rules.max_record_bytes() {
            return Err(format!(
                "is too large for topic {name}: {} bytes, over the limit of {} that its max.message.bytes sets",
                record.size + BATCH_FRAMING,
                rules.max_batch_bytes
            ));
        }
        if rules.compacted && !record.has_key {
            return Err(format!(
                "has no key, which the compacted topic {name} requires"
            ));
        }
        let Some(timestamp) = record.timestamp_ms else {
            return Ok(());
        };
        let ahead = timestamp.saturating_sub(now_ms());
        if timestamp <= 0 {
            Err(format!(
                "has the timestamp {timestamp}, and must have a positive one"
            ))
        } else if ahead > rules.max_future_ms {
            Err(format!(
                "has a timestamp past the limit message.timestamp.after.max.ms of topic {name}"
            ))
        } else if -ahead > rules.max_past_ms {
            Err(format!(
                "has a timestamp past the limit message.timestamp.before.max.ms of topic {name}"
            ))
        } else {
            Ok(())
        }
    }
}

/// A topic's place in [`Destinations`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopicSlot(pub usize);

impl TopicSlot {
    pub const DEAD_LETTERS: Self = Self(0);
    pub const STATE: Self = Self(1);
    pub const ORDERS: Self = Self(2);

    pub fn is_output(self) -> bool {
        self.0 > Self::ORDERS.0
    }
}

#[derive(Clone, Debug)]
pub struct Destinations(Vec<Destination>);

impl Destinations {
    pub fn of(pipeline: &Pipeline, rules: impl Fn(&str) -> TopicRules) -> Self {
        let own = [
            pipeline.dead_letter_topic(),
            pipeline.state_topic(),
            pipeline.redrive_topic(),
        ];
        let own = own.map(|name| Destination {
            rules: rules(&name),
            name,
        });
        Self(own.into()).extended(pipeline, rules)
    }

    /// The pipeline's output topics that are not among these.
    pub fn lacking<'a>(&self, pipeline: &'a Pipeline) -> Vec<&'a str> {
        let is_known = |name: &str| self.0.iter().any(|known| known.name == name);
        let topics = pipeline.output_topics().into_iter();
        topics.filter(|name| !is_known(name)).collect()
    }

    /// Nothing is ever taken out, since writes on their way to a commit name topics by slot.
    pub fn extended(&self, pipeline: &Pipeline, rules: impl Fn(&str) -> TopicRules) -> Self {
        let more = self.lacking(pipeline).into_iter().map(|name| Destination {
            name: name.into(),
            rules: rules(name),
        });
        Self(self.0.iter().cloned().chain(more).collect())
    }

    /// # Panics
    /// If the pipeline does not write that topic.
    pub fn slot(&self, topic: &str) -> TopicSlot {
        TopicSlot(
            self.0
                .iter()
                .position(|known| known.name == topic)
                .expect("the pipeline writes this topic"),
        )
    }

    pub fn all(&self) -> &[Destination] {
        &self.0
    }
}

impl Index<TopicSlot> for Destinations {
    type Output = Destination;

    fn index(&self, slot: TopicSlot) -> &Destination {
        &self.0[slot.0]
    }
}
