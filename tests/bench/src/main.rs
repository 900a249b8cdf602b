//! Runs workloads on wasmill and its peers, in turn, against one real cluster, and prints ratios.
//! `docs/performance.md` has the method.

mod backlog;
mod bare;
mod bench;
mod chart;
mod check;
mod commands;
mod gateway;
mod handover;
mod idle;
mod languages;
mod latency;
mod load;
mod peer;
mod report;
mod restart;
mod running;
mod service;
mod soak;
mod stage;
mod swap;
mod workload;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::{Args, Parser, Subcommand};

use crate::bench::Bench;
use crate::peer::Peer;
use crate::report::{Measurement, Outcome};
use crate::workload::{CONTESTS, Offer, STUDIES, Workload};

/// Prints a table of its own. The number multiplies the size of its job.
type Trial = fn(&mut Bench, f64) -> Result<()>;

const TRIALS: [(&str, Trial); 7] = [
    (idle::NAME, |bench, _| idle::run(bench)),
    (swap::NAME, swap::run),
    (handover::NAME, |bench, _| handover::run(bench)),
    (gateway::NAME, gateway::run),
    (commands::NAME, commands::run),
    (languages::NAME, |_, _| {
        languages::run(&std::env::current_exe()?.with_file_name("wasmill"))
    }),
    (soak::NAME, soak::run),
];

/// Benchmarks wasmill beside its peers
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
    /// Run the workloads whose names begin with one of these, in place of those that have peers
    workloads: Vec<String>,
    /// Runs of each peer, of which the median counts
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// Brokers in the cluster; three replicate every topic
    #[arg(long, default_value_t = 1)]
    brokers: usize,
    /// Use the broker that `cargo xtask kafka` runs on this port, which stays warm between runs
    #[arg(long, conflicts_with = "brokers")]
    port: Option<u16>,
    /// Multiplies the size of each job
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// Run only these peers
    #[arg(long, value_enum, value_delimiter = ',')]
    peers: Vec<Peer>,
    /// Also draw the rates, as SVG
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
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

impl Options {
    fn names(&self, name: &str) -> bool {
        self.workloads.iter().any(|start| name.starts_with(start))
    }

    fn peers_in(&self, workload: &Workload) -> impl Iterator<Item = Peer> {
        let peers = workload.peers.iter().copied();
        peers.filter(|peer| self.peers.is_empty() || self.peers.contains(peer))
    }

    fn chosen(&self) -> Result<Vec<Workload>> {
        let all = || CONTESTS.iter().chain(STUDIES);
        let names: Vec<_> = all()
            .map(|workload| workload.name)
            .chain(TRIALS.map(|(name, _)| name))
            .collect();
        if let Some(unknown) = self
            .workloads
            .iter()
            .find(|start| !names.iter().any(|name| name.starts_with(*start)))
        {
            bail!(
                "no workload begins with {unknown}; there are {}",
                names.join(", ")
            );
        }
        let chosen = match self.workloads.is_empty() {
            true => CONTESTS.to_vec(),
            false => all()
                .copied()
                .filter(|workload| self.names(workload.name))
                .collect(),
        };
        let runnable = chosen
            .iter()
            .filter(|workload| self.peers_in(workload).next().is_some());
        Ok(runnable
            .map(|workload| workload.scaled(self.scale))
            .collect())
    }
}

fn main() -> Result<()> {
    let Arguments { options, peer } = Arguments::parse();
    if let Some(PeerCommand::Bare(job)) = peer {
        return bare::run(&job);
    }
    let workloads = options.chosen()?;
    let mut built = Vec::new();
    for peer in workloads
        .iter()
        .flat_map(|workload| options.peers_in(workload))
    {
        if !built.contains(&peer) {
            peer.build()
                .with_context(|| format!("cannot build {peer}; leave it out with --peers"))?;
            built.push(peer);
        }
    }
    let intents = match &options.intents {
        Some(path) => {
            fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?
        }
        None => include_str!("../../../configs/intents.toml").into(),
    };

    let mut bench = Bench::start(options.brokers, options.port, intents)?;
    let outcomes = workloads
        .into_iter()
        .map(|workload| measure(&mut bench, workload, &options));
    let outcomes = outcomes.collect::<Result<Vec<_>>>()?;
    if !outcomes.is_empty() {
        report::print(&outcomes);
    }
    if let Some(path) = &options.chart {
        fs::write(path, chart::draw(&outcomes)?)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    let mut trials = TRIALS.iter().filter(|(name, _)| options.names(name));
    trials.try_for_each(|(_, run)| run(&mut bench, options.scale))
}

/// Peers take turns, so that a slow spell of the machine hits them alike.
fn measure(bench: &mut Bench, workload: Workload, options: &Options) -> Result<Outcome> {
    let backlog = matches!(workload.offer, Offer::Backlog)
        .then(|| load::fill(bench, &workload))
        .transpose()?;
    let mut measured: Vec<(Peer, Vec<Measurement>)> = options
        .peers_in(&workload)
        .map(|peer| (peer, Vec::new()))
        .collect();
    for run in 1..=options.runs {
        let ours = measured
            .iter()
            .filter(|(peer, _)| *peer == Peer::Wasmill)
            .flat_map(|(_, runs)| runs)
            .map(|run| run.rate)
            .fold(0.0, f64::max);
        for (peer, earlier) in &mut measured {
            // Such a peer is too far behind for another run to matter.
            if *peer != Peer::Wasmill
                && earlier
                    .iter()
                    .any(|run| run.cut_short && run.rate < ours / 3.0)
            {
                continue;
            }
            let measurement = match &backlog {
                Some(input) => backlog::measure(bench, &workload, *peer, input),
                None if workload.offer == Offer::BacklogAndRestart => {
                    restart::measure(bench, &workload, *peer)
                }
                None => latency::measure(bench, &workload, *peer),
            };
            let measurement =
                measurement.with_context(|| format!("{} on {peer}", workload.name))?;
            eprintln!("{} on {peer}, run {run}: {measurement}", workload.name);
            earlier.push(measurement);
        }
    }
    backlog.map_or(Ok(()), |input| bench.delete_topic(&input))?;
    let peers = measured
        .into_iter()
        .map(|(peer, runs)| (peer, Measurement::median(&runs)));
    Ok(Outcome {
        workload,
        peers: peers.collect(),
    })
}
