//! Moves a job that is under way on to its pipeline's latest version.

use std::rc::Rc;
use std::sync::Arc;

use wasmill_core::rechain::resume_at;

use super::chain::Chain;
use super::effects::{Effects, Step};
use super::outputs::{Target, fits};
use super::version::{Pinned, Version};
use crate::topics::Shape;

/// Where the step at hand is afterwards.
pub enum Landing {
    SameStage,
    OtherStage,
    /// No stage is left for it, so it has become an output.
    Output,
}

impl Chain {
    pub(super) fn latest(&self) -> Pinned {
        match &mut *self.version.borrow_mut() {
            Some(known) if self.plan.is_latest(known) => known.clone(),
            stale => stale.insert(Rc::new(self.plan.version())).clone(),
        }
    }

    pub(super) async fn catch_up(
        &self,
        step: &mut Step,
        effects: &mut Effects<'_>,
    ) -> Option<Landing> {
        let (old, latest) = (effects.version.clone(), self.latest());
        let name = &old.stages[step.stage].name;
        let steps = effects.steps.iter().chain([&*step]);
        match steps
            .map(|step| place(step, &old, &latest))
            .collect::<Option<Vec<_>>>()
        {
            Some(places) => {
                let steps = effects.steps.iter_mut().chain([&mut *step]);
                steps
                    .zip(places)
                    .for_each(|(step, place)| step.stage = place);
                effects.version = latest;
            }
            None => effects.version = Rc::new(Arc::new(old.updated_from(&latest))),
        }
        let version = effects.version.clone();
        if version.stages_keep_state && effects.kept.is_none() {
            self.load_session(&step.call, effects).await?;
        }
        if let Some(stage) = version.stages.get(step.stage) {
            return Some(if stage.name == *name {
                Landing::SameStage
            } else {
                Landing::OtherStage
            });
        }
        // Steps wait furthest first, so all that have left the chain come next.
        let topic = version
            .output
            .expect("a step is placed at the output only if there is one");
        loop {
            effects.push_output(topic, std::mem::take(&mut step.call.message), step.call.id);
            match effects.steps.last() {
                Some(next) if next.stage == version.stages.len() => *step = effects.next_step()?,
                _ => return Some(Landing::Output),
            }
        }
    }
}

fn place(step: &Step, old: &Version, new: &Version) -> Option<usize> {
    let (old_names, new_names) = (old.names(), new.names());
    if step.call.timer.is_some() {
        return new_names
            .iter()
            .position(|name| *name == old_names[step.stage]);
    }
    let place = resume_at(&old_names, step.stage, &new_names)?;
    if place == new_names.len() {
        let message = &step.call.message;
        let shape = Shape {
            size: message.size(),
            has_key: message.key.is_some(),
            timestamp_ms: message.timestamp_ms,
        };
        fits(new, Target::Topic(new.output?), shape).ok()?;
    }
    Some(place)
}
