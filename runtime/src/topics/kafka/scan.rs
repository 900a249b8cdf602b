//! Reads partitions from given offsets, blocking the thread that made it.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::bail;
use rdkafka::ClientConfig;
use rdkafka::error::RDKafkaErrorCode;

use super::client::{Fetched, Fetcher, PartitionStream};
use crate::topics::Record;

/// Records from one partition before the next has its turn.
const TURN_RECORDS: usize = 1_024;

pub struct Scan {
    streams: Vec<(i32, PartitionStream)>,
    topic: String,
    turn: usize,
    calls: usize,
}

pub enum Scanned {
    Record {
        partition: i32,
        record: Record,
    },
    /// The partition has no more for now.
    End {
        partition: i32,
        offset: i64,
    },
}

impl Scan {
    pub fn new(
        config: &ClientConfig,
        topic: &str,
        starts: impl IntoIterator<Item = (i32, i64)>,
    ) -> anyhow::Result<Self> {
        let reader = thread::current();
        let fetcher = Fetcher::new(config, move || reader.unpark())?;
        let streams = starts
            .into_iter()
            .map(|(partition, offset)| Ok((partition, fetcher.stream(topic, partition, offset)?)));
        Ok(Self {
            streams: streams.collect::<anyhow::Result<_>>()?,
            topic: topic.into(),
            turn: 0,
            calls: 0,
        })
    }

    /// `None` if nothing came within `wait`.
    pub fn next(&mut self, wait: Duration) -> anyhow::Result<Option<Scanned>> {
        let mut deadline = None;
        self.calls += 1;
        if self.calls.is_multiple_of(TURN_RECORDS) {
            self.turn = (self.turn + 1) % self.streams.len().max(1);
        }
        loop {
            for _ in 0..self.streams.len() {
                let (partition, stream) = &mut self.streams[self.turn];
                let partition = *partition;
                match stream.fetched() {
                    Some(Fetched::Record(raw)) => {
                        let record = Record {
                            offset: raw.offset(),
                            message: raw.to_message(),
                        };
                        return Ok(Some(Scanned::Record { partition, record }));
                    }
                    Some(Fetched::End(offset)) => {
                        return Ok(Some(Scanned::End { partition, offset }));
                    }
                    Some(Fetched::Trouble(trouble))
                        if trouble.code == RDKafkaErrorCode::AutoOffsetReset =>
                    {
                        bail!(
                            "records of topic {} were deleted while they were being read",
                            self.topic
                        )
                    }
                    Some(Fetched::Trouble(trouble)) => {
                        bail!("cannot read topic {}: {trouble}", self.topic)
                    }
                    None => self.turn = (self.turn + 1) % self.streams.len(),
                }
            }
            let left = deadline
                .get_or_insert_with(|| Instant::now() + wait)
                .saturating_duration_since(Instant::now());
            if left.is_zero() {
                return Ok(None);
            }
            thread::park_timeout(left);
        }
    }

    pub fn finish(&mut self, partition: i32) {
        self.retain(|open| open != partition);
    }

    pub fn retain(&mut self, wanted: impl Fn(i32) -> bool) {
        self.streams.retain(|(partition, _)| wanted(*partition));
        self.turn %= self.streams.len().max(1);
    }

    pub fn is_finished(&self) -> bool {
        self.streams.is_empty()
    }
}
