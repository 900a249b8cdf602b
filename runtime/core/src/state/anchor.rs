//! Ties a partition's state to its place in the input.

use std::collections::BTreeSet;

use super::{VERSION, open};
use crate::checkpoint::Unreadable;
use crate::codec::{put_bytes, put_number, take_number, take_text};

/// A copy of the partition's last commit, written beside its state in every transaction.
/// Group offsets can expire or be moved; this cannot, and shows when they have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Anchor {
    pub watermark: i64,
    pub metadata: String,
    /// The stages that have kept state or timers in this partition.
    pub stages: BTreeSet<String>,
}

impl Anchor {
    /// Stands among the stages once the partition has held a session. No stage can have this name.
    pub const HOLDS: &str = "+hold";

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = vec![VERSION];
        put_number(&mut bytes, self.watermark);
        put_bytes(&mut bytes, self.metadata.as_bytes());
        put_number(&mut bytes, self.stages.len() as i64);
        self.stages
            .iter()
            .for_each(|stage| put_bytes(&mut bytes, stage.as_bytes()));
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Unreadable> {
        open(bytes, |rest| {
            let (watermark, metadata) = (take_number(rest)?, take_text(rest)?.into());
            let stages = (0..take_number(rest)?)
                .map(|_| take_text(rest).map(String::from))
                .collect::<Option<_>>()?;
            Some(Self {
                watermark,
                metadata,
                stages,
            })
        })
    }
}
