//! The `[[test]]` tables, which only `wasmill test` reads. `docs/testing.md` is their manual.

mod content;
mod expect;
mod mock;
mod model;

use std::cell::Cell;
use std::time::Duration;

use wasmill_core::message::{Header, Message};

pub use self::model::*;
use super::field::{Field, decimal, shorten};
use super::reader::Written;
use super::table::Table;
use super::{Pipeline, did_you_mean};
use crate::limits::TEST_DATA_BYTES;

const DEFAULT_WITHIN: Duration = Duration::from_secs(60 * 60);

/// What tests may refer to.
pub struct Scope<'a> {
    /// `None` if one is broken, so that no test is blamed for naming it.
    pipelines: Option<Vec<&'a Pipeline>>,
    upstreams: &'a [&'a str],
    /// What is left of the bytes that `repeat` and `file` may bring in.
    room: Cell<usize>,
}

pub fn read_all(
    root: &mut Table<'_>,
    pipelines: &[Option<Pipeline>],
    upstreams: &[&str],
) -> Vec<Test> {
    let scope = Scope {
        pipelines: pipelines.iter().map(Option::as_ref).collect(),
        upstreams,
        room: Cell::new(TEST_DATA_BYTES),
    };
    let mut names = Vec::new();
    let tests = root.sections("test", |table| test(table, &scope, &mut names));
    let help = "give each test its own name";
    root.reader.report_repeats("test name", &names, help);
    tests
}

fn test(table: &mut Table<'_>, scope: &Scope<'_>, names: &mut Vec<Written<String>>) -> Test {
    let problems_before = table.reader.problem_count();
    let name = table
        .required("name", r#"add name = "what it shows""#)
        .and_then(|field| {
            field.checked("write one line that says what the test shows", |name| {
                let is_a_line = !name.trim().is_empty() && !name.contains(char::is_control);
                is_a_line
                    .then_some(())
                    .ok_or("it is not a line of text".to_owned())
            })
        });
    names.extend(name.clone());
    let mut steps = vec![step(table, scope)];
    steps.extend(table.sections("step", |table| step(table, scope)));

    // A mistake elsewhere in the test may be why a part seems to be missing.
    if table.reader.problem_count() == problems_before && !table.has_unknown_keys() {
        let report = |message, help| table.reader.report(&table.place, message, help);
        if steps.iter().all(|step| step.expect.is_empty()) {
            let help = "add expect.outputs, dead_letters, requests, state or logs";
            report("this test expects nothing", help);
        }
        // What `init` logs needs no record.
        if steps
            .iter()
            .all(|step| step.send.is_empty() && step.expect.logs.is_empty())
        {
            report("this test sends nothing", r#"add send = ["VALUE"]"#);
        }
    }
    Test {
        name: name.map(|name| name.value).unwrap_or_default(),
        place: table.place.clone(),
        steps,
    }
}

fn step(table: &mut Table<'_>, scope: &Scope<'_>) -> Step {
    Step {
        place: table.place.clone(),
        mocks: mock::read_all(table, scope),
        send: list(table, "send", |table, item| sent(table, item, scope))
            .map_or_else(Vec::new, |listed| listed.items),
        advance: table.optional("advance").and_then(|field| field.lifetime()),
        within: table
            .optional("within")
            .and_then(|field| field.lifetime())
            .unwrap_or(DEFAULT_WITHIN),
        expect: table.section("expect", |table| expect::read(table, scope)),
    }
}

fn sent<'a>(parent: &Table<'a>, item: Field<'a>, scope: &Scope<'_>) -> Option<Sent> {
    let first_input = || Some(scope.pipelines().next()?.input.clone());
    if let Some(value) = item.value().as_str() {
        return Some(Sent {
            place: item.place(),
            topic: first_input()?,
            message: Message {
                value: Some(value.into()),
                ..Message::default()
            },
            keyed_by_session: true,
            entry: None,
        });
    }
    parent.inner("send", item, "a string or a table", |table| {
        let help = r#"add value = "TEXT", or value.null = true"#;
        let value = table.required("value", help);
        let value = value.and_then(|field| content::bytes(table, field, scope));
        let key = table.optional("key");
        let key = key.map(|field| content::bytes(table, field, scope));
        let headers = table.optional("headers").map(|field| {
            let entries = content::entries(table, field, scope, content::bytes);
            let header = |(name, value)| Header { name, value };
            entries.into_iter().map(header).collect()
        });
        let timestamp_ms = table.optional("timestamp_ms").and_then(number);
        let topic = match table.optional("topic") {
            Some(field) => {
                let inputs = scope.pipelines().map(|pipeline| pipeline.input.as_str());
                scope.one_of(field, "input topic", inputs)
            }
            None => first_input(),
        };
        let entry = entry(table, topic.as_deref(), scope);
        Some(Sent {
            entry,
            place: item.place(),
            topic: topic?,
            keyed_by_session: key.is_none(),
            message: Message {
                key: key.flatten().flatten().map(Into::into),
                value: value?,
                headers: headers.unwrap_or_default(),
                timestamp_ms,
            },
        })
    })?
}

fn entry<'a>(table: &mut Table<'a>, topic: Option<&str>, scope: &Scope<'_>) -> Option<Entry> {
    let (session, timer) = (table.optional("session"), table.optional("timer"));
    let Some(stage) = table.optional("stage") else {
        for field in session.into_iter().chain(timer) {
            field.report_key(
                format!("{} means nothing without a stage", field.label()),
                r#"add stage = "NAME""#,
            );
        }
        return None;
    };
    let session = session.and_then(|field| content::bytes(table, field, scope)?);
    let timer = timer.and_then(text).map(String::from);
    let readers = scope
        .pipelines()
        .filter(|pipeline| topic.is_none_or(|topic| topic == pipeline.input));
    let stages = readers
        .flat_map(|pipeline| &pipeline.stages)
        .map(|stage| stage.name.as_str());
    Some(Entry {
        stage: scope.one_of(stage, "stage", stages)?,
        session,
        timer,
    })
}

impl<'a> Scope<'a> {
    fn pipelines(&self) -> impl DoubleEndedIterator<Item = &'a Pipeline> {
        self.pipelines.iter().flatten().copied()
    }

    /// The field's text, if it is among the names that the pipelines give.
    fn one_of<'n>(
        &self,
        field: Field<'_>,
        what: &str,
        known: impl Iterator<Item = &'n str>,
    ) -> Option<String> {
        let name = text(field)?;
        self.pipelines.as_ref()?;
        check_known(field, name, what, known).then(|| name.to_owned())
    }
}

fn check_known<'n>(
    field: Field<'_>,
    name: &str,
    what: &str,
    known: impl Iterator<Item = &'n str>,
) -> bool {
    let mut known: Vec<_> = known.collect();
    if known.contains(&name) {
        return true;
    }
    known.sort_unstable();
    known.dedup();
    let help = match did_you_mean(name, known.iter().copied()) {
        Some(meant) => format!("did you mean {meant:?}?"),
        None if known.is_empty() => "remove it; the config has none".to_owned(),
        None => format!("name one of {}", known.join(", ")),
    };
    field.report(
        format!("the config has no {what} {:?}", shorten(name)),
        help,
    );
    false
}

/// Reads each item of the list under `key`, if there is one.
fn list<'a, T>(
    table: &mut Table<'a>,
    key: &'static str,
    mut read: impl FnMut(&Table<'a>, Field<'a>) -> Option<T>,
) -> Option<Listed<T>> {
    let field = table.optional(key)?;
    Some(Listed {
        place: field.place(),
        items: items(field)
            .into_iter()
            .filter_map(|item| read(table, item))
            .collect(),
    })
}

fn items(field: Field<'_>) -> Vec<Field<'_>> {
    field.items().unwrap_or_else(|| {
        field.report_type("a list", "put [ and ] around it");
        Vec::new()
    })
}

fn text(field: Field<'_>) -> Option<&str> {
    let text = field.value().as_str();
    if text.is_none() {
        field.report_type("a string", "put it in quotes");
    }
    text
}

fn number(field: Field<'_>) -> Option<i64> {
    let Some(integer) = field.value().as_integer() else {
        field.report_type("a whole number", "write digits, with no quotes");
        return None;
    };
    let number = decimal(integer).parse().ok().filter(|number| *number >= 0);
    if number.is_none() {
        let help = format!("write a number from 0 to {}", i64::MAX);
        field.report(format!("{} is out of range", field.label()), help);
    }
    number
}
