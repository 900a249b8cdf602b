//! Medians and ratios, as a Markdown table.

use std::fmt;

use crate::peer::Peer;
use crate::workload::Workload;

const MIB: f64 = 1024.0 * 1024.0;

#[derive(Clone, Copy, Default)]
pub struct Measurement {
    /// Records a second.
    pub rate: f64,
    /// The peer's CPU time per record.
    pub cpu_us: f64,
    pub peak_bytes: f64,
    /// The median and the 99th percentile. Both are infinite if the peer fell behind.
    pub latency_ms: Option<[f64; 2]>,
    /// From starting the process again until it has committed more work on every partition: with
    /// its cache, and without.
    pub restart_s: Option<[f64; 2]>,
    /// Whether the peer was stopped before it had finished.
    pub cut_short: bool,
}

/// One workload's medians.
pub struct Outcome {
    pub workload: Workload,
    pub peers: Vec<(Peer, Measurement)>,
}

impl Measurement {
    /// Of each figure by itself.
    pub fn median(runs: &[Self]) -> Self {
        let median = |figure: &dyn Fn(&Self) -> f64| {
            let mut figures: Vec<f64> = runs.iter().map(figure).collect();
            figures.sort_by(f64::total_cmp);
            figures[figures.len() / 2]
        };
        let medians = |pair: fn(&Self) -> Option<[f64; 2]>| {
            pair(&runs[0])
                .map(|_| [0, 1].map(|at| median(&|run| pair(run).unwrap_or_default()[at])))
        };
        Self {
            rate: median(&|run| run.rate),
            cpu_us: median(&|run| run.cpu_us),
            peak_bytes: median(&|run| run.peak_bytes),
            latency_ms: medians(|run| run.latency_ms),
            restart_s: medians(|run| run.restart_s),
            cut_short: runs.iter().any(|run| run.cut_short),
        }
    }

    fn relative_to(&self, other: &Self) -> String {
        match self.latency_ms.zip(other.latency_ms) {
            Some(([_, p99], [_, other_p99])) => format!("{:.2} × the p99", p99 / other_p99),
            None => format!("{:.2} × the rate", self.rate / other.rate),
        }
    }
}

impl fmt::Display for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.latency_ms {
            Some([f64::INFINITY, _]) => f.write_str("fell behind")?,
            Some([p50, p99]) => write!(f, "p50 {p50:.1} ms, p99 {p99:.1} ms")?,
            None => write!(f, "{}/s", rounded(self.rate))?,
        }
        if let Some([cached, bare]) = self.restart_s {
            write!(
                f,
                "; restart in {cached:.1} s, or {bare:.1} s with no cache"
            )?;
        }
        write!(
            f,
            " | {:.1} µs | {:.0} MiB",
            self.cpu_us,
            self.peak_bytes / MIB
        )
    }
}

impl Outcome {
    fn wasmill(&self) -> Option<&Measurement> {
        let (_, measured) = self.peers.iter().find(|(peer, _)| *peer == Peer::Wasmill)?;
        Some(measured)
    }
}

/// To three figures, with commas.
pub fn rounded(number: f64) -> String {
    let unit = 10f64.powf(number.log10().floor() - 2.0).max(1.0);
    let mut text = format!("{:.0}", (number / unit).round() * unit);
    for at in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(at, ',');
    }
    text
}

pub fn print(outcomes: &[Outcome]) {
    println!("| workload | peer | result | CPU per record | peak memory | wasmill has |");
    println!("| --- | --- | --: | --: | --: | --- |");
    for outcome @ Outcome { workload, peers } in outcomes {
        let baseline = outcomes
            .iter()
            .find(|other| Some(other.workload.name) == workload.baseline);
        for (peer, measured) in peers {
            let ratio = match (peer, workload.ideal_rate()) {
                (Peer::Wasmill, Some(ideal)) => {
                    Some(format!("{:.1}% of ideal", 100.0 * measured.rate / ideal))
                }
                (Peer::Wasmill, None) => baseline.and_then(|other| {
                    Some(format!(
                        "{} of `{}`",
                        measured.relative_to(other.wasmill()?),
                        other.workload.name
                    ))
                }),
                _ => outcome
                    .wasmill()
                    .map(|wasmill| wasmill.relative_to(measured)),
            };
            println!(
                "| `{}` | {peer} | {measured} | {} |",
                workload.name,
                ratio.unwrap_or_default()
            );
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn figures_keep_three_digits() {
        let texts = [7.6, 999.6, 49_449.0, 1_234_567.0].map(super::rounded);
        assert_eq!(texts, ["8", "1,000", "49,400", "1,230,000"]);
    }
}
