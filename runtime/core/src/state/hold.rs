//! A session that waits behind a dead letter, and the messages that are parked in it.

use std::ops::Range;

use super::{VERSION, open};
use crate::checkpoint::Unreadable;
use crate::codec::{
    put_bytes, put_number, put_optional, take_array, take_bytes, take_number, take_optional,
};
use crate::id::MessageId;
use crate::message::{Header, Key, Message};

/// The first place of a new queue, which can then grow at either end.
const MIDDLE: i64 = 1 << 40;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hold {
    /// The dead letters that must be redriven or dropped before the session goes on.
    pub blockers: Vec<MessageId>,
    /// Each of these has a [`Parked`] record. The lowest runs first.
    pub places: Range<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Parked {
    pub next: Next,
    pub id: MessageId,
    /// `None` in a chain that a timer began.
    pub offset: Option<i64>,
    pub message: Message,
}

/// What becomes of a parked message when its turn comes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Next {
    /// It enters the chain as that then is, and its id is the record's.
    #[default]
    Chain,
    /// It goes to this stage, and its id is the call's.
    Stage(String),
    /// It is a record that is dead-lettered for this reason.
    Refusal(String),
}

impl Default for Hold {
    fn default() -> Self {
        Self {
            blockers: Vec::new(),
            places: MIDDLE..MIDDLE,
        }
    }
}

impl Hold {
    /// Whether the session runs as if it had never been held.
    pub fn is_over(&self) -> bool {
        self.blockers.is_empty() && self.places.is_empty()
    }

    pub fn parked(&self) -> u64 {
        (self.places.end - self.places.start).cast_unsigned()
    }

    /// A queue that nothing blocks is due at once.
    pub fn due_ms(&self) -> Option<i64> {
        (self.blockers.is_empty() && !self.places.is_empty()).then_some(0)
    }

    pub fn push_back(&mut self) -> i64 {
        self.places.end += 1;
        self.places.end - 1
    }

    pub fn push_front(&mut self) -> i64 {
        self.places.start -= 1;
        self.places.start
    }

    /// The place whose turn it is, unless a dead letter is in the way.
    pub fn pop(&mut self) -> Option<i64> {
        self.due_ms().and_then(|_| self.places.next())
    }

    /// No bytes at all stand for a hold that is over.
    pub fn encode(&self) -> Vec<u8> {
        if self.is_over() {
            return Vec::new();
        }
        let mut bytes = vec![VERSION];
        put_number(&mut bytes, self.places.start);
        put_number(&mut bytes, self.places.end - self.places.start);
        bytes.extend(self.blockers.iter().flat_map(|id| id.to_bytes()));
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Unreadable> {
        if bytes.is_empty() {
            return Ok(Self::default());
        }
        open(bytes, |rest| {
            let (start, count) = (take_number(rest)?, take_number(rest)?);
            let blockers = std::iter::from_fn(|| take_array(rest).map(MessageId::from_bytes));
            Some(Self {
                blockers: blockers.collect(),
                places: start..start + count,
            })
        })
    }
}

impl Parked {
    pub fn encode(&self) -> Vec<u8> {
        let Message {
            key,
            value,
            headers,
            timestamp_ms,
        } = &self.message;
        let (kind, text) = match &self.next {
            Next::Chain => (b'c', ""),
            Next::Stage(stage) => (b's', stage.as_str()),
            Next::Refusal(reason) => (b'r', reason.as_str()),
        };
        let mut bytes = vec![VERSION, kind];
        put_bytes(&mut bytes, text.as_bytes());
        bytes.extend(self.id.to_bytes());
        for number in [self.offset, *timestamp_ms] {
            put_optional(
                &mut bytes,
                number
                    .map(i64::to_be_bytes)
                    .as_ref()
                    .map(|number| &number[..]),
            );
        }
        put_optional(&mut bytes, key.as_deref());
        put_optional(&mut bytes, value.as_deref());
        for header in headers {
            put_bytes(&mut bytes, &header.name);
            put_optional(&mut bytes, header.value.as_deref());
        }
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Unreadable> {
        let take_i64 = |rest: &mut &[u8]| match take_optional(rest)? {
            Some(bytes) => Some(Some(i64::from_be_bytes(bytes.try_into().ok()?))),
            None => Some(None),
        };
        open(bytes, |rest| {
            let next = match (take_array(rest)?, str::from_utf8(take_bytes(rest)?).ok()?) {
                ([b'c'], "") => Next::Chain,
                ([b's'], stage) => Next::Stage(stage.into()),
                ([b'r'], reason) => Next::Refusal(reason.into()),
                _ => return None,
            };
            let (id, offset) = (MessageId::from_bytes(take_array(rest)?), take_i64(rest)?);
            let mut message = Message {
                timestamp_ms: take_i64(rest)?,
                key: take_optional(rest)?.map(Key::from),
                value: take_optional(rest)?.map(Vec::from),
                headers: Vec::new(),
            };
            while !rest.is_empty() {
                message.headers.push(Header {
                    name: take_bytes(rest)?.into(),
                    value: take_optional(rest)?.map(Vec::from),
                });
            }
            Some(Self {
                next,
                id,
                offset,
                message,
            })
        })
    }
}
