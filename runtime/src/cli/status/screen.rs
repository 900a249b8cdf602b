//! The status as text for people.

use std::time::Duration;

use bytesize::ByteSize;

use crate::engine::status::{PipelineStatus, SessionStatus, StageStatus, Status};
use crate::text::{Printable, shortened};

const ERROR_BYTES: usize = 400;

/// With `earlier`, it has rates, and its latencies are those since then.
pub fn draw(now: &Status, earlier: Option<&Status>, is_search: bool) -> String {
    let mut lines = vec![format!(
        "wasmill {}: {}",
        now.version,
        if now.problems.is_empty() {
            "healthy"
        } else {
            "needs attention"
        }
    )];
    lines.extend(
        now.problems
            .iter()
            .map(|problem| format!("  ! {}", safe(problem))),
    );
    for pipeline in &now.pipelines {
        let before = earlier.and_then(|earlier| {
            let seconds = (now.time_ms - earlier.time_ms).max(1) as f64 / 1000.0;
            Some((
                earlier
                    .pipelines
                    .iter()
                    .find(|known| known.name == pipeline.name)?,
                seconds,
            ))
        });
        lines.extend(summary(pipeline, before));
        lines.extend(stages(pipeline, before));
        lines.extend(partitions(pipeline));
        lines.push(String::new());
        lines.extend(pipeline.sessions.iter().flat_map(session));
        if pipeline.sessions.is_empty() {
            lines.push(
                if is_search {
                    "  that session has nothing under way in this process"
                } else {
                    "  no session is stuck"
                }
                .into(),
            );
        }
    }
    lines.join("\n")
}

type Before<'a> = Option<(&'a PipelineStatus, f64)>;

fn summary(pipeline: &PipelineStatus, before: Before<'_>) -> [String; 4] {
    let PipelineStatus {
        name,
        input,
        totals,
        in_flight,
        ..
    } = pipeline;
    let output = pipeline
        .output
        .as_ref()
        .map(|topic| format!(" -> {topic}"))
        .unwrap_or_default();
    let rate = before.map(|(before, seconds)| {
        format!(
            "{:.0} records/s, ",
            totals.committed.saturating_sub(before.totals.committed) as f64 / seconds
        )
    });
    let lag = pipeline
        .lag()
        .map_or("unknown".into(), |lag| lag.to_string());
    [
        String::new(),
        format!("pipeline {name}: {input}{output}"),
        format!(
            "  {}lag {lag}, in flight {in_flight}, oldest unfinished {}",
            rate.unwrap_or_default(),
            milliseconds(pipeline.oldest_unfinished_ms)
        ),
        format!(
            "  since the start: committed {}, outputs {}, dead letters {}, retries {}, duplicates {}, lost {}",
            totals.committed,
            totals.written,
            totals.dead_letters,
            totals.retries,
            totals.duplicates,
            totals.lost
        ),
    ]
}

fn stages(pipeline: &PipelineStatus, before: Before<'_>) -> Vec<String> {
    let calls = |stage: &StageStatus| stage.calls.values().sum::<u64>();
    let rows = pipeline.stages.iter().map(|stage| {
        let before = before.and_then(|(before, seconds)| {
            Some((
                before
                    .stages
                    .iter()
                    .find(|known| known.name == stage.name)?,
                seconds,
            ))
        });
        let latency = before.map_or(stage.latency.clone(), |(before, _)| {
            stage.latency.since(&before.latency)
        });
        let quantile = |share| {
            latency.quantile_s(share).map_or("-".into(), |bound| {
                format!("<{:?}", Duration::from_secs_f64(bound))
            })
        };
        [
            stage.name.clone(),
            before.map_or(calls(stage).to_string(), |(before, seconds)| {
                format!(
                    "{:.0}/s",
                    calls(stage).saturating_sub(calls(before)) as f64 / seconds
                )
            }),
            (calls(stage) - stage.calls.get("success").unwrap_or(&0)).to_string(),
            stage.dead_letters.to_string(),
            quantile(0.5),
            quantile(0.99),
            stage.instances.to_string(),
        ]
    });
    table(
        [
            "stage",
            "calls",
            "failed",
            "dead letters",
            "p50",
            "p99",
            "instances",
        ],
        rows,
    )
}

fn partitions(pipeline: &PipelineStatus) -> Vec<String> {
    let rows = pipeline.partitions.iter().map(|partition| {
        [
            partition.partition.to_string(),
            partition.lag.map_or("?".into(), |lag| lag.to_string()),
            partition.watermark.to_string(),
            ByteSize(partition.buffered_bytes).to_string(),
            if partition.is_paused {
                "paused"
            } else {
                "reading"
            }
            .into(),
        ]
    });
    let restoring = pipeline.restoring.iter().map(|(partition, percent)| {
        [
            &partition.to_string(),
            "?",
            "?",
            "-",
            &format!("restoring {percent}%"),
        ]
        .map(String::from)
    });
    table(
        ["partition", "lag", "watermark", "buffered", "state"],
        rows.chain(restoring),
    )
}

fn session(status: &SessionStatus) -> Vec<String> {
    let name = status
        .session
        .as_ref()
        .map_or("with no key".into(), |name| format!("\"{}\"", safe(name)));
    let details = [
        Some(format!("partition {}", status.partition)),
        status.offset.map(|offset| format!("offset {offset}")),
        status
            .stage
            .as_ref()
            .map(|stage| format!("stage {stage}, attempt {}", status.attempt)),
        status
            .waited_ms
            .map(|ms| format!("under way for {}", milliseconds(ms))),
        status
            .next_retry_in_ms
            .map(|ms| format!("next retry in {}", milliseconds(ms))),
        Some(format!("{} queued behind it", status.queued)),
    ];
    let mut lines = vec![
        format!("  session {name} {}", status.doing),
        format!(
            "    {}",
            details.into_iter().flatten().collect::<Vec<_>>().join(", ")
        ),
    ];
    lines.extend(
        status
            .last_error
            .as_ref()
            .map(|error| format!("    last error: {}", safe(error))),
    );
    lines.extend(
        status
            .held_by
            .iter()
            .map(|id| format!("    dead letter: {id}")),
    );
    lines
}

/// The first column is set left, and the others right.
fn table<const N: usize>(
    headings: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Vec<String> {
    let rows: Vec<_> = [headings.map(String::from)]
        .into_iter()
        .chain(rows)
        .collect();
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    };
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).enumerate();
        cells
            .map(|(column, (cell, width))| {
                if column == 0 {
                    format!("  {cell:width$}")
                } else {
                    format!("  {cell:>width$}")
                }
            })
            .collect()
    };
    [String::new()]
        .into_iter()
        .chain(rows.iter().map(line))
        .collect()
}

fn milliseconds(ms: i64) -> String {
    let rounded = if ms < 10_000 { ms } else { ms / 1_000 * 1_000 };
    humantime::format_duration(Duration::from_millis(rounded.max(0).cast_unsigned())).to_string()
}

fn safe(text: &str) -> String {
    shortened(&Printable(text.as_bytes()).to_string(), ERROR_BYTES)
}
