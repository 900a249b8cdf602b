//! Runs pipelines. A record's path:
//!
//! ```text
//! reader ──batches──▶ worker ──▶ lane ──▶ chain of stages ──finished──▶ commit loop
//! ```
//!
//! Each pipeline has one reader, one commit loop, and a worker on each worker thread.

mod alarm;
mod assignment;
mod attempt;
mod chain;
mod commit;
mod dead_letter;
mod effects;
mod gauge;
mod intake;
mod lease;
mod outputs;
mod overview;
mod plan;
mod reader;
mod recent;
mod round;
mod session;
mod share;
mod threads;
mod worker;

use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use futures_util::future::join_all;
use tokio::sync::{mpsc, watch};

pub use self::overview::Overview;
pub use self::plan::Stages;
pub use self::session::json_session;
use self::{commit::CommitLoop, plan::Plan, reader::Reader, threads::Threads, worker::Worker};
use crate::config::Config;
use crate::limits::LAST_COMMIT_WAIT;
use crate::topics::{Connection, Sink, Source};

/// Time to leave the group, on top of the drain and the last commit.
const LEAVE_WAIT: Duration = Duration::from_secs(4);

/// Runs until `stop` or a fault, then drains. `pipelines` are in the config's order.
///
/// Fails if finished work could not be committed. Threads that are stuck on a dead broker are
/// left behind, so the process should exit afterwards.
pub async fn run<In: Source, Out: Sink>(
    config: &Config,
    pipelines: Vec<(Stages, Connection<In, Out>)>,
    stop: impl AsyncFnOnce(Overview) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let (stopping, _) = watch::channel(false);
    let (mut readers, mut others) = (Threads::default(), Threads::default());
    let mut inboxes: Vec<Vec<_>> = (0..config.runtime.workers).map(|_| Vec::new()).collect();
    let mut plans = Vec::new();

    for (
        pipeline,
        (
            stages,
            Connection {
                source,
                sink,
                destinations,
                store,
            },
        ),
    ) in config.pipelines.iter().zip(pipelines)
    {
        let (to_commit, finished) = mpsc::unbounded_channel();
        let plan = Arc::new(Plan::new(
            config,
            pipeline,
            stages,
            store,
            destinations,
            to_commit,
        ));
        let workers = inboxes.iter_mut().map(|inboxes| {
            let (sender, inbox) = mpsc::unbounded_channel();
            inboxes.push((plan.clone(), inbox));
            sender
        });
        let reader = Reader::new(
            plan.clone(),
            source,
            workers.collect(),
            stopping.subscribe(),
        );
        readers.spawn("reader", || reader.run())?;
        let commit_loop = CommitLoop::new(plan.clone(), sink, finished);
        others.spawn("commit", || commit_loop.run())?;
        plans.push(plan);
    }
    for (index, inboxes) in inboxes.into_iter().enumerate() {
        others.spawn("worker", move || async move {
            join_all(
                inboxes
                    .into_iter()
                    .map(|(plan, inbox)| Worker::new(index, plan, inbox).run()),
            )
            .await;
            Ok(())
        })?;
    }

    let cause = tokio::select! {
        cause = stop(Overview(plans.clone())) => cause,
        Some(ended) = readers.next_end() => ended,
        Some(ended) = others.next_end() => ended,
    };
    stopping.send_replace(true);
    let grace = config.runtime.drain_timeout + LAST_COMMIT_WAIT + LEAVE_WAIT;
    let drained = tokio::time::timeout(grace, readers.all_ends()).await;
    plans.iter().for_each(|plan| plan.log_totals());
    plans.iter().for_each(|plan| plan.store.close());
    cause?;
    match drained {
        Ok(drained) => drained,
        Err(_) => bail!("gave up on stopping cleanly; uncommitted records will run again"),
    }
}
