//! Tells when pipelines have nothing left to do, whichever processes did it.

use std::thread;
use std::time::Duration;

use super::client::Consumer;
use super::cluster::{Cluster, REQUEST_WAIT};
use super::count_pending;
use crate::config::Pipeline;

const INTERVAL: Duration = Duration::from_millis(100);

/// Blocks until every group has committed to the end of its input, and carried out its orders.
pub fn wait_until_drained(cluster: &Cluster, pipelines: &[Pipeline]) -> anyhow::Result<()> {
    let connect = || {
        let groups = pipelines
            .iter()
            .map(|pipeline| Consumer::new(&cluster.settings.fetcher(&pipeline.group)));
        groups.collect::<anyhow::Result<Vec<_>>>()
    };
    let mut groups = connect()?;
    loop {
        match is_drained(cluster, pipelines, &groups) {
            Ok(true) => return Ok(()),
            Ok(false) => {}
            // The pipelines report an outage themselves. These clients may not get over it.
            Err(error) => {
                tracing::debug!("{error:#}");
                groups = connect()?;
            }
        }
        thread::sleep(INTERVAL);
    }
}

fn is_drained(
    cluster: &Cluster,
    pipelines: &[Pipeline],
    groups: &[Consumer],
) -> anyhow::Result<bool> {
    let partitions = |pipeline: &Pipeline| {
        anyhow::Ok((0..cluster.describe(&pipeline.input)?.partitions).collect::<Vec<_>>())
    };
    for pipeline in pipelines {
        if count_pending(cluster, pipeline)? > 0 {
            return Ok(false);
        }
    }
    // All commits are read before any end, so what one pipeline wrote for another is counted.
    let mut commits = Vec::new();
    for (pipeline, group) in pipelines.iter().zip(groups) {
        commits.push(group.commits(&pipeline.input, &partitions(pipeline)?, REQUEST_WAIT)?);
    }
    for (pipeline, commits) in pipelines.iter().zip(commits) {
        let ends = cluster.log_ends(&pipeline.input, &partitions(pipeline)?)?;
        if !commits
            .iter()
            .map(|commit| commit.as_ref().map(|commit| commit.offset))
            .eq(ends.into_iter().map(Some))
        {
            return Ok(false);
        }
    }
    Ok(true)
}
