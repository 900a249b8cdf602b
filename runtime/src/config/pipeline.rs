//! A `[[pipeline]]` table.

use bytesize::GIB;

use super::field::Field;
use super::names::{NAME_HELP, TOPIC_HELP, check_group, check_name};
use super::runtime::MemoryBudget;
use super::table::Table;
use super::wiring::Wiring;
use super::{Pipeline, RecordPart, SessionSource, Stage, Start, check_topic_name, dedup, stage};

const DEFAULT_BUFFER: usize = 16 << 20;
const MAX_BUFFER: u64 = 4 * GIB;

/// The wiring comes back even from a broken pipeline, so that it is checked in the same run.
pub fn read(
    table: &mut Table<'_>,
    budget: &MemoryBudget,
    upstreams: &[&str],
) -> (Option<Pipeline>, Wiring) {
    let topic = |field: Field<'_>| field.checked(TOPIC_HELP, check_topic_name);
    let name = table
        .required("name", r#"add name = "NAME""#)
        .and_then(|field| field.checked(NAME_HELP, check_name));
    let input = table
        .required("input", r#"add input = "TOPIC", the topic that it reads"#)
        .and_then(topic);
    let output = table.optional("output").and_then(topic);
    let group = match table.optional("group") {
        Some(field) => field.checked(
            "write a name that can begin the topics GROUP.dlq, GROUP.state and GROUP.redrive",
            check_group,
        ),
        None => name.clone(),
    };
    let start = table.optional("start").and_then(start);
    let session = table.optional("session").and_then(session);
    let dedup = table.optional("dedup").and_then(|field| {
        if session == Some(SessionSource::None) {
            field.report_key(
                r#"dedup is per session, and session is "none""#,
                "give the pipeline a session, which may be the id itself",
            );
        }
        table.section("dedup", dedup::read)
    });
    let holds_sessions = table
        .optional("on_dead_letter")
        .and_then(|field| holds_sessions(field, session.as_ref()));
    let buffer = table
        .optional("buffer")
        .and_then(|field| field.size(1..=MAX_BUFFER));

    let mut wiring = Wiring {
        name,
        group,
        input,
        output,
        routes: Vec::new(),
    };
    let stages = stages(table, budget, upstreams, &mut wiring);
    let assemble = || {
        Some(Pipeline {
            name: wiring.name.clone()?.value,
            input: wiring.input.clone()?.value,
            output: wiring.output.clone().map(|output| output.value),
            group: wiring.group.clone()?.value,
            start: start.unwrap_or(Start::Earliest),
            session: session.unwrap_or(SessionSource::Key),
            dedup,
            holds_sessions: holds_sessions.unwrap_or(false),
            buffer: buffer.map_or(DEFAULT_BUFFER, |buffer| buffer.value),
            stages: stages?,
        })
    };
    (assemble(), wiring)
}

fn stages(
    table: &mut Table<'_>,
    budget: &MemoryBudget,
    upstreams: &[&str],
    wiring: &mut Wiring,
) -> Option<Vec<Stage>> {
    let fix = "add a [[pipeline.stage]] below it, with a name and a plugin";
    let field = table.required("stage", fix)?;
    if field.items().is_some_and(|items| items.is_empty()) {
        field.report("the list of stages is empty", fix);
    }
    let mut names = Vec::new();
    let stages = table.sections("stage", |table| {
        stage::read(table, budget, upstreams, &mut names, &mut wiring.routes)
    });
    let help = "give each stage of a pipeline its own name";
    table.reader.report_repeats("stage name", &names, help);
    stages.into_iter().collect()
}

fn start(field: Field<'_>) -> Option<Start> {
    let start = field.parse(r#"write "earliest" or "latest""#, |text| match text {
        "earliest" => Ok(Start::Earliest),
        "latest" => Ok(Start::Latest),
        _ => Err("not a place to start".to_owned()),
    })?;
    Some(start.value)
}

fn holds_sessions(field: Field<'_>, session: Option<&SessionSource>) -> Option<bool> {
    let holds = field.parse(
        r#"write "continue", or "hold" in a pipeline that has sessions"#,
        |text| match text {
            "continue" => Ok(false),
            "hold" if session == Some(&SessionSource::None) => {
                Err(r#"session is "none", so there is nothing to hold"#.to_owned())
            }
            "hold" => Ok(true),
            _ => Err("not a way to treat a dead letter".to_owned()),
        },
    )?;
    Some(holds.value)
}

pub fn session(field: Field<'_>) -> Option<SessionSource> {
    let help = r#"write "key", "header:NAME", "json:/POINTER" or "none""#;
    let session = field.parse(help, |text| match (text, record_part(text)) {
        ("key", _) => Ok(SessionSource::Key),
        ("none", _) => Ok(SessionSource::None),
        (_, Some(part)) => part.map(SessionSource::Part),
        (_, None) => Err("not a source of sessions".to_owned()),
    })?;
    Some(session.value)
}

/// `None` unless `text` begins with `header:` or `json:`.
pub fn record_part(text: &str) -> Option<Result<RecordPart, String>> {
    Some(match text.split_once(':')? {
        ("header" | "json", "") => Err("nothing follows the colon".to_owned()),
        // It would match no record, and send them all to the dead letters.
        ("header", name) if name != name.trim() => {
            Err("the header's name has space around it".to_owned())
        }
        ("header", name) => Ok(RecordPart::Header(name.to_owned())),
        ("json", pointer) => pointer.parse().map(RecordPart::Json),
        _ => return None,
    })
}
