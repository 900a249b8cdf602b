//! `wasmill audit`.

use std::io::{self, Write};

use anyhow::ensure;

use super::operations;
use crate::config::Config;
use crate::tools::audit::{Audit, Findings, Report};

pub async fn audit(arguments: &operations::Audit, config: &Config) -> anyhow::Result<()> {
    let audit = Audit {
        from: arguments.from,
        to: arguments.to,
        partition: arguments.partition,
    };
    let (mut untraced, mut faults) = (0, 0);
    for inspection in super::inspect_each(&arguments.chosen, config).await? {
        let (name, report) = (&inspection.pipeline.name, audit.run(&inspection)?);
        untraced += report.no_trace.count;
        faults += report.repeats.count + report.reordered.count;
        let text = if arguments.json {
            let mut object = serde_json::to_value(&report)?;
            object["pipeline"] = name.as_str().into();
            object.to_string()
        } else {
            describe(name, &report)
        };
        // Whoever reads only the start must still get the verdict.
        drop(writeln!(io::stdout(), "{text}"));
    }
    ensure!(faults == 0, "{faults} outputs are repeated or out of order");
    ensure!(
        untraced == 0 || arguments.allow_filtered,
        "{untraced} records left no trace\n  help: if stages filter records out or dead letters were dropped, pass --allow-filtered; \
         if outputs have expired, begin later with --from"
    );
    Ok(())
}

fn describe(pipeline: &str, report: &Report) -> String {
    let line = |count: u64, what: &str| format!("{count:>12}  {what}\n");
    let findings = |Findings { count, examples }: &Findings, what: &str| {
        let more = (*count > examples.len() as u64).then_some("...");
        let examples = examples.iter().map(String::as_str).chain(more);
        line(*count, what)
            + &examples
                .map(|example| format!("{:>16}{example}\n", ""))
                .collect::<String>()
    };
    [
        format!("pipeline {pipeline}\n"),
        line(report.records, "records, of which"),
        line(report.gave_output, "gave output"),
        line(report.dead_lettered, "are dead letters"),
        line(report.waiting, "are parked, or being redriven"),
        line(report.unfinished, "are not finished yet"),
        line(report.duplicates, "were dropped by dedup"),
        findings(&report.no_trace, "left no trace"),
        line(report.outputs, "outputs, of which"),
        findings(&report.repeats, "are repeats"),
        findings(&report.reordered, "are out of order"),
    ]
    .concat()
}
