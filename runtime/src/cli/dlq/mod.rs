//! `wasmill dlq`.

mod as_test;
mod print;

use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::unix::ffi::OsStrExt;

use anyhow::ensure;
use wasmill_core::dead_letter::Action;

use super::Usage;
use super::operations::{Change, Dlq, Letters};
use crate::config::Config;
use crate::tools::dlq::{self, Filter, Found};
use crate::topics::kafka::{Inspection, count_pending};

pub async fn dlq(command: &Dlq, config: &Config) -> anyhow::Result<()> {
    let (letters, for_people) = (command.letters(), io::stdout().is_terminal());
    let (filter, mut out) = (filter(letters), BufWriter::new(io::stdout()));
    let change = match command {
        Dlq::Redrive { change, .. } => Some((Action::Redrive, change)),
        Dlq::Drop(change) => Some((Action::Drop, change)),
        Dlq::List(_) | Dlq::Show { .. } => None,
    };
    change.map_or(Ok(()), |(_, change)| require_choice(change))?;

    let mut count = 0;
    for inspection in super::inspect_each(&letters.chosen, config).await? {
        let pipeline = &inspection.pipeline;
        let mut print = |found: &mut Found| {
            if let Dlq::Redrive { to_stage, .. } = command {
                aim(found, to_stage.as_deref(), &inspection)?;
            }
            let text = match command {
                Dlq::Show { as_test: true, .. } => as_test::render(&found.letter, pipeline),
                Dlq::Show { .. } => print::whole(found, pipeline, for_people),
                _ => print::summary(found, pipeline, for_people),
            };
            Ok(writeln!(out, "{text}")?)
        };
        let taken = match change {
            Some((action, Change { dry_run: false, .. })) => {
                // A reader that goes away must not cut the change short.
                let prepare = |found: &mut Found| {
                    print(found)
                        .or_else(|error: anyhow::Error| error.downcast::<io::Error>().map(drop))
                };
                dlq::order(&inspection, &filter, action, prepare).await?
            }
            _ => dlq::visit(&inspection, &filter, |mut found| print(&mut found))?,
        };
        count += taken;
        let flushed = out.flush();
        report(&inspection, change, taken)?;
        if change.is_none() {
            flushed?;
        }
    }
    ensure!(
        count >= letters.ids.len().min(filter.limit.unwrap_or(usize::MAX)),
        "only {count} of those ids are dead letters now\n  help: see wasmill dlq list"
    );
    Ok(())
}

fn filter(letters: &Letters) -> Filter {
    Filter {
        ids: letters.ids.clone(),
        stage: letters.stage.clone(),
        session: letters
            .session
            .as_ref()
            .map(|session| session.as_bytes().into()),
        error: letters.error.clone(),
        since_ms: letters.since,
        until_ms: letters.until,
        limit: letters.limit,
    }
}

fn require_choice(
    Change {
        letters,
        all,
        dry_run,
    }: &Change,
) -> anyhow::Result<()> {
    let is_chosen = *all || *dry_run || filter(letters) != Filter::default();
    ensure!(
        is_chosen,
        Usage(
            "no dead letter is chosen\n  help: give ids, a filter such as --stage, or --all".into()
        )
    );
    Ok(())
}

/// Without `to_stage`, the pipeline dead-letters again what names a stage that it lacks.
fn aim(found: &mut Found, to_stage: Option<&str>, inspection: &Inspection) -> anyhow::Result<()> {
    let (Some(stage), pipeline) = (to_stage, &inspection.pipeline) else {
        return Ok(());
    };
    ensure!(
        pipeline.stages.iter().any(|known| known.name == stage),
        Usage(format!(
            "pipeline {} has no stage {stage:?}\n  help: correct --to-stage, or choose a pipeline with --pipeline",
            pipeline.name
        ))
    );
    found.letter.stage = stage.into();
    Ok(())
}

fn report(
    inspection: &Inspection,
    change: Option<(Action, &Change)>,
    count: usize,
) -> anyhow::Result<()> {
    let Inspection {
        cluster, pipeline, ..
    } = inspection;
    let name = &pipeline.name;
    match change {
        Some((_, Change { dry_run: true, .. })) => {
            tracing::info!("this was a dry run: {count} dead letters of {name} would be taken")
        }
        Some((Action::Drop, _)) => tracing::info!("dropped {count} dead letters of {name}"),
        Some((Action::Redrive, _)) => tracing::info!(
            "{count} dead letters go back to {name}, which runs them now or when it next starts"
        ),
        None if cluster.find(&pipeline.redrive_topic())?.is_none() => {
            tracing::info!("{name} has {count} dead letters")
        }
        None => tracing::info!(
            not_yet_redriven_or_dropped = count_pending(cluster, pipeline)?,
            "{name} has {count} such dead letters"
        ),
    }
    Ok(())
}
