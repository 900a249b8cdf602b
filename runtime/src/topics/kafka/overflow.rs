//! Finds a done-set that overflowed to the state topic.

use std::ops::Range;

use anyhow::Context;
use wasmill_core::checkpoint::Overflow;
use wasmill_core::progress::Progress;
use wasmill_core::state::StateKey;

use super::cluster::REQUEST_WAIT;
use super::resume::Resumer;
use super::{Scan, Scanned};

impl Resumer {
    /// `None` if the topic no longer has it.
    pub(super) fn find_overflow(
        &self,
        partition: i32,
        overflow: &Overflow,
    ) -> anyhow::Result<Option<Progress>> {
        let topic = self.pipeline.state_topic();
        let home = partition % self.cluster.describe(&topic)?.partitions;
        let start = self.cluster.log_starts(&topic, &[home])?[0];
        let mut end = self.cluster.log_ends(&topic, &[home])?[0];
        // The record is among the last, so look back from the end, further each time.
        let mut span = 16;
        while end > start {
            let from = start.max(end - span);
            if let Some(progress) = self.search(&topic, home, from..end, partition, overflow)? {
                return Ok(Some(progress));
            }
            (end, span) = (from, span * 16);
        }
        Ok(None)
    }

    fn search(
        &self,
        topic: &str,
        home: i32,
        offsets: Range<i64>,
        partition: i32,
        overflow: &Overflow,
    ) -> anyhow::Result<Option<Progress>> {
        // The hash tells the committed record, so another's open transaction need not be waited for.
        let mut config = self.cluster.settings.fetcher(&self.pipeline.group);
        let mut scan = Scan::new(
            config.set("isolation.level", "read_uncommitted"),
            topic,
            [(home, offsets.start)],
        )?;
        let key = StateKey::DoneSet.encode(partition);
        loop {
            let record = match scan
                .next(REQUEST_WAIT)?
                .with_context(|| format!("reading topic {topic} timed out"))?
            {
                Scanned::Record { record, .. } if record.offset < offsets.end => record.message,
                _ => return Ok(None),
            };
            let candidate = record.value.filter(|_| record.key.as_ref() == Some(&key));
            if let Some(progress) = candidate.and_then(|value| overflow.open(&value)) {
                return Ok(Some(progress));
            }
        }
    }
}
