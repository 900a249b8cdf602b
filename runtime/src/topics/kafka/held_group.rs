//! Takes a stopped pipeline's place in its group, so that a command is its only writer.
//!
//! No revocation is answered until the end. A process that starts meanwhile therefore waits for
//! its partitions, and if the broker evicts us instead, it fences our transactions.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail, ensure};
use wasmill_core::checkpoint::Checkpoint;
use wasmill_core::message::Key;

use super::client::{Membership, Outgoing, Trouble, Writer};
use super::cluster::REQUEST_WAIT;
use super::group::Group;
use super::inspection::Inspection;
use super::transaction::{STEP_WAIT, is_fenced, offset_list, start_writer, transactional_id};

/// How long the group may take to let us in, or to settle after another process has joined.
const REBALANCE_WAIT: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(20);

pub struct HeldGroup {
    group: Group,
    name: String,
    input: String,
    writer: Writer,
    writer_id: u128,
}

/// A record to write to the state topic. No value erases the key.
#[derive(Clone)]
pub struct Edit {
    pub home: i32,
    pub key: Key,
    pub value: Option<Vec<u8>>,
}

impl HeldGroup {
    /// Fails if the group has members, which do not notice the attempt.
    pub fn take(inspection: &Inspection) -> anyhow::Result<Self> {
        let Inspection {
            cluster,
            pipeline,
            state_topic,
            ..
        } = inspection;
        ensure_stopped(inspection, 0)?;
        let writer_id = fastrand::u128(..);
        let held = Self {
            writer_id,
            writer: start_writer(
                cluster,
                state_topic.as_slice(),
                &transactional_id(pipeline, writer_id),
            )?,
            group: Group::new(&cluster.settings, pipeline, Arc::default())?,
            name: pipeline.group.clone(),
            input: pipeline.input.clone(),
        };
        held.group.join()?;
        let deadline = Instant::now() + REBALANCE_WAIT;
        let mut owned = 0;
        while owned < inspection.input.partitions as usize {
            held.group.check()?;
            ensure!(
                Instant::now() < deadline,
                "group {} did not hand over all of its partitions",
                held.name
            );
            let Some(rebalance) = held.group.next_rebalance() else {
                thread::sleep(PAUSE);
                continue;
            };
            held.group.acknowledge(&rebalance);
            owned = if rebalance.assign {
                owned + rebalance.partitions.len()
            } else {
                owned.saturating_sub(rebalance.partitions.len())
            };
            // A process may have started since the first look.
            ensure_stopped(inspection, 1)?;
        }
        Ok(held)
    }

    /// One transaction. It is `offsets` that the broker fences, so there must be some.
    pub fn commit(&mut self, offsets: &[(i32, Checkpoint)], edits: &[Edit]) -> anyhow::Result<()> {
        let deadline = Instant::now() + REBALANCE_WAIT;
        let unfinished = |cause| anyhow!("{cause}\n  help: run this command again to finish it");
        while Instant::now() < deadline {
            if let Some(membership) = self.group.membership() {
                let Err(trouble) = self.fill(membership, offsets, edits) else {
                    return self.writer.commit(STEP_WAIT).map_err(unfinished);
                };
                self.writer
                    .abort(REQUEST_WAIT)
                    .map_err(|_| unfinished(trouble.clone()))?;
                // Each process that joins begins a new generation, in which we may still be.
                if !is_fenced(&trouble) {
                    return Err(unfinished(trouble));
                }
            }
            thread::sleep(PAUSE);
        }
        bail!(
            "lost its place in group {}\n  help: stop the pipeline, and run this command again to finish it",
            self.name
        )
    }

    fn fill(
        &mut self,
        membership: Membership,
        offsets: &[(i32, Checkpoint)],
        edits: &[Edit],
    ) -> Result<(), Trouble> {
        let offsets = offsets
            .iter()
            .map(|(partition, checkpoint)| (*partition, checkpoint));
        self.writer.begin(
            offset_list(&self.input, self.writer_id, offsets)?,
            membership,
            REQUEST_WAIT,
        )?;
        for Edit { home, key, value } in edits {
            let record = Outgoing {
                partition: Some(*home),
                key: Some(key),
                value: value.as_deref(),
                ..Outgoing::default()
            };
            self.writer.send(0, record)?;
        }
        self.writer.flush(STEP_WAIT)
    }
}

impl Drop for HeldGroup {
    fn drop(&mut self) {
        self.group.leave();
    }
}

fn ensure_stopped(inspection: &Inspection, own_members: usize) -> anyhow::Result<()> {
    let others = inspection
        .cluster
        .members(&inspection.pipeline.group)
        .context("cannot tell whether the pipeline is running")?
        .len()
        .saturating_sub(own_members);
    ensure!(
        others == 0,
        "pipeline {} is running: group {} has {others} member(s)\n  help: stop it first; a process that was killed stays a member until its session times out",
        inspection.pipeline.name,
        inspection.pipeline.group
    );
    Ok(())
}
