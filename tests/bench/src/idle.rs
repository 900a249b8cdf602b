//! What a process costs while no record comes.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use wasmill_chaos::wait_until;

use crate::bench::Bench;
use crate::load;
use crate::peer::Peer;
use crate::workload::{STATEFUL, Workload};

pub const NAME: &str = "idle";

const SETTLING: Duration = Duration::from_secs(8);
const WATCHED: Duration = Duration::from_secs(20);
/// Each step of a transaction adds a record to it.
const TRANSACTION_LOG: &str = "__transaction_state";

pub fn run(bench: &mut Bench) -> Result<()> {
    let workload = Workload {
        records_per_session: 1,
        ..STATEFUL
    };
    let (input, output) = (load::fill(bench, &workload)?, bench.new_topic("output")?);
    let mut running = Peer::Wasmill.start(bench, &workload, &input, &output)?;
    wait_until("the first records", bench.watch(&output, &input)?)?;
    thread::sleep(SETTLING);

    let partitions: Vec<_> = (0..bench.cluster.describe(TRANSACTION_LOG)?.partitions).collect();
    let steps = || {
        anyhow::Ok(
            bench
                .cluster
                .log_ends(TRANSACTION_LOG, &partitions)?
                .iter()
                .sum::<i64>(),
        )
    };
    let (cpu_before, steps_before) = (running.cpu()?, steps()?);
    thread::sleep(WATCHED);
    let share = (running.cpu()? - cpu_before).div_duration_f64(WATCHED);
    println!("\n| `{NAME}` for {WATCHED:?} | result |\n| --- | --: |");
    println!("| CPU | {:.2}% of a core |", 100.0 * share);
    println!("| steps of transactions | {} |", steps()? - steps_before);
    println!(
        "| resident memory | {:.0} MiB |",
        running.resident_bytes()? / f64::from(1 << 20)
    );
    running.stop()
}
