//! `wasmill reset`.

use std::io::{self, Write};
use std::time::SystemTime;

use super::arguments;
use crate::config::Config;
use crate::tools::reset::{Outcome, Reset, StateChoice, Swept, Target};

pub async fn reset(arguments: arguments::Reset, config: &Config) -> anyhow::Result<()> {
    let target = arguments.to.unwrap_or(Target::Checkpoint);
    let reset = Reset {
        target,
        partition: arguments.partition,
        state: match &arguments.forget_stage {
            Some(stage) => StateChoice::forget_stage(stage),
            None if arguments.clear_state => StateChoice::Clear,
            // Going back to the checkpoint replays nothing, so there is nothing to decide.
            None if arguments.keep_state || target == Target::Checkpoint => StateChoice::Keep,
            None => StateChoice::Unstated,
        },
        dry_run: arguments.dry_run,
    };
    let inspection = super::inspect(&arguments.chosen, config).await?;
    let mut out = io::stdout().lock();
    for outcome in reset.run(&inspection)? {
        writeln!(out, "{}", describe(&outcome, &reset.state))?;
    }
    if reset.dry_run {
        tracing::info!("this was a dry run, and nothing was changed");
    }
    Ok(out.flush()?)
}

fn describe(outcome: &Outcome, choice: &StateChoice) -> String {
    let Swept {
        sessions,
        marks,
        parked,
    } = outcome.swept;
    let state = match choice {
        _ if !outcome.had_state && sessions + marks == 0 => "no state".into(),
        StateChoice::Clear if parked > 0 => format!(
            "state cleared (sessions: {sessions}, dedup marks: {marks}, parked records, which will not run: {parked})"
        ),
        StateChoice::Clear => format!("state cleared (sessions: {sessions}, dedup marks: {marks})"),
        StateChoice::ForgetStage(stage) => {
            format!("stage {stage} forgotten (sessions: {sessions})")
        }
        StateChoice::Keep | StateChoice::Unstated => "state kept".into(),
    };
    let [old, new] = [outcome.old_offset, outcome.new_offset]
        .map(|offset| offset.map_or("none".into(), |offset| offset.to_string()));
    format!(
        "partition {}: offset {old} -> {new}, {state}",
        outcome.partition
    )
}

pub fn parse_target(text: &str) -> Result<Target, &'static str> {
    Ok(match text {
        "earliest" => Target::Earliest,
        "latest" => Target::Latest,
        "checkpoint" => Target::Checkpoint,
        _ => (text.parse().ok().map(Target::Offset))
            .or_else(|| parse_time_ms(text).map(Target::TimeMs))
            .ok_or("write earliest, latest, checkpoint, an offset, or a time such as 2026-03-01T09:30:00Z")?,
    })
}

/// RFC 3339. humantime knows only UTC, so the zone is dealt with here.
pub fn parse_time_ms(text: &str) -> Option<i64> {
    let utc_ms = |text: &str| {
        let since = humantime::parse_rfc3339(text)
            .ok()?
            .duration_since(SystemTime::UNIX_EPOCH);
        Some(since.ok()?.as_millis() as i64)
    };
    if text.ends_with('Z') {
        return utc_ms(text);
    }
    let (local, zone) = text.split_at_checked(text.len().checked_sub("+00:00".len())?)?;
    let (sign, clock) = zone.split_at_checked(1)?;
    let (local_ms, shift_ms) = (
        utc_ms(&format!("{local}Z"))?,
        utc_ms(&format!("1970-01-01T{clock}:00Z"))?,
    );
    match sign {
        // Kafka takes a negative time for an edge of the log.
        "+" => Some((local_ms - shift_ms).max(0)),
        "-" => Some(local_ms + shift_ms),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_needs_its_zone() {
        for text in [
            "1970-01-02T00:00:01.5Z",
            "1970-01-02T05:30:01.5+05:30",
            "1970-01-01T16:00:01.5-08:00",
        ] {
            assert_eq!(parse_target(text), Ok(Target::TimeMs(86_401_500)), "{text}");
        }
        for text in [
            "",
            "soon",
            "1970-01-02",
            "1970-01-02T00:00:01",
            "1970-01-02T00:00:01+25:00",
            "1970-01-02T00:00:01é5:30",
        ] {
            assert!(parse_target(text).is_err(), "{text}");
        }
    }
}
