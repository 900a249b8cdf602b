//! Times a job that builds up much state, and then a clean restart with that state cached.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::bench::Bench;
use crate::check::Checker;
use crate::load;
use crate::peer::{Peer, Running};
use crate::report::Measurement;
use crate::workload::Workload;

/// Sessions that get one more record for the restart: enough to reach every partition.
const RETURNING_SESSIONS: u64 = 200;

pub fn measure(bench: &mut Bench, workload: &Workload, peer: Peer) -> Result<Measurement> {
    let (input, output) = (load::fill(bench, workload)?, bench.new_topic("output")?);
    let mut running = peer.start(bench, workload, &input, &output)?;
    let job = catch_up(bench, workload, &mut running, &input)?;
    let (cpu, peak_bytes) = (running.cpu()?, running.peak_bytes()?);
    running.stop()?;

    let more = Workload {
        sessions: RETURNING_SESSIONS,
        records_per_session: 1,
        ..*workload
    };
    let now = load::now_us();
    load::send(
        &bench.writer(&input, 1)?,
        &more,
        workload.records_per_session,
        |_| now,
    )?;
    running.start_again()?;
    let restart = catch_up(bench, workload, &mut running, &input)?;
    running.stop()?;

    let offsets = Checker::new(bench, workload, &output)?.read_to_end()?;
    let (written, sent) = (
        offsets.iter().map(Vec::len).sum::<usize>() as u64,
        workload.records() + more.records(),
    );
    ensure!(written == sent, "{peer} wrote {written} of {sent} records");
    bench.delete_topic(&input)?;
    bench.delete_output(&output)?;
    let records = workload.records() as f64;
    Ok(Measurement {
        rate: records / job.as_secs_f64(),
        cpu_us: cpu.as_secs_f64() * 1e6 / records,
        peak_bytes,
        restart_s: Some(restart.as_secs_f64()),
        ..Measurement::default()
    })
}

/// The time until all input is committed.
fn catch_up(
    bench: &Bench,
    workload: &Workload,
    running: &mut Running,
    input: &str,
) -> Result<Duration> {
    let (started, ends) = (Instant::now(), bench.ends(input)?);
    while running.committed()? != ends {
        running.ensure_alive()?;
        ensure!(
            started.elapsed() < workload.time_limit(),
            "the job has not ended"
        );
        thread::sleep(Duration::from_millis(20));
    }
    Ok(started.elapsed())
}
