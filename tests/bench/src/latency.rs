//! Measures the time from when a record was due to be sent until a `read_committed` reader has it.

use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};

use crate::bench::Bench;
use crate::check::{Checked, Checker};
use crate::load::{self, now_us};
use crate::peer::Peer;
use crate::report::Measurement;
use crate::workload::{Offer, Workload};

/// Time for the peer to join its group.
const START_UP: Duration = Duration::from_secs(2);

pub fn measure(bench: &mut Bench, workload: &Workload, peer: Peer) -> Result<Measurement> {
    let Offer::PerSecond(rate) = workload.offer else {
        bail!("{} is not paced", workload.name);
    };
    let (input, output) = (bench.new_topic("input")?, bench.new_topic("output")?);
    let mut running = peer.start(bench, workload, &input, &output)?;
    let mut checker = Checker::new(bench, workload, &output)?;
    let writer = bench.writer(&input, 1)?;
    let start = now_us() + START_UP.as_micros() as u64;
    let workload = *workload;
    let producer = thread::spawn(move || {
        load::send(&writer, &workload, 0, |number| {
            let due = start + number * 1_000_000 / rate;
            if let Some(early) = due.checked_sub(now_us()) {
                // Sleeping for each record would cost more CPU than sending it.
                thread::sleep(Duration::from_micros(early.max(500)));
            }
            due
        })
    });

    // The first quarter warms the broker up.
    let warm_up = workload.records() / 4;
    let (mut seen, mut latencies_us, mut cpu_before) = (0, Vec::new(), Duration::ZERO);
    while seen < workload.records() {
        if let Checked::Record { sent, .. } = checker.next()? {
            seen += 1;
            if seen == warm_up {
                cpu_before = running.cpu()?;
            } else if seen > warm_up {
                latencies_us.push(now_us().saturating_sub(sent));
            }
        }
    }
    let (cpu, peak_bytes) = (running.cpu()? - cpu_before, running.peak_bytes()?);
    producer
        .join()
        .map_err(|_| anyhow!("the producer panicked"))??;
    running.stop()?;
    drop(checker);
    bench.delete_topic(&input)?;
    bench.delete_output(&output)?;

    latencies_us.sort_unstable();
    let percentile =
        |percent: usize| latencies_us[latencies_us.len() * percent / 100] as f64 / 1000.0;
    Ok(Measurement {
        rate: rate as f64,
        cpu_us: cpu.as_secs_f64() * 1e6 / latencies_us.len() as f64,
        peak_bytes,
        latency_ms: Some([percentile(50), percentile(99)]),
        ..Measurement::default()
    })
}
