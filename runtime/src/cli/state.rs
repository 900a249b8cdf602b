//! `wasmill state get` and `wasmill state forget`.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, SystemTime};

use anyhow::ensure;
use serde::Serialize;
use wasmill_core::state::{StageState, Timer};

use super::arguments::State;
use super::records::{Shown, show};
use crate::config::Config;
use crate::text::Printable;
use crate::tools::session::{self, Kept};

#[derive(Serialize)]
struct PrintedSession<'a> {
    session: Shown<'a>,
    partition: i32,
    stages: BTreeMap<&'a str, PrintedStage<'a>>,
    dedup_marks: usize,
}

#[derive(Serialize)]
struct PrintedStage<'a> {
    values: BTreeMap<&'a str, Shown<'a>>,
    /// In the order in which they fire.
    timers: Vec<PrintedTimer<'a>>,
}

#[derive(Serialize)]
struct PrintedTimer<'a> {
    name: &'a str,
    due: String,
    value: Shown<'a>,
}

pub async fn state(command: &State, config: &Config) -> anyhow::Result<()> {
    let (State::Get(arguments) | State::Forget(arguments)) = command;
    let inspection = super::inspect(&arguments.chosen, config).await?;
    let name = arguments.session.as_bytes();
    let found = match command {
        State::Get(_) => session::find(&inspection, name)?,
        State::Forget(_) => session::forget(&inspection, name)?,
    };
    ensure!(
        !found.is_empty(),
        "pipeline {} keeps nothing for the session \"{}\"",
        inspection.pipeline.name,
        Printable(name)
    );
    let mut out = io::stdout().lock();
    for (partition, kept) in found {
        let line = match command {
            State::Get(_) => to_json(name, partition, &kept, out.is_terminal())?,
            State::Forget(_) => format!(
                "partition {partition}: session forgotten (dedup marks: {})",
                kept.marks.len()
            ),
        };
        writeln!(out, "{line}")?;
    }
    Ok(out.flush()?)
}

fn to_json(name: &[u8], partition: i32, kept: &Kept, for_people: bool) -> anyhow::Result<String> {
    let session = session::decode(&kept.state)?;
    let printed = PrintedSession {
        session: show(name),
        partition,
        stages: session
            .stages
            .iter()
            .map(|state| (state.stage.as_str(), stage(state)))
            .collect(),
        dedup_marks: kept.marks.len(),
    };
    Ok(if for_people {
        serde_json::to_string_pretty(&printed)?
    } else {
        serde_json::to_string(&printed)?
    })
}

fn stage(state: &StageState) -> PrintedStage<'_> {
    let mut timers: Vec<_> = state.timers.iter().collect();
    timers.sort_by_key(|(_, timer)| timer.due_ms);
    PrintedStage {
        values: state
            .values
            .iter()
            .map(|(name, value)| (name.as_str(), show(value)))
            .collect(),
        timers: timers
            .into_iter()
            .map(|(name, timer)| PrintedTimer {
                name,
                due: due(timer),
                value: show(&timer.value),
            })
            .collect(),
    }
}

fn due(timer: &Timer) -> String {
    /// The end of the year 9999, beyond which formatting fails. Only damage gets there.
    const LAST_MS: i64 = 253_402_300_799_999;
    let since_epoch = Duration::from_millis(timer.due_ms.min(LAST_MS).cast_unsigned());
    humantime::format_rfc3339_millis(SystemTime::UNIX_EPOCH + since_epoch).to_string()
}
