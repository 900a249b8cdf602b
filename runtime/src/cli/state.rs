//! `wasmill state get` and `wasmill state forget`.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::os::unix::ffi::OsStrExt;

use anyhow::ensure;
use serde::Serialize;
use wasmill_core::state::StageState;

use super::arguments::State;
use super::records::{Shown, show};
use crate::config::Config;
use crate::text::{Printable, timestamp};
use crate::tools::session::{self, Kept};

#[derive(Serialize)]
struct PrintedSession<'a> {
    session: Shown<'a>,
    partition: i32,
    stages: BTreeMap<&'a str, PrintedStage<'a>>,
    dedup_marks: usize,
    /// The dead letters behind which its records are parked.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    held_by: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parked: Option<u64>,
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
    let (session, hold) = (session::decode(&kept.state)?, kept.hold()?);
    let printed = PrintedSession {
        session: show(name),
        partition,
        stages: session
            .stages
            .iter()
            .map(|state| (state.stage.as_str(), stage(state)))
            .collect(),
        dedup_marks: kept.marks.len(),
        held_by: hold.blockers.iter().map(ToString::to_string).collect(),
        parked: (!hold.is_over()).then(|| hold.parked()),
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
                due: timestamp(timer.due_ms),
                value: show(&timer.value),
            })
            .collect(),
    }
}
