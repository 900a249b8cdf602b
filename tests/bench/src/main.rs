//! Runs workloads on wasmill and its peers, in turn, against one real cluster, and prints ratios.
//! `docs/performance.md` has the method.

mod backlog;
mod bare;
mod bench;
mod check;
mod gateway;
mod handover;
mod languages;
mod latency;
mod load;
mod peer;
mod report;
mod restart;
mod service;
mod soak;
mod stage;
mod swap;
mod workload;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, Parser, Subcommand};

use crate::bench::Bench;
use crate::peer::Peer;
use crate::report::Measurement;
use crate::workload::{Offer, WORKLOADS, Workload};

/// Benchmarks wasmill beside a bare rdkafka loop
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench", args_conflicts_with_subcommands = true)]
struct Arguments {
    #[command(flatten)]
    options: Options,
    #[command(subcommand)]
    peer: Option<PeerCommand>,
}

#[derive(Args)]
struct Options {
    /// Run only the workloads whose names begin with one of these
    workloads: Vec<String>,
    /// Runs of each peer, of which the median counts
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// Brokers in the cluster; three replicate every topic
    #[arg(long, default_value_t = 1)]
    brokers: usize,
    /// Multiplies the size of each job
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// Run only this peer
    #[arg(long, value_enum)]
    peer: Option<Peer>,
    /// The intents file that `nlu` learns from, in place of the chat sample's
    #[arg(long)]
    intents: Option<PathBuf>,
}

#[derive(Subcommand)]
enum PeerCommand {
    /// Be the bare loop, in a process of its own
    #[command(hide = true)]
    Bare(bare::Job),
}

fn main() -> Result<()> {
    let Arguments { options, peer } = Arguments::parse();
    if let Some(PeerCommand::Bare(job)) = peer {
        return bare::run(&job);
    }
    let wanted = |name: &str| {
        options.workloads.is_empty()
            || options
                .workloads
                .iter()
                .any(|start| name.starts_with(start))
    };
    let workloads: Vec<_> = WORKLOADS
        .iter()
        .filter(|workload| wanted(workload.name))
        .map(|workload| workload.scaled(options.scale))
        .collect();
    let names: Vec<_> = WORKLOADS
        .iter()
        .map(|workload| workload.name)
        .chain([
            swap::NAME,
            handover::NAME,
            gateway::NAME,
            soak::NAME,
            languages::NAME,
        ])
        .collect();
    ensure!(
        names.iter().any(|name| wanted(name)),
        "no such workload; there are {}",
        names.join(", ")
    );

    let peers: Vec<Peer> = Peer::ALL
        .into_iter()
        .filter(|peer| options.peer.is_none_or(|only| only == *peer))
        .collect();
    let intents = match &options.intents {
        Some(path) => {
            fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?
        }
        None => include_str!("../../../configs/intents.toml").into(),
    };
    let mut bench = Bench::start(options.brokers, intents)?;
    let mut results = Vec::new();
    for workload in workloads {
        let measured = measure(&mut bench, &workload, &peers, options.runs)?;
        results.push((workload, measured));
    }
    if !results.is_empty() {
        report::print(&results);
    }
    if wanted(swap::NAME) && peers.contains(&Peer::Wasmill) {
        swap::run(&mut bench, options.scale)?;
    }
    if wanted(handover::NAME) && peers.contains(&Peer::Wasmill) {
        handover::run(&mut bench)?;
    }
    if wanted(gateway::NAME) {
        gateway::run(&mut bench, options.scale)?;
    }
    // It takes so long that it must be asked for.
    if options.workloads.iter().any(|name| name == soak::NAME) {
        soak::run(&mut bench, options.scale)?;
    }
    drop(bench);
    if wanted(languages::NAME) && peers.contains(&Peer::Wasmill) {
        languages::run(&std::env::current_exe()?.with_file_name("wasmill"))?;
    }
    Ok(())
}

/// Peers take turns, so that a slow spell of the machine hits them alike.
fn measure(
    bench: &mut Bench,
    workload: &Workload,
    peers: &[Peer],
    runs: u8,
) -> Result<Vec<(Peer, Measurement)>> {
    let backlog = matches!(workload.offer, Offer::Backlog)
        .then(|| load::fill(bench, workload))
        .transpose()?;
    let mut measured: Vec<(Peer, Vec<Measurement>)> = peers
        .iter()
        .filter(|peer| peer.can_run(workload))
        .map(|peer| (*peer, Vec::new()))
        .collect();
    for run in 1..=runs {
        // A peer that had to be stopped is too far behind for another run to matter.
        for (peer, earlier) in measured
            .iter_mut()
            .filter(|(_, earlier)| !earlier.iter().any(|run| run.cut_short))
        {
            let measurement = match &backlog {
                Some(input) => backlog::measure(bench, workload, *peer, input)?,
                None if workload.offer == Offer::BacklogAndRestart => {
                    restart::measure(bench, workload, *peer)?
                }
                None => latency::measure(bench, workload, *peer)?,
            };
            eprintln!("{} on {peer}, run {run}: {measurement}", workload.name);
            earlier.push(measurement);
        }
    }
    backlog.map_or(Ok(()), |input| bench.delete_topic(&input))?;
    Ok(measured
        .into_iter()
        .map(|(peer, runs)| (peer, Measurement::median(&runs)))
        .collect())
}
