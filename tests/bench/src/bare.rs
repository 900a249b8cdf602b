//! The bare loop: wasmill's own Kafka client and settings, a native handler, and nothing else.
//!
//! One thread fetches and handles; another commits transactions. It has no sessions, no retries
//! and no sandbox, so it shows the limit for anything built on this client.

use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::Args;
use rdkafka::consumer::Consumer as _;
use rdkafka::{Offset, TopicPartitionList};
use wasmill::topics::kafka::client::{Consumer, Fetched, Fetcher, Outgoing, Writer};

use crate::bench::connect;
use crate::load::Chat;
use crate::workload::PLAIN;

const WAIT: Duration = Duration::from_secs(30);
const BATCH_RECORDS: usize = 512;
const PENDING_BATCHES: usize = 128;

#[derive(Args)]
pub struct Job {
    brokers: String,
    input: String,
    output: String,
}

/// Outputs from one partition, their keys and values end to end.
#[derive(Default)]
struct Batch {
    partition: i32,
    next_offset: i64,
    bytes: Vec<u8>,
    /// Where each key and each value ends.
    ends: Vec<[usize; 2]>,
}

#[derive(Default)]
struct Pending {
    batches: Mutex<Vec<Batch>>,
    changed: Condvar,
}

pub fn run(job: &Job) -> Result<()> {
    let settings = &connect(&job.brokers)?.settings;
    let member = Consumer::new(&settings.member(&job.output))?;
    member.subscribe(&[&job.input])?;
    let mut writer = Writer::new(
        &settings.transactional_writer(&[], &job.output),
        [job.output.as_str()],
    )?;
    writer.init_transactions(WAIT)?;
    let joining = Instant::now();
    while member.membership().is_none() && joining.elapsed() < WAIT {
        thread::sleep(Duration::from_millis(10));
    }

    let pending = Arc::new(Pending::default());
    let (input, to_commit) = (job.input.clone(), pending.clone());
    thread::spawn(move || {
        let Err(error) = commit(&mut writer, &member, &input, &to_commit);
        eprintln!("{error:#}");
        std::process::exit(1)
    });

    let this = thread::current();
    let fetcher = Fetcher::new(&settings.fetcher(&job.output), move || this.unpark())?;
    let mut streams = (0..PLAIN.partitions)
        .map(|partition| fetcher.stream(&job.input, partition, 0))
        .collect::<Result<Vec<_>>>()?;

    loop {
        let mut idle = true;
        for (partition, stream) in (0..).zip(&mut streams) {
            let mut batch = Batch {
                partition,
                ..Batch::default()
            };
            while let Some(fetched) = (batch.ends.len() < BATCH_RECORDS)
                .then(|| stream.fetched())
                .flatten()
            {
                if let Fetched::Record(record) = fetched {
                    batch
                        .bytes
                        .extend_from_slice(record.key().unwrap_or_default());
                    let key_end = batch.bytes.len();
                    handle(record.value().unwrap_or_default(), &mut batch.bytes)?;
                    batch.ends.push([key_end, batch.bytes.len()]);
                    batch.next_offset = record.offset() + 1;
                }
            }
            if !batch.ends.is_empty() {
                idle = false;
                pending.when(
                    |batches| batches.len() < PENDING_BATCHES,
                    |batches| batches.push(batch),
                );
            }
        }
        if idle {
            thread::park();
        }
    }
}

fn handle(value: &[u8], output: &mut Vec<u8>) -> Result<()> {
    let mut chat: Chat = serde_json::from_str(str::from_utf8(value)?)?;

    chat.length = Some(chat.text.len());
    Ok(serde_json::to_writer(output, &chat)?)
}

fn commit(
    writer: &mut Writer,
    member: &Consumer,
    input: &str,
    pending: &Pending,
) -> Result<std::convert::Infallible> {
    loop {
        let batches = pending.when(|batches| !batches.is_empty(), std::mem::take);
        let mut offsets = TopicPartitionList::new();
        for partition in 0..PLAIN.partitions {
            if let Some(last) = batches.iter().rfind(|batch| batch.partition == partition) {
                offsets.add_partition_offset(input, partition, Offset::Offset(last.next_offset))?;
            }
        }
        writer.begin(
            offsets,
            member.membership().context("not in the group")?,
            WAIT,
        )?;
        for Batch { bytes, ends, .. } in &batches {
            let mut start = 0;
            for &[key_end, end] in ends {
                writer.send(
                    0,
                    Outgoing {
                        key: Some(&bytes[start..key_end]),
                        value: Some(&bytes[key_end..end]),
                        ..Outgoing::default()
                    },
                )?;
                start = end;
            }
        }
        writer.commit(WAIT)?;
    }
}

impl Pending {
    fn when<T>(
        &self,
        ready: impl Fn(&[Batch]) -> bool,
        change: impl FnOnce(&mut Vec<Batch>) -> T,
    ) -> T {
        let batches = self
            .batches
            .lock()
            .and_then(|batches| self.changed.wait_while(batches, |batches| !ready(batches)));
        let result = change(&mut batches.expect("the other thread does not panic"));
        self.changed.notify_one();
        result
    }
}
