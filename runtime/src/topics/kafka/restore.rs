//! Brings the local cache up to the end of the state topic.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use wasmill_core::checkpoint::Unreadable;
use wasmill_core::message::Key;
use wasmill_core::state::{Anchor, StateKey};

use super::cluster::REQUEST_WAIT;
use super::lookup::{Question, Unrecoverable};
use super::resume::Resumer;
use super::{Scan, Scanned};
use crate::clock::now_ms;
use crate::state::{Entry, PartitionState, SyncPoint};
use crate::topics::Record;

const REPORT_INTERVAL: Duration = Duration::from_secs(2);
/// Records handed to the cache at a time.
const BATCH_RECORDS: usize = 1_024;

pub struct Restored {
    pub partition: i32,
    pub state: Arc<PartitionState>,
    pub anchor: Option<Anchor>,
}

struct Restoring {
    partition: i32,
    /// Its partition of the state topic.
    home: i32,
    state: Arc<PartitionState>,
    reached: SyncPoint,
    first: i64,
    /// Counts open transactions too. The stable end can stop short of records that are committed.
    end: i64,
    records: u64,
    batch: Vec<(Key, Entry)>,
}

impl Resumer {
    /// Reads all `partitions` side by side, and hands each to `done` as soon as it is ready.
    pub(super) fn restore(
        &self,
        question: &mut Question,
        partitions: &[i32],
        mut done: impl FnMut(&mut Question, Restored) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let (topic, began_ms) = (self.pipeline.state_topic(), now_ms());
        let mut restoring = self.open_caches(&topic, partitions, began_ms)?;
        let mut scan = None;
        let underway = self.store.restores.underway(partitions);
        let (mut reported, mut heard) = (Instant::now(), Instant::now());
        loop {
            restoring.retain(|each| question.is_open(each.partition));
            for each in restoring
                .extract_if(.., |each| each.reached.offset >= each.end)
                .collect::<Vec<_>>()
            {
                let restored = self.finish(each, began_ms)?;
                underway.end(restored.partition);
                done(question, restored)?;
            }
            if restoring.is_empty() {
                return Ok(());
            }
            let scan = match &mut scan {
                Some(scan) => scan,
                None => scan.insert(self.scan(&topic, &restoring)?),
            };
            scan.retain(|home| restoring.iter().any(|each| each.home == home));
            if self.read_some(scan, &mut restoring)? {
                heard = Instant::now();
            }
            // A crashed owner's transaction ends by its timeout, so a long silence is an outage.
            (heard.elapsed() < 6 * REQUEST_WAIT)
                .then_some(())
                .with_context(|| format!("reading topic {topic} has stalled"))?;
            if reported.elapsed() >= REPORT_INTERVAL {
                reported = Instant::now();
                for Restoring {
                    partition,
                    reached,
                    first,
                    end,
                    records,
                    ..
                } in &restoring
                {
                    let percent = 100 * (reached.offset - first) / (end - first).max(1);
                    underway.report(*partition, percent as u8);
                    tracing::info!(pipeline = %self.pipeline.name, partition, records, percent, "restoring state");
                }
            }
        }
    }

    fn open_caches(
        &self,
        topic: &str,
        partitions: &[i32],
        now_ms: i64,
    ) -> anyhow::Result<Vec<Restoring>> {
        let described = self.cluster.describe(topic)?;
        let all: Vec<i32> = (0..described.partitions).collect();
        let (starts, ends) = (
            self.cluster.log_starts(topic, &all)?,
            self.cluster.log_ends(topic, &all)?,
        );
        let caches = partitions.iter().map(|&partition| {
            let home = partition % described.partitions;
            let (start, end) = (starts[home as usize], ends[home as usize]);
            let state = self.store.open(partition, |point| {
                // Compaction erases old tombstones, and a cache that missed one would undo a deletion.
                let saw_deletions =
                    point.offset == end || now_ms - point.at_ms < self.tombstone_life_ms / 10 * 9;
                point.topic_id == described.id
                    && (start..=end).contains(&point.offset)
                    && saw_deletions
            });
            let state = state.map_err(|error| {
                if error.is::<std::io::Error>() {
                    anyhow!(Unrecoverable(format!("{error:#}")))
                } else {
                    error
                }
            })?;
            let reached = state.sync_point().unwrap_or(SyncPoint {
                topic_id: described.id,
                offset: start,
                at_ms: now_ms,
            });
            Ok(Restoring {
                partition,
                home,
                state,
                reached,
                first: reached.offset,
                end,
                records: 0,
                batch: Vec::new(),
            })
        });
        caches.collect()
    }

    fn scan(&self, topic: &str, restoring: &[Restoring]) -> anyhow::Result<Scan> {
        let mut starts = BTreeMap::new();
        for each in restoring {
            let start = starts.entry(each.home).or_insert(i64::MAX);
            *start = each.reached.offset.min(*start);
        }
        Scan::new(
            &self.cluster.settings.fetcher(&self.pipeline.group),
            topic,
            starts,
        )
    }

    /// Returns whether anything came.
    fn read_some(&self, scan: &mut Scan, restoring: &mut [Restoring]) -> anyhow::Result<bool> {
        let mut any = false;
        for _ in 0..BATCH_RECORDS {
            let (home, next_offset) = match scan.next(if any {
                Duration::ZERO
            } else {
                Duration::from_millis(100)
            })? {
                None => break,
                Some(Scanned::End { partition, offset }) => (partition, offset),
                Some(Scanned::Record { partition, record }) => {
                    self.take(&record, partition, restoring)
                        .map_err(|why| self.unreadable(partition, record.offset, &why))?;
                    (partition, record.offset + 1)
                }
            };
            for each in restoring.iter_mut().filter(|each| each.home == home) {
                each.reached.offset = each.reached.offset.max(next_offset);
            }
            any = true;
        }
        for each in restoring.iter_mut().filter(|each| !each.batch.is_empty()) {
            self.store.restores.records.add(each.batch.len());
            each.state.apply(each.batch.drain(..), Some(each.reached));
            // The keeper writes meanwhile; this is for when it falls behind.
            if !self.store.has_room() || each.state.is_unusable() {
                each.state.flush()?;
            }
        }
        Ok(any)
    }

    fn take(
        &self,
        record: &Record,
        home: i32,
        restoring: &mut [Restoring],
    ) -> Result<(), Unreadable> {
        let bytes = record.message.key.as_deref().unwrap_or_default();
        let (partition, key) = StateKey::decode(bytes)?;
        let owner = restoring
            .iter_mut()
            .find(|each| each.partition == partition && each.home == home);
        if let Some(each) =
            owner.filter(|each| key != StateKey::DoneSet && record.offset >= each.reached.offset)
        {
            let entry = Entry::read(
                key,
                record.message.value.as_deref().unwrap_or_default(),
                &self.store.expiry,
            )?;
            each.batch.push((Key::from(bytes), entry));
            each.records += 1;
        }
        Ok(())
    }

    fn finish(&self, restoring: Restoring, began_ms: i64) -> anyhow::Result<Restored> {
        let Restoring {
            partition,
            state,
            reached,
            records,
            ..
        } = restoring;
        state.apply(
            [],
            Some(SyncPoint {
                at_ms: began_ms,
                ..reached
            }),
        );
        // A new point alone can wait for the keeper.
        if records > 0 {
            state.flush()?;
        }
        let anchor = state
            .read(&StateKey::Anchor.encode(partition))?
            .map(|bytes| Anchor::decode(&bytes))
            .transpose()?;
        state.begin_service(anchor.is_some());
        if anchor.is_some() {
            tracing::info!(pipeline = %self.pipeline.name, partition, records, "state restored");
        }
        Ok(Restored {
            partition,
            state,
            anchor,
        })
    }

    fn unreadable(&self, home: i32, offset: i64, why: &Unreadable) -> anyhow::Error {
        anyhow!(Unrecoverable(format!(
            "cannot read the record at {}/{home}/{offset}: {why}\n  help: only wasmill may write to that topic, \
             and only a version as new as the one that wrote it can read it",
            self.pipeline.state_topic()
        )))
    }
}
