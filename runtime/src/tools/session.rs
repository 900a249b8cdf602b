//! Finds, and erases, what the state topic holds of one session.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;
use wasmill_core::state::{Hold, Session, StateKey};

use super::batch::Batch;
use super::standing::Standing;
use crate::topics::kafka::{Edit, HeldGroup, Inspection};

/// A session in one partition. Producers choose the partition, so any may hold it, or several.
#[derive(Default)]
pub struct Kept {
    /// Empty if the session has only marks.
    pub state: Vec<u8>,
    pub marks: BTreeSet<u128>,
    /// Empty unless it is held.
    pub hold: Vec<u8>,
}

impl Kept {
    pub fn hold(&self) -> anyhow::Result<Hold> {
        Hold::decode(&self.hold).context("cannot read a session's hold")
    }
}

pub fn decode(state: &[u8]) -> anyhow::Result<Session> {
    Session::decode(state).context("cannot read a session's state")
}

/// By input partition. Sees all that was committed before the call.
pub fn find(inspection: &Inspection, session: &[u8]) -> anyhow::Result<BTreeMap<i32, Kept>> {
    let mut found = BTreeMap::<i32, Kept>::new();
    for log in inspection.state_logs()? {
        log.read(|record| {
            if let Ok((partition, key)) = StateKey::decode(record.key)
                && key.session() == Some(session)
                && inspection.home(partition) == log.home
            {
                let kept = found.entry(partition).or_default();
                match (key, record.value) {
                    (StateKey::Mark { id, .. }, Some(_)) => _ = kept.marks.insert(id),
                    (StateKey::Mark { id, .. }, None) => _ = kept.marks.remove(&id),
                    (StateKey::Hold(_), hold) => kept.hold = hold.unwrap_or_default().into(),
                    (StateKey::Parked { .. }, _) => {}
                    (_, state) => kept.state = state.unwrap_or_default().into(),
                }
            }
            Ok(())
        })?;
    }
    found.retain(|_, kept| {
        !kept.state.is_empty() || !kept.marks.is_empty() || !kept.hold.is_empty()
    });
    Ok(found)
}

/// Returns what it erased.
pub fn forget(inspection: &Inspection, session: &[u8]) -> anyhow::Result<BTreeMap<i32, Kept>> {
    let mut group = HeldGroup::take(inspection)?;
    let found = find(inspection, session)?;
    for (&partition, kept) in &found {
        let position = Standing::survey(inspection, &[partition])?[0].unmoved()?;
        let mut batch = Batch::new(inspection, Some(&mut group), &[position]);
        let marks = kept.marks.iter().map(|&id| StateKey::Mark {
            session: Some(session),
            id,
        });
        // The hold goes last, since it is what leads to the parked records.
        let parked = kept.hold()?.places.map(|place| StateKey::Parked {
            session: Some(session),
            place,
        });
        let hold = (!kept.hold.is_empty()).then_some(StateKey::Hold(Some(session)));
        for key in [StateKey::Session(session)]
            .into_iter()
            .chain(marks)
            .chain(parked)
            .chain(hold)
        {
            batch.push(Edit {
                home: inspection.home(partition),
                key: key.encode(partition),
                value: None,
            })?;
        }
        batch.commit()?;
    }
    Ok(found)
}
