//! Where the inputs end, asked of the broker. What the consumer has fetched would not do: it stops
//! while a partition is paused, just when the lag matters most.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use super::{Shared, Topics};
use crate::topics::kafka::Cluster;

const INTERVAL: Duration = Duration::from_secs(1);

/// Kept up by a thread, so that a scrape never waits for a broker.
#[derive(Default)]
pub struct LogEnds {
    by_topic: Mutex<HashMap<String, Vec<i64>>>,
    trouble: Mutex<Option<String>>,
}

impl LogEnds {
    pub fn get(&self, topic: &str, partition: i32) -> Option<i64> {
        self.by_topic
            .lock()
            .get(topic)?
            .get(partition as usize)
            .copied()
    }

    /// Why the last look failed, if it did.
    pub fn trouble(&self) -> Option<String> {
        self.trouble.lock().clone()
    }

    fn refresh(&self, cluster: &Cluster, topic: String) -> anyhow::Result<()> {
        let partitions: Vec<_> = (0..cluster.describe(&topic)?.partitions).collect();
        let ends = cluster.log_ends(&topic, &partitions)?;
        self.by_topic.lock().insert(topic, ends);
        Ok(())
    }
}

pub fn follow(shared: Arc<Shared>) -> std::io::Result<()> {
    let follow = move || {
        loop {
            if let Some((overview, Topics::Kafka(cluster))) = shared.running() {
                let results = overview
                    .pipelines()
                    .into_iter()
                    .map(|pipeline| shared.log_ends.refresh(&cluster, pipeline.input));
                let trouble = results.filter_map(Result::err).reduce(|first, _| first);
                *shared.log_ends.trouble.lock() = trouble.map(|error| format!("{error:#}"));
            }
            thread::sleep(INTERVAL);
        }
    };
    thread::Builder::new()
        .name("log-ends".into())
        .spawn(follow)
        .map(drop)
}
