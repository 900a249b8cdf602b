//! The README's chart: a group of bars for each of a few workloads.

use std::fmt::{self, Write};

use crate::peer::Peer;
use crate::report::{Outcome, rounded};

/// Each workload with its heading.
const SHOWN: [(&str, &str); 4] = [
    ("plain", "Parse JSON and add a field"),
    ("stateful", "The same, with a counter per session"),
    (
        "slow-5000x100ms",
        "5,000 sessions, where each record waits 100 ms",
    ),
    (
        "slow-5000x10ms",
        "5,000 sessions, where each record waits 10 ms",
    ),
];
const WIDTH: usize = 760;
const ROW: usize = 22;
const LABELS: usize = 230;
const LONGEST_BAR: f64 = 440.0;
const OURS: &str = "#d9480f";
const EXACTLY_ONCE: &str = "#495057";
const AT_LEAST_ONCE: &str = "#ced4da";

/// As SVG.
pub fn draw(outcomes: &[Outcome]) -> Result<String, fmt::Error> {
    let (mut shapes, mut y) = (String::new(), ROW);
    writeln!(
        shapes,
        r#"<text x="12" y="{y}">Records a second. Pale bars are at least once, and the others exactly once.</text>"#
    )?;
    for (name, heading) in SHOWN {
        let Some(Outcome { peers, .. }) = outcomes
            .iter()
            .find(|outcome| outcome.workload.name == name)
        else {
            continue;
        };
        let mut bars: Vec<_> = peers
            .iter()
            .map(|(peer, measured)| (*peer, measured.rate))
            .collect();
        bars.sort_by(|(_, one), (_, other)| other.total_cmp(one));
        y += ROW * 3 / 2;
        writeln!(
            shapes,
            r#"<text x="12" y="{y}" font-weight="bold">{heading}</text>"#
        )?;
        for (peer, rate) in &bars {
            y += ROW;
            let length = (LONGEST_BAR * rate / bars[0].1).max(1.0);
            let colour = match peer {
                Peer::Wasmill => OURS,
                _ if peer.is_exactly_once() => EXACTLY_ONCE,
                _ => AT_LEAST_ONCE,
            };
            let (left, top, right) = (LABELS - 8, y - 13, LABELS + length as usize + 6);
            writeln!(
                shapes,
                r#"<text x="{left}" y="{y}" text-anchor="end">{peer}</text>"#
            )?;
            writeln!(
                shapes,
                r#"<rect x="{LABELS}" y="{top}" width="{length:.0}" height="16" fill="{colour}"/>"#
            )?;
            writeln!(
                shapes,
                r#"<text x="{right}" y="{y}">{}</text>"#,
                rounded(*rate)
            )?;
        }
    }
    let height = y + ROW;
    Ok(format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="white"/>
{shapes}</svg>
"#
    ))
}
