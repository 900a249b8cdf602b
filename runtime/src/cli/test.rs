//! `wasmill test`.

use std::io::{self, IsTerminal, Write};

use anyhow::ensure;
use humantime::format_duration;

use super::{Usage, arguments, logging};
use crate::config;
use crate::config::cases::Test;
use crate::text::{Printable, shortened};
use crate::tools::test::{DiffLine, Fault, Runner, Verdict};

/// Of a failed test's log, unless all of it is asked for.
const LOG_LINES: usize = 15;
const LOG_LINE_BYTES: usize = 1_000;

const GREEN: &str = "32";
const RED: &str = "31";

pub fn test(arguments: &arguments::Test) -> anyhow::Result<()> {
    let (config, all) = config::load_with_tests(&arguments.common.config)?;
    logging::hide(&config.secrets);
    logging::start(arguments.common.log_format)?;
    let path = arguments.common.config.display();
    super::require_pipeline(&arguments.common, &config)?;
    ensure!(
        !all.is_empty(),
        Usage(format!(
            "{path} has no tests\n  help: add a [[test]] with a name, send = [\"VALUE\"] and expect.outputs = [\"VALUE\"]"
        ))
    );
    let filter = arguments.filter.join(" ");
    let chosen: Vec<_> = all
        .iter()
        .filter(|test| test.name.contains(&filter))
        .collect();
    ensure!(
        !chosen.is_empty(),
        Usage(format!(
            "no test in {path} has {filter:?} in its name\n  help: leave it out to run all {}",
            all.len()
        ))
    );

    let mut runner = Runner::new(config)?;
    let report = Report {
        has_colour: io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none(),
        shows_log: arguments.log,
    };
    let mut failed = 0;
    for test in &chosen {
        let verdict = runner.run(test)?;
        failed += usize::from(!verdict.faults.is_empty());
        report.verdict(test, &verdict);
    }
    let (passed, skipped) = (chosen.len() - failed, all.len() - chosen.len());
    let skipped = (skipped > 0).then(|| format!(", {skipped} filtered out"));
    print(&format!(
        "\n{passed} passed, {failed} failed{}",
        skipped.unwrap_or_default()
    ));
    ensure!(failed == 0, "{failed} of {} tests failed", chosen.len());
    Ok(())
}

/// A closed pipe is ignored, so that the exit code still tells whether the tests passed.
fn print(line: &str) {
    drop(writeln!(io::stdout(), "{line}"));
}

struct Report {
    has_colour: bool,
    shows_log: bool,
}

impl Report {
    fn verdict(&self, test: &Test, verdict: &Verdict) {
        let has_passed = verdict.faults.is_empty();
        let word = if has_passed {
            self.paint(GREEN, "ok  ")
        } else {
            self.paint(RED, "FAIL")
        };
        let took = (!verdict.simulated.is_zero())
            .then(|| format!(" ({} simulated)", format_duration(verdict.simulated)));
        print(&format!("{word} {}{}", test.name, took.unwrap_or_default()));
        verdict.faults.iter().for_each(|fault| self.fault(fault));

        let shown = match (self.shows_log, has_passed) {
            (true, _) => verdict.log.len(),
            (false, true) => 0,
            (false, false) => verdict.log.len().min(LOG_LINES),
        };
        if shown > 0 && !has_passed {
            print("\n  the end of the log:");
        }
        for line in &verdict.log[verdict.log.len() - shown..] {
            print(&format!(
                "  {}",
                shortened(&self.safe(line), LOG_LINE_BYTES)
            ));
        }
        if !has_passed {
            print("");
        }
    }

    fn fault(&self, fault: &Fault) {
        print(&format!(
            "\n  {}\n  --> {}",
            self.safe(&fault.message),
            fault.place
        ));
        for line in &fault.diff {
            print(&match line {
                DiffLine::Same(text) => format!("           {}", self.safe(text)),
                DiffLine::Expected(text) => {
                    self.paint(GREEN, &format!("  expected {}", self.safe(text)))
                }
                DiffLine::Actual(text) => {
                    self.paint(RED, &format!("       got {}", self.safe(text)))
                }
            });
        }
        if let Some(help) = &fault.help {
            print(&format!("  help: {help}"));
        }
    }

    fn safe(&self, text: &str) -> String {
        Printable(logging::redact(text).as_bytes()).to_string()
    }

    fn paint(&self, colour: &str, text: &str) -> String {
        if self.has_colour {
            format!("\x1b[{colour}m{text}\x1b[0m")
        } else {
            text.to_owned()
        }
    }
}
