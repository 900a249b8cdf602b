//! Medians and ratios, as a Markdown table.

use std::fmt;

use crate::peer::Peer;
use crate::workload::{PLAIN, Workload};

const MIB: f64 = 1024.0 * 1024.0;

#[derive(Clone, Copy, Default)]
pub struct Measurement {
    /// Records a second.
    pub rate: f64,
    /// The peer's CPU time per record.
    pub cpu_us: f64,
    pub peak_bytes: f64,
    /// The median and the 99th percentile.
    pub latency_ms: Option<[f64; 2]>,
    /// From starting the process again until it has committed more work on every partition.
    pub restart_s: Option<f64>,
    /// Whether the peer was stopped before it had finished.
    pub cut_short: bool,
}

impl Measurement {
    /// Of each figure by itself.
    pub fn median(runs: &[Self]) -> Self {
        let median = |figure: &dyn Fn(&Self) -> f64| {
            let mut figures: Vec<f64> = runs.iter().map(figure).collect();
            figures.sort_by(f64::total_cmp);
            figures[figures.len() / 2]
        };
        Self {
            rate: median(&|run| run.rate),
            cpu_us: median(&|run| run.cpu_us),
            peak_bytes: median(&|run| run.peak_bytes),
            latency_ms: runs[0]
                .latency_ms
                .map(|_| [0, 1].map(|at| median(&|run| run.latency_ms.unwrap_or_default()[at]))),
            restart_s: runs[0]
                .restart_s
                .map(|_| median(&|run| run.restart_s.unwrap_or_default())),
            cut_short: runs.iter().any(|run| run.cut_short),
        }
    }
}

impl fmt::Display for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.latency_ms {
            Some([p50, p99]) => write!(f, "p50 {p50:.1} ms, p99 {p99:.1} ms")?,
            None => write!(f, "{:.0} records/s", self.rate)?,
        }
        if let Some(restart_s) = self.restart_s {
            write!(f, ", restart in {restart_s:.1} s")?;
        }
        write!(
            f,
            " | {:.2} µs | {:.0} MiB",
            self.cpu_us,
            self.peak_bytes / MIB
        )
    }
}

pub fn print(results: &[(Workload, Vec<(Peer, Measurement)>)]) {
    println!("| workload | peer | result | CPU per record | peak memory | ratio |");
    println!("| --- | --- | --: | --: | --: | --- |");
    let plain = results
        .iter()
        .find(|(workload, _)| workload.name == PLAIN.name);
    for (workload, peers) in results {
        let bare = peers
            .iter()
            .find(|(peer, _)| *peer == Peer::Bare)
            .map(|(_, bare)| bare);
        for (peer, measured) in peers {
            let ratio = match (workload.ideal_rate(), bare.filter(|_| *peer != Peer::Bare)) {
                (Some(ideal), _) => format!("{:.1}% of ideal", 100.0 * measured.rate / ideal),
                (None, Some(bare)) => match measured.latency_ms.zip(bare.latency_ms) {
                    Some(([_, p99], [_, bare_p99])) => {
                        format!("{:.2} times the bare loop's p99", p99 / bare_p99)
                    }
                    None => format!("{:.0}% of the bare loop", 100.0 * measured.rate / bare.rate),
                },
                (None, None) if measured.restart_s.is_some() => {
                    format!("{:.1} s in all", workload.records() as f64 / measured.rate)
                }
                (None, None) => plain
                    .filter(|_| workload.name != PLAIN.name && measured.latency_ms.is_none())
                    .and_then(|(_, peers)| peers.iter().find(|(other, _)| other == peer))
                    .map(|(_, plain)| {
                        format!("{:.0}% of `plain`", 100.0 * measured.rate / plain.rate)
                    })
                    .unwrap_or_default(),
            };
            println!("| `{}` | {peer} | {measured} | {ratio} |", workload.name);
        }
    }
}
