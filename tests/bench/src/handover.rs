//! How long records wait while partitions with state move between two processes.

use std::thread;

use anyhow::{Result, anyhow};

use crate::bench::Bench;
use crate::check::{Checked, Checker};
use crate::load::{self, SECOND_US, now_us, sleep_until};
use crate::peer::Peer;
use crate::workload::{STATEFUL, Workload};

pub const NAME: &str = "handover";

const RATE: u64 = 2_000;
/// Each with the second at which it happens.
const EVENTS: [(&str, u64); 4] = [
    ("a second process joins", 8),
    ("it gets SIGTERM", 14),
    ("it joins again", 20),
    ("it gets `kill -9`", 26),
];
const SECONDS: u64 = 50;

pub fn run(bench: &mut Bench) -> Result<()> {
    let (input, output) = (bench.new_topic("input")?, bench.new_topic("output")?);
    let workload = Workload {
        records_per_session: SECONDS * RATE / STATEFUL.sessions,
        ..STATEFUL
    };
    let start = || Peer::Wasmill.start(bench, &workload, &input, &output);
    let (mut first, start_us) = (start()?, now_us());
    let finish_sending = load::pace(bench.writer(&input, 1)?, workload, RATE, start_us);
    let times_us = EVENTS.map(|(_, second)| start_us + second * SECOND_US);

    let longest_us = thread::scope(|scope| {
        let reader = scope.spawn(|| {
            longest_waits(
                Checker::new(bench, &workload, &output)?,
                workload.records(),
                times_us,
            )
        });
        sleep_until(times_us[0]);
        let mut second = start()?;
        sleep_until(times_us[1]);
        second.stop()?;
        sleep_until(times_us[2]);
        second.start_again()?;
        sleep_until(times_us[3]);
        second.kill()?;
        reader.join().map_err(|_| anyhow!("the reader panicked"))?
    })?;
    finish_sending()?;
    first.stop()?;
    bench.delete_topic(&input)?;
    bench.delete_output(&output)?;

    println!("\n| `{NAME}` at {RATE} records/s | longest wait of a record |\n| --- | --: |");
    for ((event, _), wait_us) in EVENTS.iter().zip(longest_us) {
        println!("| {event} | {:.2} s |", wait_us as f64 / 1e6);
    }
    Ok(())
}

/// A record counts for the last event before it was read.
fn longest_waits(mut checker: Checker, mut records: u64, times_us: [u64; 4]) -> Result<[u64; 4]> {
    let mut longest_us = [0; 4];
    while records > 0 {
        if let Checked::Record { sent, .. } = checker.next()? {
            records -= 1;
            let now = now_us();
            if let Some(event) = times_us.iter().rposition(|at| *at <= now) {
                longest_us[event] = longest_us[event].max(now.saturating_sub(sent));
            }
        }
    }
    Ok(longest_us)
}
