//! Measures the time from when a record was due to be sent until a `read_committed` reader has it.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use crate::bench::Bench;
use crate::check::{Checked, Checker};
use crate::load::{self, now_us};
use crate::peer::Peer;
use crate::report::Measurement;
use crate::workload::{Offer, Workload};

/// Time for the peer to join its group.
const START_UP: Duration = Duration::from_secs(2);
/// The clients' default. With less, the load's own requests would keep the broker busy.
const LINGER_MS: u32 = 5;
/// The share of the records that only warm the peer and the broker up.
const WARM_UP: f64 = 0.4;

pub fn measure(bench: &mut Bench, workload: &Workload, peer: Peer) -> Result<Measurement> {
    let Offer::PerSecond(rate) = workload.offer else {
        bail!("{} is not paced", workload.name);
    };
    let (input, output) = (bench.new_topic("input")?, bench.new_topic("output")?);
    let mut running = peer.start(bench, workload, &input, &output)?;
    let mut checker = Checker::new(bench, workload, &output)?;
    let timed = workload
        .order()
        .into_iter()
        .filter(|session| workload.is_timed(*session))
        .count();
    let (writer, began) = (bench.writer(&input, LINGER_MS)?, Instant::now());
    let finish_sending = load::pace(
        writer,
        *workload,
        rate,
        now_us() + START_UP.as_micros() as u64,
    );

    let warm_up = (timed as f64 * WARM_UP) as usize;
    let (mut seen, mut handled, mut latencies_us, mut cpu_before) =
        (0, 0, Vec::new(), Duration::ZERO);
    while seen < timed && began.elapsed() < workload.time_limit() {
        let Checked::Record { sent, session, .. } = checker.next()? else {
            continue;
        };
        handled += 1;
        if workload.is_timed(session) {
            seen += 1;
            if seen == warm_up {
                (cpu_before, handled) = (running.cpu()?, 0);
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
        cpu_us: cpu.as_secs_f64() * 1e6 / f64::from(handled),
        peak_bytes,
        latency_ms: Some(match seen < timed {
            true => [f64::INFINITY; 2],
            false => p50_and_p99_ms(&mut latencies_us),
        }),
        ..Measurement::default()
    })
}

pub fn p50_and_p99_ms(latencies_us: &mut [u64]) -> [f64; 2] {
    latencies_us.sort_unstable();
    [50, 99].map(|percent| latencies_us[latencies_us.len() * percent / 100] as f64 / 1000.0)
}
