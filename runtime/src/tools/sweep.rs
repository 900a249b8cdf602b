//! Goes through the whole state topic, to erase all of it or one stage's part.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use wasmill_core::state::{Session, StateKey};

use super::batch::Batch;
use super::latest::{TRACKED_KEYS, visit_latest};
use crate::topics::kafka::{Edit, Inspection};

const REPORT_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub enum Sweep<'a> {
    Everything,
    Stage(&'a str),
}

/// What a sweep changed in one partition.
#[derive(Clone, Copy, Default)]
pub struct Swept {
    pub sessions: u64,
    pub marks: u64,
    pub parked: u64,
}

impl Sweep<'_> {
    /// Covers `only` that input partition, or else all, even those that the input no longer has.
    pub fn run(
        self,
        inspection: &Inspection,
        only: Option<i32>,
        mut batch: Batch<'_>,
    ) -> anyhow::Result<BTreeMap<i32, Swept>> {
        let mut swept = BTreeMap::<i32, Swept>::new();
        let (mut records, mut reported) = (0u64, Instant::now());
        let logs = inspection.state_logs()?;
        // The first transaction stands alone: it is what stops a pipeline that is half swept.
        batch.commit()?;
        for log in logs
            .iter()
            .filter(|log| only.is_none_or(|partition| inspection.home(partition) == log.home))
        {
            let wanted = |key: &[u8], value: &[u8]| self.covers(only, key, value);
            visit_latest(|each| log.read(each), TRACKED_KEYS, wanted, &mut |record| {
                match StateKey::decode(record.key) {
                    Ok((partition, StateKey::Session(_))) => {
                        swept.entry(partition).or_default().sessions += 1
                    }
                    Ok((partition, StateKey::Mark { .. })) => {
                        swept.entry(partition).or_default().marks += 1
                    }
                    Ok((partition, StateKey::Parked { .. })) => {
                        swept.entry(partition).or_default().parked += 1
                    }
                    _ => {}
                }
                records += 1;
                if reported.elapsed() >= REPORT_INTERVAL {
                    reported = Instant::now();
                    tracing::info!(records, "going through the state");
                }
                let value = self.remainder(record.value.unwrap_or_default())?;
                batch.push(Edit {
                    home: log.home,
                    key: record.key.into(),
                    value,
                })
            })?;
        }
        batch.commit()?;
        Ok(swept)
    }

    fn covers(self, only: Option<i32>, key: &[u8], value: &[u8]) -> bool {
        match (self, StateKey::decode(key)) {
            (_, Ok((partition, _))) if only.is_some_and(|only| only != partition) => false,
            (Self::Everything, Ok(_)) => true,
            // A key that cannot be read belongs to no partition in particular.
            (Self::Everything, Err(_)) => only.is_none(),
            // One that cannot be read is visited too, so that it is reported.
            (Self::Stage(stage), Ok((_, StateKey::Session(_)))) => Session::decode(value)
                .map_or(true, |session| {
                    session.stages.iter().any(|state| state.stage == stage)
                }),
            (Self::Stage(_), _) => false,
        }
    }

    fn remainder(self, value: &[u8]) -> anyhow::Result<Option<Vec<u8>>> {
        let Self::Stage(stage) = self else {
            return Ok(None);
        };
        let mut session = super::session::decode(value)?;
        session.stages.retain(|state| state.stage != stage);
        Ok(Some(session.encode()).filter(|bytes| !bytes.is_empty()))
    }
}
