//! A stretch of one partition, which can be read to the same end any number of times.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use anyhow::Context;
use wasmill_core::message::Key;

use super::{Cluster, Scan, Scanned};
use crate::topics::Record;

/// Longer than a dead process's transaction stays open, with the broker's delay in noticing.
pub(super) const TRANSACTION_WAIT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Span<'a> {
    pub cluster: &'a Cluster,
    /// librdkafka wants a group's name even to read without joining it.
    pub group: &'a str,
    pub topic: String,
    pub partition: i32,
    pub offsets: Range<i64>,
}

impl<'a> Span<'a> {
    /// All that each partition holds now, the records of open transactions included.
    pub fn all(cluster: &'a Cluster, group: &'a str, topic: &str) -> anyhow::Result<Vec<Self>> {
        let partitions: Vec<i32> = (0..cluster.describe(topic)?.partitions).collect();
        let edges = cluster
            .log_starts(topic, &partitions)?
            .into_iter()
            .zip(cluster.log_ends(topic, &partitions)?);
        let spans = (0..).zip(edges).map(|(partition, (start, end))| Self {
            cluster,
            group,
            topic: topic.into(),
            partition,
            offsets: start..end,
        });
        Ok(spans.collect())
    }

    /// Visits the committed records. It waits for open transactions, since each hides all after it.
    pub fn read(&self, mut each: impl FnMut(Record) -> anyhow::Result<()>) -> anyhow::Result<()> {
        let Self { topic, offsets, .. } = self;
        if offsets.is_empty() {
            return Ok(());
        }
        let mut scan = Scan::new(
            &self.cluster.settings.fetcher(self.group),
            topic,
            [(self.partition, offsets.start)],
        )?;
        loop {
            let scanned = scan.next(TRANSACTION_WAIT)?.with_context(|| {
                format!("reading topic {topic} timed out\n  help: a broker may be down, or a transaction may still be open; try again")
            })?;
            match scanned {
                Scanned::Record { record, .. } if record.offset < offsets.end => {
                    let is_last = record.offset + 1 == offsets.end;
                    each(record)?;
                    if is_last {
                        return Ok(());
                    }
                }
                Scanned::End { offset, .. } if offset < offsets.end => {}
                _ => return Ok(()),
            }
        }
    }

    /// In order, the offsets that compaction would leave: each key's last, unless that is a tombstone.
    pub fn live_offsets(&self) -> anyhow::Result<Vec<i64>> {
        let mut latest = HashMap::<Option<Key>, i64>::new();
        self.read(|Record { offset, message }| {
            match message.value {
                Some(_) => latest.insert(message.key, offset),
                None => latest.remove(&message.key),
            };
            Ok(())
        })?;
        let mut offsets: Vec<i64> = latest.into_values().collect();
        offsets.sort_unstable();
        Ok(offsets)
    }

    /// Visits those records. It reads twice, so that it never holds their values.
    pub fn read_live(
        &self,
        mut each: impl FnMut(Record) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let live = self.live_offsets()?;
        let offsets = live
            .first()
            .zip(live.last())
            .map_or(0..0, |(first, last)| *first..last + 1);
        Self {
            offsets,
            ..self.clone()
        }
        .read(|record| match live.binary_search(&record.offset) {
            Ok(_) => each(record),
            Err(_) => Ok(()),
        })
    }
}
