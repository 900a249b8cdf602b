//! One partition's fetching, and a bound on what all of them hold ahead of the engine.
//!
//! librdkafka limits a fetch by its compressed size, so a stalled partition may hold hundreds of
//! times that. Such a partition discards what it has, and fetches it again when it is wanted.

use std::time::{Duration, Instant};

use rdkafka::error::RDKafkaErrorCode;
use wasmill_core::id::TopicId;

use super::client::{Fetched, PartitionStream};
use crate::limits::PREFETCH_BYTES;
use crate::throttle::Throttle;
use crate::topics::Record;

/// What librdkafka spends on each record that it holds.
const RECORD_OVERHEAD: usize = 320;
/// Keeps partitions from all fetching again at once.
const RESTART_INTERVAL: Duration = Duration::from_millis(50);

static THROTTLE: Throttle = Throttle::new();

pub struct Feed {
    stream: PartitionStream,
    pub topic_id: TopicId,
    /// The next offset to hand over.
    pub position: i64,
    /// Set when the broker has no such offset. Nothing is read until that is explained.
    pub out_of_range: bool,
    record_bytes: usize,
    /// Whether the engine has asked for records since the stream was stopped.
    wanted: bool,
    abandoned: bool,
}

impl Feed {
    pub fn new(stream: PartitionStream, topic_id: TopicId, position: i64) -> Self {
        Self {
            stream,
            topic_id,
            position,
            out_of_range: false,
            record_bytes: 0,
            wanted: false,
            abandoned: false,
        }
    }

    pub fn read(&mut self, mut take: impl FnMut(Record) -> bool) -> Option<i64> {
        self.wanted = true;
        let mut end = None;
        while self.stream.is_fetching() {
            match self.stream.fetched() {
                Some(Fetched::Record(raw)) => {
                    let record = Record {
                        offset: raw.offset(),
                        message: raw.to_message(),
                    };
                    self.position = record.offset + 1;
                    self.record_bytes =
                        self.record_bytes - self.record_bytes / 8 + record.message.size() / 8;
                    if !take(record) {
                        break;
                    }
                }
                Some(Fetched::End(offset)) => {
                    self.position = self.position.max(offset);
                    end = Some(offset);
                }
                Some(Fetched::Trouble(trouble)) => {
                    if let Some(turn) = THROTTLE.turn() {
                        tracing::warn!(skipped = turn.skipped, "kafka: {trouble}");
                    }
                    if trouble.code == RDKafkaErrorCode::AutoOffsetReset {
                        self.out_of_range = true;
                        self.stream.stop();
                    }
                }
                None => break,
            }
        }
        end
    }

    /// Ends the feed for good.
    pub fn abandon(&mut self) {
        (self.out_of_range, self.abandoned) = (false, true);
    }

    fn held_bytes(&self) -> usize {
        self.stream.queued() * (self.record_bytes + RECORD_OVERHEAD)
    }
}

#[derive(Default)]
pub struct Allowance {
    last_restart: Option<Instant>,
}

impl Allowance {
    /// Returns whether any feed still waits or holds records, so that another look will be due.
    pub fn enforce<'a>(
        &mut self,
        feeds: impl Iterator<Item = &'a mut Feed>,
    ) -> anyhow::Result<bool> {
        let (mut running, mut stopped) = (Vec::new(), Vec::new());
        for feed in feeds {
            if feed.stream.is_fetching() {
                running.push((feed.held_bytes(), feed));
            } else {
                feed.stream.stop();
                stopped
                    .extend((feed.wanted && !feed.out_of_range && !feed.abandoned).then_some(feed));
            }
        }
        let mut held: usize = running.iter().map(|(bytes, _)| bytes).sum();
        if held > PREFETCH_BYTES {
            // One feed may keep any amount, or a single huge fetch could never be read.
            running.sort_unstable_by_key(|(bytes, _)| *bytes);
            let kept = running.pop().map_or(0, |(bytes, _)| bytes);
            while let Some((bytes, feed)) = running.pop_if(|_| held - kept > PREFETCH_BYTES) {
                feed.stream.stop();
                feed.wanted = false;
                held -= bytes;
            }
        }
        if !stopped.is_empty()
            && self
                .last_restart
                .is_none_or(|at| at.elapsed() >= RESTART_INTERVAL)
        {
            let feed = stopped.swap_remove(fastrand::usize(..stopped.len()));
            feed.stream.start(feed.position)?;
            self.last_restart = Some(Instant::now());
        }
        Ok(held > 0 || !stopped.is_empty())
    }
}
