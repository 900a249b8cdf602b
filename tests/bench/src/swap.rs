//! Measures hot loading as a `read_committed` reader sees it: how soon a new plugin's first output
//! comes, and how long outputs stop around that.

use std::fs;

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};

use wasmill::topics::kafka::{Scan, Scanned};

use crate::bench::Bench;
use crate::load::{self, Chat, SECOND_US, now_us, sleep_until};
use crate::peer;
use crate::workload::{PLAIN, Workload};

pub const NAME: &str = "swap";

/// A small Rust plugin that adds one field, whose name is [`FIELD`].
const PLUGIN: &[u8] = include_bytes!("../../guests/built/module-wasip1.wasm");
const FIELD: &[u8] = b"stamped";
const SWAPS: f64 = 20.0;
const RATE: u64 = 10_000;
/// Time to join the group and warm the broker up.
const WARM_UP_US: u64 = 5 * SECOND_US;
/// From one write to the next. The first half is the swap's, and the second is quiet.
const PERIOD_US: u64 = 3 * SECOND_US;

struct Arrival {
    at_us: u64,
    version: u64,
}

/// Prints a table of its own, since no peer has anything to compare.
pub fn run(bench: &mut Bench, scale: f64) -> Result<()> {
    let swaps = ((SWAPS * scale) as u64).max(1);
    let (input, output) = (bench.new_topic("input")?, bench.new_topic("output")?);
    let config = format!(
        "[[pipeline]]\nname = {output:?}\ninput = {input:?}\noutput = {output:?}\n\
         [[pipeline.stage]]\nname = \"stamp\"\nplugin = \"stage.wasm\"\n"
    );
    let mut wasmill = peer::run_config(bench, &config, &plugin(0)?)?;

    let start_us = now_us();
    let records = (WARM_UP_US + swaps * PERIOD_US) * RATE / SECOND_US;
    let workload = Workload {
        records_per_session: records / PLAIN.sessions,
        ..PLAIN
    };
    let writer = bench.writer(&input, 1)?;
    let (arrivals, writes_us) = thread::scope(|scope| {
        let finish_sending = load::pace(writer, workload, RATE, start_us);
        let swapper = scope.spawn(|| {
            let write = |version| {
                let plugin = plugin(version)?;
                sleep_until(start_us + WARM_UP_US + (version - 1) * PERIOD_US);
                let at_us = now_us();
                fs::write(wasmill.folder().join("stage.wasm"), plugin)?;
                Ok(at_us)
            };
            (1..=swaps).map(write).collect::<Result<Vec<_>>>()
        });
        let arrivals = read(bench, &workload, &output);
        finish_sending()?;
        let writes_us = swapper
            .join()
            .map_err(|_| anyhow!("the swapper panicked"))??;

        anyhow::Ok((arrivals.with_context(|| wasmill.log())?, writes_us))
    })?;
    wasmill.stop()?;
    [input, output]
        .iter()
        .try_for_each(|topic| bench.delete_topic(topic))?;
    report(&arrivals, &writes_us)
}

/// Its field is named `v` and six digits.
fn plugin(version: u64) -> Result<Vec<u8>> {
    let at = PLUGIN.windows(FIELD.len()).position(|bytes| bytes == FIELD);
    let (before, rest) = PLUGIN.split_at(at.context("the plugin lacks its field's name")?);
    Ok([
        before,
        format!("v{version:06}").as_bytes(),
        &rest[FIELD.len()..],
    ]
    .concat())
}

/// Fails on a record that is repeated, out of order, after a gap, or from an older version.
fn read(bench: &Bench, workload: &Workload, topic: &str) -> Result<Vec<Arrival>> {
    let starts = (0..PLAIN.partitions).map(|partition| (partition, 0));
    let mut scan = Scan::new(&bench.cluster.settings.fetcher("checker"), topic, starts)?;
    let (mut sessions, mut arrivals) = (vec![(0, 0); workload.sessions as usize], Vec::new());
    while (arrivals.len() as u64) < workload.records() {
        let scanned = scan.next(Duration::from_secs(30))?;
        let Scanned::Record { record, .. } = scanned.context("the output stopped coming")? else {
            continue;
        };
        let value = String::from_utf8(record.message.value.unwrap_or_default())?;
        let Chat { session, seq, .. } = serde_json::from_str(&value)?;
        let version = value
            .rsplit_once(",\"v")
            .and_then(|(_, rest)| rest.get(..6)?.parse().ok());
        let version = version.with_context(|| format!("an output has no version: {value}"))?;
        let (next_seq, last_version) = &mut sessions[session[1..].parse::<usize>()?];
        ensure!(
            seq == *next_seq,
            "session {session} has {seq} where {next_seq} belongs"
        );
        ensure!(
            version >= *last_version,
            "session {session} went back to version {version}"
        );
        (*next_seq, *last_version) = (seq + 1, version);
        arrivals.push(Arrival {
            at_us: now_us(),
            version,
        });
    }
    Ok(arrivals)
}

fn report(arrivals: &[Arrival], writes_us: &[u64]) -> Result<()> {
    let longest_gap = |from_us, to_us| {
        let pairs = arrivals
            .windows(2)
            .filter(|pair| pair[1].at_us > from_us && pair[0].at_us < to_us);
        pairs
            .map(|pair| pair[1].at_us.saturating_sub(pair[0].at_us))
            .max()
            .unwrap_or(0)
    };
    let (mut live, mut swapping, mut quiet) = (Vec::new(), Vec::new(), Vec::new());
    for (version, &written) in (1..).zip(writes_us) {
        let first = arrivals.iter().find(|arrival| arrival.version == version);
        let live_us = first
            .with_context(|| format!("version {version} never went live"))?
            .at_us;
        let settled_us = (written + PERIOD_US / 2).max(live_us + SECOND_US / 4);
        live.push(live_us.saturating_sub(written));
        swapping.push(longest_gap(written, settled_us));
        quiet.push(longest_gap(settled_us, written + PERIOD_US));
    }
    println!(
        "\n| `{NAME}`: {} swaps at {RATE} records/s | median | worst |",
        writes_us.len()
    );
    println!("| --- | --: | --: |");
    for (figure, mut times_us) in [
        ("from writing a plugin to reading its first output", live),
        ("longest gap between outputs, around a swap", swapping),
        ("longest gap between outputs, between swaps", quiet),
    ] {
        times_us.sort_unstable();
        let [median, worst] =
            [times_us.len() / 2, times_us.len() - 1].map(|at| times_us[at] as f64 / 1000.0);
        println!("| {figure} | {median:.1} ms | {worst:.1} ms |");
    }
    Ok(())
}
