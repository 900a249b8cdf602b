//! Reads an output as a `read_committed` client, and checks each record of it.

use std::borrow::Cow;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use wasmill::topics::kafka::{Scan, Scanned};

use crate::bench::Bench;
use crate::workload::{Handler, Workload};

#[derive(Deserialize)]
struct Handled<'a> {
    session: &'a str,
    seq: u64,
    sent: u64,
    #[serde(borrow)]
    text: Cow<'a, str>,
    length: Option<usize>,
    count: Option<u64>,
    confidence: Option<f64>,
}

pub struct Checker {
    handler: Handler,
    scan: Scan,
    partitions: usize,
    next_seq: Vec<u64>,
}

pub enum Checked {
    Record {
        partition: i32,
        offset: i64,
        session: u32,
        sent: u64,
    },
    End {
        partition: i32,
    },
}

impl Checker {
    pub fn new(bench: &Bench, workload: &Workload, topic: &str) -> Result<Self> {
        let scan = Scan::new(
            &bench.cluster.settings.fetcher("checker"),
            topic,
            bench
                .partitions(topic)
                .iter()
                .map(|partition| (*partition, 0)),
        )?;
        Ok(Self {
            handler: workload.handler,
            scan,
            partitions: bench.partitions(topic).len(),
            next_seq: vec![0; workload.sessions as usize],
        })
    }

    /// Fails on a record that is repeated, out of order, after a gap, or wrongly handled.
    pub fn next(&mut self) -> Result<Checked> {
        let (partition, record) = match self
            .scan
            .next(Duration::from_secs(30))?
            .context("the output stopped coming")?
        {
            Scanned::Record { partition, record } => (partition, record),
            Scanned::End { partition, .. } => return Ok(Checked::End { partition }),
        };
        let value = record.message.value.context("an output has no value")?;
        let Handled {
            session,
            seq,
            sent,
            text,
            length,
            count,
            confidence,
        } = serde_json::from_slice(&value)?;
        let session: u32 = session[1..].parse()?;
        let expected = &mut self.next_seq[session as usize];
        ensure!(
            seq == *expected,
            "session {session} has {seq} where {expected} belongs"
        );
        let is_handled = match self.handler {
            Handler::Plain | Handler::Http => length == Some(text.len()),
            Handler::Counter { .. } => count == Some(seq + 1),
            Handler::Nlu => confidence.is_some(),
            Handler::Nothing => length.is_none(),
        };
        ensure!(
            is_handled,
            "record {seq} of session {session} was not handled"
        );
        *expected += 1;
        Ok(Checked::Record {
            partition,
            offset: record.offset,
            session,
            sent,
        })
    }

    /// The offsets of all records, by partition.
    pub fn read_to_end(mut self) -> Result<Vec<Vec<i64>>> {
        let mut offsets = vec![Vec::new(); self.partitions];
        while !self.scan.is_finished() {
            match self.next()? {
                Checked::Record {
                    partition, offset, ..
                } => offsets[partition as usize].push(offset),
                Checked::End { partition } => self.scan.finish(partition),
            }
        }
        Ok(offsets)
    }
}
