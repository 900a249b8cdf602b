//! Measures the time from when a record was due to be sent until a `read_committed` reader has it.

use std::time::Duration;

use anyhow::{Result, bail};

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
    let finish_sending = load::pace(writer, *workload, rate, start);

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
    finish_sending()?;
    running.stop()?;
    drop(checker);
    bench.delete_topic(&input)?;
    bench.delete_output(&output)?;

    Ok(Measurement {
        rate: rate as f64,
        cpu_us: cpu.as_secs_f64() * 1e6 / latencies_us.len() as f64,
        peak_bytes,
        latency_ms: Some(p50_and_p99_ms(&mut latencies_us)),
        ..Measurement::default()
    })
}

pub fn p50_and_p99_ms(latencies_us: &mut [u64]) -> [f64; 2] {
    latencies_us.sort_unstable();
    [50, 99].map(|percent| latencies_us[latencies_us.len() * percent / 100] as f64 / 1000.0)
}
