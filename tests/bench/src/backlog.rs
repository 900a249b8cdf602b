//! Measures how fast a peer works off a full topic, from the growth of its output.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::bench::Bench;
use crate::check::Checker;
use crate::peer::Peer;
use crate::report::Measurement;
use crate::running::Running;
use crate::workload::Workload;

/// Prime, so that it does not beat with a handler's wait.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(47);

struct Sample {
    at: Instant,
    /// Where the output's partitions ended. Transaction markers take offsets too.
    ends: Vec<i64>,
    cpu: Duration,
}

pub fn measure(
    bench: &mut Bench,
    workload: &Workload,
    peer: Peer,
    input: &str,
) -> Result<Measurement> {
    let output = bench.new_topic_for(workload, "output")?;
    let is_done = bench.watch(&output, input)?;
    let processes = (0..workload.processes).map(|_| peer.start(bench, workload, input, &output));
    let mut processes = processes.collect::<Result<Vec<_>>>()?;
    let started = Instant::now();
    let mut samples: Vec<Sample> = Vec::new();
    let cut_short = loop {
        thread::sleep(SAMPLE_INTERVAL);
        let ends = bench.ends(&output)?;
        // Asking waits for a moment between transactions, so it is left until the output rests.
        let might_be_done = ends.iter().sum::<i64>() as u64 >= workload.records()
            && samples
                .iter()
                .rev()
                .nth(2)
                .is_some_and(|earlier| earlier.ends == ends);
        samples.push(Sample {
            at: Instant::now(),
            ends,
            cpu: processes.iter_mut().map(Running::cpu).sum::<Result<_>>()?,
        });
        if might_be_done && is_done()? {
            break false;
        }
        if started.elapsed() > workload.time_limit() {
            break true;
        }
    };
    let peak_bytes = processes
        .iter_mut()
        .map(Running::peak_bytes)
        .sum::<Result<_>>()?;
    processes.iter_mut().try_for_each(Running::stop)?;

    let offsets = Checker::new(bench, workload, &output)?.read_to_end()?;
    bench.delete_output(&output)?;
    let written: usize = offsets.iter().map(Vec::len).sum();
    ensure!(
        cut_short || written as u64 == workload.records(),
        "{peer} wrote {written} of {} records",
        workload.records()
    );

    // Start-up and the last stragglers do not count.
    let first_past = |share: f64| {
        let records = |sample: &Sample| -> usize {
            offsets
                .iter()
                .zip(&sample.ends)
                .map(|(offsets, end)| offsets.partition_point(|offset| offset < end))
                .sum()
        };
        let mut counted = samples
            .iter()
            .map(|sample| (records(sample) as f64, sample));
        counted
            .find(|(records, _)| *records >= share * written as f64)
            .context("the job was too short to measure")
    };
    let ((from_records, from), (to_records, to)) = (first_past(0.3)?, first_past(0.9)?);
    let records = to_records - from_records;
    ensure!(records > 0.0, "the job was too short to measure");
    Ok(Measurement {
        rate: records / (to.at - from.at).as_secs_f64(),
        cpu_us: (to.cpu - from.cpu).as_secs_f64() * 1e6 / records,
        peak_bytes,
        cut_short,
        ..Measurement::default()
    })
}
