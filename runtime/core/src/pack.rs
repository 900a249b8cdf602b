//! Messages on their way from one thread to another, with their values end to end.
//!
//! A value with an allocation of its own costs the other thread a cache miss to read, and another
//! to free. In a pack it is read in sequence, and freed with the rest.

use std::vec;

use crate::message::{Header, Message};

/// Copying a longer value would cost more than it saves.
const LONGEST_PACKED: usize = 4 * 1024;

#[derive(Debug)]
pub struct Pack<T> {
    items: Vec<Item<T>>,
    values: Vec<u8>,
}

#[derive(Debug)]
struct Item<T> {
    tag: T,
    message: Message,
    /// The length of the message's value, if that has moved to `values`.
    packed: Option<u16>,
}

/// A message in borrowed parts.
#[derive(Clone, Copy)]
pub struct Packed<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: &'a [Header],
    pub timestamp_ms: Option<i64>,
}

pub struct Unpack<T> {
    items: vec::IntoIter<Item<T>>,
    values: Vec<u8>,
    position: usize,
}

impl<T> Default for Pack<T> {
    fn default() -> Self {
        Self {
            items: Vec::new(),
            values: Vec::new(),
        }
    }
}

impl<T> Pack<T> {
    /// An empty one with room for as much as this holds, up to `most` messages.
    pub fn successor(&self, most: usize) -> Self {
        let count = self.len().min(most);
        Self {
            items: Vec::with_capacity(count),
            values: Vec::with_capacity(self.values.len() / self.len().max(1) * count),
        }
    }

    #[inline]
    pub fn push(&mut self, tag: T, mut message: Message) {
        let packed = message
            .value
            .take_if(|value| value.len() <= LONGEST_PACKED)
            .map(|value| {
                self.values.extend_from_slice(&value);
                value.len() as u16
            });
        self.items.push(Item {
            tag,
            message,
            packed,
        });
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&T, Packed<'_>)> {
        let mut rest = &self.values[..];
        self.items.iter().map(
            move |Item {
                      tag,
                      message,
                      packed,
                  }| {
                let mut message = Packed::from(message);
                if let Some(length) = packed {
                    message.value = rest.split_off(..usize::from(*length));
                }
                (tag, message)
            },
        )
    }

    pub fn unpack(self) -> Unpack<T> {
        Unpack {
            items: self.items.into_iter(),
            values: self.values,
            position: 0,
        }
    }
}

impl<T> Iterator for Unpack<T> {
    type Item = (T, Message);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let Item {
            tag,
            mut message,
            packed,
        } = self.items.next()?;
        if let Some(length) = packed.map(usize::from) {
            message.value = Some(self.values[self.position..][..length].to_vec());
            self.position += length;
        }
        Some((tag, message))
    }
}

impl<'a> From<&'a Message> for Packed<'a> {
    #[inline]
    fn from(message: &'a Message) -> Self {
        Self {
            key: message.key.as_deref(),
            value: message.value.as_deref(),
            headers: &message.headers,
            timestamp_ms: message.timestamp_ms,
        }
    }
}

impl From<Packed<'_>> for Message {
    fn from(packed: Packed<'_>) -> Self {
        Self {
            key: packed.key.map(Into::into),
            value: packed.value.map(Into::into),
            headers: packed.headers.into(),
            timestamp_ms: packed.timestamp_ms,
        }
    }
}
