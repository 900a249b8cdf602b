//! Resident memory through twenty minutes of steady load, with state and a timer for each session.

use anyhow::Result;

use crate::bench::Bench;
use crate::check::{Checked, Checker};
use crate::load::{self, now_us};
use crate::peer::Peer;
use crate::workload::{Handler, PLAIN, Workload};

pub const NAME: &str = "soak";

const RATE: u64 = 2_000;
const SECONDS: u64 = 20 * 60;
const SAMPLES: u64 = 10;

pub fn run(bench: &mut Bench, scale: f64) -> Result<()> {
    let (input, output) = (bench.new_topic("input")?, bench.new_topic("output")?);
    let workload = Workload {
        records_per_session: SECONDS * RATE / PLAIN.sessions,
        handler: Handler::Counter {
            state_bytes: 200,
            timer: true,
        },
        ..PLAIN
    }
    .scaled(scale);
    let mut running = Peer::Wasmill.start(bench, &workload, &input, &output)?;
    let mut checker = Checker::new(bench, &workload, &output)?;
    let finish_sending = load::pace(bench.writer(&input, 1)?, workload, RATE, now_us());

    println!("\n| `{NAME}` at {RATE} records/s, after | resident memory |\n| --: | --: |");
    for seen in 1..=workload.records() {
        while !matches!(checker.next()?, Checked::Record { .. }) {}
        if seen.is_multiple_of(workload.records() / SAMPLES) {
            println!(
                "| {} s | {:.0} MiB |",
                seen / RATE,
                running.resident_bytes()? / f64::from(1 << 20)
            );
        }
    }
    finish_sending()?;
    running.stop()
}
