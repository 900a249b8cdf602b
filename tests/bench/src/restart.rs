//! Times a job that builds up much state, then a restart with that state cached, and one without.

use std::fs;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::bench::Bench;
use crate::check::Checker;
use crate::load;
use crate::peer::Peer;
use crate::report::Measurement;
use crate::running::Running;
use crate::workload::Workload;

/// Sessions that get one more record for the restart: enough to reach every partition.
const RETURNING_SESSIONS: u64 = 200;

pub fn measure(bench: &mut Bench, workload: &Workload, peer: Peer) -> Result<Measurement> {
    let (input, output) = (load::fill(bench, workload)?, bench.new_topic("output")?);
    let mut running = peer.start(bench, workload, &input, &output)?;
    let catch_up = |running: &mut Running| {
        let (started, is_done) = (Instant::now(), bench.watch(&output, &input)?);
        while !is_done()? {
            running.ensure_alive()?;
            ensure!(
                started.elapsed() < workload.time_limit(),
                "the job has not ended"
            );
            thread::sleep(Duration::from_millis(20));
        }
        Ok(started.elapsed())
    };
    let job = catch_up(&mut running)?;
    let (cpu, peak_bytes) = (running.cpu()?, running.peak_bytes()?);
    running.stop()?;

    let more = Workload {
        sessions: RETURNING_SESSIONS,
        records_per_session: 1,
        ..*workload
    };
    let mut restart_s = [0.0; 2];
    for (seconds, seq) in restart_s.iter_mut().zip(workload.records_per_session..) {
        load::send(&bench.writer(&input, 1)?, &more, seq, |_| load::now_us())?;
        running.start_again()?;
        *seconds = catch_up(&mut running)?.as_secs_f64();
        running.stop()?;
        fs::remove_dir_all(running.folder().join("cache"))?;
    }

    let offsets = Checker::new(bench, workload, &output)?.read_to_end()?;
    let (written, sent) = (
        offsets.iter().map(Vec::len).sum::<usize>() as u64,
        workload.records() + 2 * more.records(),
    );
    ensure!(written == sent, "{peer} wrote {written} of {sent} records");
    bench.delete_topic(&input)?;
    bench.delete_output(&output)?;
    let records = workload.records() as f64;
    Ok(Measurement {
        rate: records / job.as_secs_f64(),
        cpu_us: cpu.as_secs_f64() * 1e6 / records,
        peak_bytes,
        restart_s: Some(restart_s),
        ..Measurement::default()
    })
}
