//! Spreads any number of edits over transactions that each end well within their timeout.

use wasmill_core::checkpoint::Checkpoint;

use super::standing::Position;
use crate::limits::MIB;
use crate::topics::kafka::{Edit, HeldGroup, Inspection};

const TRANSACTION_EDITS: usize = 20_000;
const TRANSACTION_BYTES: usize = 8 * MIB;

pub struct Batch<'a> {
    /// `None` in a dry run.
    group: Option<&'a mut HeldGroup>,
    offsets: Vec<(i32, Checkpoint)>,
    /// The records that go with the offsets, in every transaction.
    bookkeeping: Vec<Edit>,
    edits: Vec<Edit>,
    bytes: usize,
}

impl<'a> Batch<'a> {
    /// Every transaction leaves the partitions at `positions`.
    pub fn new(
        inspection: &Inspection,
        group: Option<&'a mut HeldGroup>,
        positions: &[Position],
    ) -> Self {
        Self {
            group,
            offsets: positions
                .iter()
                .map(|position| (position.partition, position.checkpoint.clone()))
                .collect(),
            bookkeeping: positions
                .iter()
                .flat_map(|position| position.edits(inspection))
                .collect(),
            edits: Vec::new(),
            bytes: 0,
        }
    }

    pub fn push(&mut self, edit: Edit) -> anyhow::Result<()> {
        self.bytes += edit.key.len() + edit.value.as_ref().map_or(0, Vec::len);
        self.edits.push(edit);
        if self.edits.len() >= TRANSACTION_EDITS || self.bytes >= TRANSACTION_BYTES {
            self.commit()?;
        }
        Ok(())
    }

    pub fn commit(&mut self) -> anyhow::Result<()> {
        if let Some(group) = &mut self.group {
            self.edits.extend_from_slice(&self.bookkeeping);
            group.commit(&self.offsets, &self.edits)?;
        }
        self.edits.clear();
        self.bytes = 0;
        Ok(())
    }
}
