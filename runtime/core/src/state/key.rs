//! Keys of the state topic: a version, a kind, the input partition, and what the kind needs.

use std::mem;

use super::{VERSION, open};
use crate::checkpoint::Unreadable;
use crate::codec::take_array;
use crate::message::Key;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StateKey<'a> {
    /// A done-set that did not fit the commit metadata.
    DoneSet,
    Anchor,
    Session(&'a [u8]),
    /// `None` stands for the partition's keyless records.
    Mark {
        session: Option<&'a [u8]>,
        id: u128,
    },
    Hold(Option<&'a [u8]>),
    Parked {
        session: Option<&'a [u8]>,
        place: i64,
    },
}

impl<'a> StateKey<'a> {
    pub fn encode(self, partition: i32) -> Key {
        let kind = match self {
            Self::DoneSet => b'd',
            Self::Anchor => b'a',
            Self::Session(_) => b's',
            Self::Mark {
                session: Some(_), ..
            } => b'm',
            Self::Mark { session: None, .. } => b'k',
            Self::Hold(Some(_)) => b'h',
            Self::Hold(None) => b'i',
            Self::Parked {
                session: Some(_), ..
            } => b'p',
            Self::Parked { session: None, .. } => b'q',
        };
        let [a, b, c, d] = partition.to_be_bytes();
        let mut key = Key::from(&[VERSION, kind, a, b, c, d]);
        match self {
            Self::Mark { id, .. } => key.extend(&id.to_be_bytes()),
            Self::Parked { place, .. } => key.extend(&place.to_be_bytes()),
            _ => {}
        }
        key.extend(self.session().unwrap_or_default());
        key
    }

    /// Also gives the input partition.
    pub fn decode(bytes: &'a [u8]) -> Result<(i32, Self), Unreadable> {
        open(bytes, |rest| {
            let ([kind], partition) = (take_array(rest)?, i32::from_be_bytes(take_array(rest)?));
            let key = match kind {
                b'd' => Self::DoneSet,
                b'a' => Self::Anchor,
                b's' => Self::Session(mem::take(rest)),
                b'm' | b'k' => {
                    let id = u128::from_be_bytes(take_array(rest)?);
                    Self::Mark {
                        session: (kind == b'm').then(|| mem::take(rest)),
                        id,
                    }
                }
                b'h' | b'i' => Self::Hold((kind == b'h').then(|| mem::take(rest))),
                b'p' | b'q' => {
                    let place = i64::from_be_bytes(take_array(rest)?);
                    Self::Parked {
                        session: (kind == b'p').then(|| mem::take(rest)),
                        place,
                    }
                }
                _ => return None,
            };
            Some((partition, key))
        })
    }

    pub fn session(self) -> Option<&'a [u8]> {
        match self {
            Self::Session(session) => Some(session),
            Self::Mark { session, .. } | Self::Hold(session) | Self::Parked { session, .. } => {
                session
            }
            Self::DoneSet | Self::Anchor => None,
        }
    }
}
