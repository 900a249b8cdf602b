//! Where a partition stands, by its group's offset and by the anchor beside its state.

use anyhow::Context;
use wasmill_core::checkpoint::{Checkpoint, DoneSet, Lineage, Stored, Unreadable};
use wasmill_core::progress::Progress;
use wasmill_core::state::{Anchor, StateKey};

use crate::topics::kafka::client::Committed;
use crate::topics::kafka::{Edit, Inspection};

/// Kept as bytes, so that what is damaged can still be cleared.
pub struct Standing {
    pub partition: i32,
    pub commit: Option<Committed>,
    anchor: Option<Vec<u8>>,
    done_set: Option<Vec<u8>>,
}

/// Where a transaction leaves a partition.
pub struct Position {
    pub partition: i32,
    pub checkpoint: Checkpoint,
    pub anchor: Option<Anchor>,
    /// Whether there is an anchor now, which must go unless it is replaced.
    had_anchor: bool,
}

impl Standing {
    pub fn survey(inspection: &Inspection, partitions: &[i32]) -> anyhow::Result<Vec<Self>> {
        let commits = partitions.iter().zip(inspection.commits(partitions)?);
        let mut standings: Vec<_> = commits
            .map(|(&partition, commit)| Self {
                partition,
                commit,
                anchor: None,
                done_set: None,
            })
            .collect();
        for log in inspection.state_logs()? {
            let mut residents: Vec<_> = standings
                .iter_mut()
                .filter(|standing| inspection.home(standing.partition) == log.home)
                .collect();
            if residents.is_empty() {
                continue;
            }
            log.read(|record| {
                if let Ok((partition, key @ (StateKey::Anchor | StateKey::DoneSet))) =
                    StateKey::decode(record.key)
                    && let Some(standing) = residents
                        .iter_mut()
                        .find(|standing| standing.partition == partition)
                {
                    let slot = if key == StateKey::Anchor {
                        &mut standing.anchor
                    } else {
                        &mut standing.done_set
                    };
                    *slot = record.value.map(Vec::from);
                }
                Ok(())
            })?;
        }
        Ok(standings)
    }

    pub fn anchor(&self) -> anyhow::Result<Option<Anchor>> {
        let anchor = self.anchor.as_deref().map(Anchor::decode).transpose();
        anchor.with_context(|| self.unreadable())
    }

    /// Also true of a partition whose state is missing.
    pub fn is_stateful(&self) -> bool {
        self.anchor.is_some()
            || self
                .lineage()
                .is_some_and(|lineage| lineage.stateful_partitions.is_some())
    }

    pub fn lineage(&self) -> Option<Lineage> {
        Some(self.stored().ok()??.lineage)
    }

    /// Where wasmill left off. `None` if the partition has neither an anchor nor an offset.
    pub fn progress(
        &self,
        inspection: &Inspection,
        log_start: i64,
    ) -> anyhow::Result<Option<Progress>> {
        let Some(stored) = self.stored()? else {
            return Ok(self
                .commit
                .as_ref()
                .map(|commit| Progress::starting_at(commit.offset)));
        };
        Ok(Some(match stored.done_set {
            // It is for an earlier topic of the same name.
            _ if stored.lineage.topic_id != inspection.input.id => Progress::starting_at(log_start),
            DoneSet::Inline(progress) => progress,
            DoneSet::Overflowed(overflow) => {
                let progress = self
                    .done_set
                    .as_ref()
                    .and_then(|record| overflow.open(record));
                progress
                    .context("its list of finished records is missing")
                    .with_context(|| self.unreadable())?
            }
        }))
    }

    pub fn moved_to(&self, checkpoint: Checkpoint, anchor: Option<Anchor>) -> Position {
        Position {
            partition: self.partition,
            checkpoint,
            anchor,
            had_anchor: self.anchor.is_some(),
        }
    }

    /// Changes nothing, not even an offset that disagrees with the anchor.
    pub fn unmoved(&self) -> anyhow::Result<Position> {
        let anchor = self.anchor()?;
        let committed = self.commit.as_ref().map(|commit| {
            (
                commit.offset,
                String::from_utf8_lossy(&commit.metadata).into(),
            )
        });
        let (watermark, metadata) = committed
            .or_else(|| {
                anchor
                    .clone()
                    .map(|anchor| (anchor.watermark, anchor.metadata))
            })
            .with_context(|| self.state_is_missing())?;
        Ok(self.moved_to(
            Checkpoint {
                watermark,
                metadata,
                overflow: None,
            },
            anchor,
        ))
    }

    pub fn state_is_missing(&self) -> String {
        format!(
            "partition {}'s state is missing, or half cleared\n  help: start it afresh with wasmill reset --clear-state",
            self.partition
        )
    }

    /// The anchor's metadata, or else the commit's.
    fn stored(&self) -> anyhow::Result<Option<Stored>> {
        let stored = match (self.anchor()?, &self.commit) {
            (Some(anchor), _) => Stored::parse(anchor.watermark, anchor.metadata.as_bytes())
                .and_then(|stored| stored.ok_or(Unreadable::Damaged).map(Some)),
            (None, Some(commit)) => Stored::parse(commit.offset, &commit.metadata),
            (None, None) => Ok(None),
        };
        stored.with_context(|| self.unreadable())
    }

    fn unreadable(&self) -> String {
        format!("cannot read the checkpoint of partition {}", self.partition)
    }
}

impl Position {
    /// What the state topic must hold for the offset to be resumed from.
    pub fn edits(&self, inspection: &Inspection) -> impl Iterator<Item = Edit> {
        let anchor = (self.had_anchor || self.anchor.is_some())
            .then(|| (StateKey::Anchor, self.anchor.as_ref().map(Anchor::encode)));
        let done_set = self
            .checkpoint
            .overflow
            .clone()
            .map(|record| (StateKey::DoneSet, Some(record)));
        let home = inspection.home(self.partition);
        done_set
            .into_iter()
            .chain(anchor)
            .map(move |(key, value)| Edit {
                home,
                key: key.encode(self.partition),
                value,
            })
    }
}
