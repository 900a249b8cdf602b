//! Moves a stopped pipeline in its input, and keeps, clears or prunes its state.
//!
//! Erasing takes many transactions. The first makes the partitions unfit to run, and only the last
//! undoes that, so a reset that is cut short never leaves a pipeline running on half its state.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{bail, ensure};
use wasmill_core::checkpoint::{Checkpoint, Lineage};
use wasmill_core::progress::Progress;
use wasmill_core::state::Anchor;

use super::Usage;
use super::batch::Batch;
use super::standing::{Position, Standing};
use super::sweep::Sweep;
pub use super::sweep::Swept;
use crate::topics::kafka::{HeldGroup, Inspection};

/// Follows a stage's name in the anchors while it is being forgotten. No config can have such a
/// stage, so the pipeline does not start.
const HALF_FORGOTTEN: &str = "+unfinished";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Earliest,
    Latest,
    Offset(i64),
    TimeMs(i64),
    /// Where wasmill itself left off.
    Checkpoint,
}

#[derive(PartialEq, Eq)]
pub enum StateChoice {
    /// Enough only if there is no state.
    Unstated,
    Keep,
    Clear,
    /// Keeps all the rest.
    ForgetStage(String),
}

pub struct Reset {
    pub target: Target,
    pub partition: Option<i32>,
    pub state: StateChoice,
    pub dry_run: bool,
}

/// What became of one partition.
pub struct Outcome {
    pub partition: i32,
    pub old_offset: Option<i64>,
    /// `None` if it had no checkpoint to go to, and was left alone.
    pub new_offset: Option<i64>,
    pub had_state: bool,
    pub swept: Swept,
}

/// One partition's way from where wasmill left off to the target.
struct Move<'a> {
    standing: &'a Standing,
    from: Progress,
    to: Progress,
    /// The stages that have kept state, if the partition has state and keeps it.
    stages: Option<BTreeSet<String>>,
}

impl StateChoice {
    /// Takes the name as the pipeline reports it, even after a reset that was cut short.
    pub fn forget_stage(name: &str) -> Self {
        Self::ForgetStage(name.trim_end_matches(HALF_FORGOTTEN).into())
    }
}

impl Reset {
    pub fn run(&self, inspection: &Inspection) -> anyhow::Result<Vec<Outcome>> {
        let partitions = self.partitions(inspection)?;
        let mut group = (!self.dry_run)
            .then(|| HeldGroup::take(inspection))
            .transpose()?;
        let standings = Standing::survey(inspection, &partitions)?;
        let mut moves = self.plan(inspection, &standings)?;
        let lineage = lineage(inspection, &standings);

        let mut swept = BTreeMap::new();
        if let Some(sweep) = self.sweep() {
            let unfit: Vec<_> = moves
                .iter_mut()
                .map(|each| each.set_aside(sweep, lineage))
                .collect();
            swept = sweep.run(
                inspection,
                self.partition,
                Batch::new(inspection, group.as_mut(), &unfit),
            )?;
        }
        let ends: Vec<_> = moves.iter().map(|each| each.end(lineage)).collect();
        Batch::new(inspection, group.as_mut(), &ends).commit()?;

        let outcome = |standing: &Standing| Outcome {
            partition: standing.partition,
            old_offset: standing.commit.as_ref().map(|commit| commit.offset),
            new_offset: ends
                .iter()
                .find(|end| end.partition == standing.partition)
                .map(|end| end.checkpoint.watermark),
            had_state: standing.is_stateful(),
            swept: swept.get(&standing.partition).copied().unwrap_or_default(),
        };
        Ok(standings.iter().map(outcome).collect())
    }

    fn partitions(&self, inspection: &Inspection) -> anyhow::Result<Vec<i32>> {
        let all = 0..inspection.input.partitions;
        match self.partition {
            None => Ok(all.collect()),
            Some(partition) if all.contains(&partition) => Ok(vec![partition]),
            Some(partition) => bail!(Usage(format!(
                "topic {} has no partition {partition}\n  help: pass one from 0 to {}",
                inspection.pipeline.input,
                all.end - 1
            ))),
        }
    }

    fn sweep(&self) -> Option<Sweep<'_>> {
        match &self.state {
            StateChoice::Clear => Some(Sweep::Everything),
            StateChoice::ForgetStage(stage) => Some(Sweep::Stage(stage)),
            StateChoice::Unstated | StateChoice::Keep => None,
        }
    }

    /// Makes every refusal, before anything is written.
    fn plan<'a>(
        &self,
        inspection: &Inspection,
        standings: &'a [Standing],
    ) -> anyhow::Result<Vec<Move<'a>>> {
        let Inspection {
            cluster, pipeline, ..
        } = inspection;
        let partitions: Vec<_> = standings
            .iter()
            .map(|standing| standing.partition)
            .collect();
        let starts = cluster.log_starts(&pipeline.input, &partitions)?;
        let ends = cluster.log_ends(&pipeline.input, &partitions)?;
        let mut moves = Vec::new();
        for ((standing, start), end) in standings.iter().zip(starts).zip(ends) {
            let stages = self.kept_stages(inspection, standing)?;
            let from = standing.progress(inspection, start);
            let (from, to) = match self.offset(inspection, standing.partition, start, end)? {
                // A reset is also the way out of a checkpoint that cannot be read.
                Some(offset) => (from.unwrap_or(None), Some(Progress::starting_at(offset))),
                None => (None, from?),
            };
            moves.extend(to.map(|to| Move {
                standing,
                from: from.unwrap_or_else(|| to.clone()),
                to,
                stages,
            }));
        }
        ensure!(
            !moves.is_empty(),
            "group {} has no checkpoint\n  help: pass --to earliest, latest, an offset or a time",
            pipeline.group
        );
        if let StateChoice::ForgetStage(stage) = &self.state {
            let stages = moves.iter().flat_map(|each| each.stages.iter().flatten());
            let known: BTreeSet<_> = stages
                .map(|name| name.trim_end_matches(HALF_FORGOTTEN))
                .collect();
            ensure!(
                known.contains(stage.as_str()),
                Usage(format!(
                    "no stage {stage:?} has state\n  help: those that have are {:?}",
                    Vec::from_iter(known)
                ))
            );
        }
        Ok(moves)
    }

    /// `None` for the checkpoint, which is more than an offset.
    fn offset(
        &self,
        inspection: &Inspection,
        partition: i32,
        start: i64,
        end: i64,
    ) -> anyhow::Result<Option<i64>> {
        Ok(Some(match self.target {
            Target::Checkpoint => return Ok(None),
            Target::Earliest => start,
            Target::Latest => end,
            Target::TimeMs(time_ms) => inspection.offset_at(partition, time_ms)?.unwrap_or(end),
            Target::Offset(offset) if (start..=end).contains(&offset) => offset,
            Target::Offset(offset) => bail!(Usage(format!(
                "partition {partition} has no offset {offset}\n  help: pass one from {start} to {end}, or choose another --partition"
            ))),
        }))
    }

    fn kept_stages(
        &self,
        inspection: &Inspection,
        standing: &Standing,
    ) -> anyhow::Result<Option<BTreeSet<String>>> {
        if self.state == StateChoice::Clear || !standing.is_stateful() {
            return Ok(None);
        }
        let Inspection {
            pipeline, input, ..
        } = inspection;
        let Some(Anchor { stages, .. }) = standing.anchor()? else {
            bail!(standing.state_is_missing());
        };
        if let Some(count) = standing
            .lineage()
            .and_then(|lineage| lineage.stateful_partitions)
        {
            ensure!(
                count == input.partitions,
                "topic {} had {count} partitions and now has {}, so sessions have moved away from their state\n  help: pass --clear-state",
                pipeline.input,
                input.partitions
            );
        }
        ensure!(
            self.state != StateChoice::Unstated,
            Usage(format!(
                "pipeline {} has state, so say what becomes of it\n  help: --keep-state leaves it as it is: kept dedup marks drop \
                 replayed records, and kept state counts the others again\n  help: --clear-state erases all state, timers and dedup marks",
                pipeline.name
            ))
        );
        Ok(Some(stages))
    }
}

impl Move<'_> {
    /// Where the partition waits during a sweep: stateful with no anchor, or with a stage that no
    /// config has. Also drops that stage from those that are kept.
    fn set_aside(&mut self, sweep: Sweep<'_>, lineage: Lineage) -> Position {
        let Sweep::Stage(stage) = sweep else {
            return self
                .standing
                .moved_to(Checkpoint::of(&self.from, lineage), None);
        };
        let marker = format!("{stage}{HALF_FORGOTTEN}");
        self.stages
            .iter_mut()
            .for_each(|stages| stages.retain(|name| name != stage && *name != marker));
        let mut position = self.at(&self.from, lineage);
        if let Some(anchor) = &mut position.anchor {
            anchor.stages.insert(marker);
        }
        position
    }

    fn end(&self, lineage: Lineage) -> Position {
        self.at(&self.to, lineage)
    }

    fn at(&self, progress: &Progress, mut lineage: Lineage) -> Position {
        lineage
            .stateful_partitions
            .take_if(|_| self.stages.is_none());
        let checkpoint = Checkpoint::of(progress, lineage);
        let anchor = self.stages.clone().map(|stages| Anchor {
            watermark: checkpoint.watermark,
            metadata: checkpoint.metadata.clone(),
            stages,
        });
        self.standing.moved_to(checkpoint, anchor)
    }
}

/// That of a partition with state, on the input as it is now.
fn lineage(inspection: &Inspection, standings: &[Standing]) -> Lineage {
    let input = inspection.input;
    let remembered = standings
        .iter()
        .filter_map(Standing::lineage)
        .map(|lineage| {
            if lineage.topic_id == input.id {
                lineage.first_partitions
            } else {
                0
            }
        });
    Lineage {
        topic_id: input.id,
        first_partitions: remembered.min().unwrap_or(input.partitions),
        stateful_partitions: Some(input.partitions),
    }
}
