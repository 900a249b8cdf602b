//! A step's `expect` table.

use super::content::{content, entries, part, some_bytes};
use super::{
    Content, Coverage, Expect, Item, Listed, Output, Part, Pattern, Scope, State, check_known,
    items, list, number, text,
};
use crate::config::Pipeline;
use crate::config::field::Field;
use crate::config::table::Table;
use crate::text::Printable;

const LEVELS: [&str; 4] = ["debug", "info", "warn", "error"];

pub fn read(table: &mut Table<'_>, scope: &Scope<'_>) -> Expect {
    let outputs = list(table, "outputs", |table, item| output(table, item, scope));
    let dead_letters = list(table, "dead_letters", |table, item| {
        table.inner("dead_letters", item, "a table", |table| {
            dead_letter(table, scope)
        })
    });
    let requests = list(table, "requests", |table, item| {
        table.inner("requests", item, "a table", |table| request(table, scope))
    });
    let state = list(table, "state", |table, item| {
        table.inner("state", item, "a table", |table| state(table, scope))?
    });
    let logs = list(table, "logs", |table, item| log(table, item, scope));
    for field in ["state", "logs"]
        .into_iter()
        .filter_map(|key| table.optional(key))
    {
        if field.items().is_some_and(|items| items.is_empty()) {
            let message = format!("an empty list of {} checks nothing", field.key);
            field.report(message, "add an item, or remove the list");
        }
    }
    Expect {
        outputs,
        dead_letters,
        requests,
        state: state.map_or_else(Vec::new, |Listed { items, .. }| items),
        logs: logs.map_or_else(Vec::new, |Listed { items, .. }| items),
    }
}

/// Gathers the parts of an item that its table gives.
struct Parts<'t, 'a> {
    table: &'t mut Table<'a>,
    scope: &'t Scope<'t>,
    parts: Vec<Part>,
}

impl<'t, 'a> Parts<'t, 'a> {
    fn of(table: &'t mut Table<'a>, scope: &'t Scope<'t>) -> Self {
        let parts = Vec::new();
        Self {
            table,
            scope,
            parts,
        }
    }

    fn with(
        mut self,
        key: &'static str,
        read: impl FnOnce(&Table<'a>, Field<'a>) -> Option<Pattern>,
    ) -> Self {
        if let Some(field) = self.table.optional(key) {
            let place = field.place();
            let pattern = read(self.table, field);
            self.parts.extend(pattern.map(|pattern| Part {
                key,
                place,
                pattern,
            }));
        }
        self
    }

    fn content(self, key: &'static str) -> Self {
        let scope = self.scope;
        self.with(key, |table, field| {
            content(table, field, scope).map(Pattern::Content)
        })
    }

    fn number(self, key: &'static str) -> Self {
        self.with(key, |_, field| number(field).map(Pattern::Number))
    }

    fn name(self, key: &'static str, read: impl FnOnce(Field<'a>) -> Option<String>) -> Self {
        self.with(key, |_, field| Some(exactly(&read(field)?)))
    }

    fn record(self) -> Self {
        let scope = self.scope;
        self.content("key")
            .content("value")
            .with("headers", |table, field| {
                let coverage = field
                    .items()
                    .map_or(Coverage::LastOfName, |_| Coverage::All);
                Some(Pattern::Entries(
                    entries(table, field, scope, content),
                    coverage,
                ))
            })
    }

    fn finish(self) -> Item {
        Item {
            place: self.table.place.clone(),
            parts: self.parts,
        }
    }
}

fn exactly(text: &str) -> Pattern {
    Pattern::Content(Content::Exact(Some(text.into())))
}

/// An item that is a string, which stands for its one part.
fn shorthand(item: Field<'_>, key: &'static str, pattern: Pattern) -> Item {
    let place = item.place();
    Item {
        place: place.clone(),
        parts: vec![Part {
            key,
            place,
            pattern,
        }],
    }
}

fn output<'a>(parent: &Table<'a>, field: Field<'a>, scope: &Scope<'_>) -> Option<Output> {
    let (topic, item) = match field.value().as_str() {
        Some(value) => (None, shorthand(field, "value", exactly(value))),
        None => parent.inner("outputs", field, "a string or a table", |table| {
            let topic = table.optional("topic");
            (
                topic,
                Parts::of(table, scope)
                    .record()
                    .number("timestamp_ms")
                    .finish(),
            )
        })?,
    };
    let topic = match topic {
        Some(topic) => {
            let written = scope.pipelines().flat_map(Pipeline::output_topics);
            scope.one_of(topic, "output or route topic", written)
        }
        None => {
            let last = scope
                .pipelines()
                .rev()
                .find_map(|pipeline| pipeline.output.clone());
            if last.is_none() && scope.pipelines.is_some() {
                let help = r#"give the pipeline an output, or add topic = "TOPIC" for a route"#;
                field.report("no pipeline has an output", help);
            }
            last
        }
    };
    Some(Output {
        topic: topic?,
        item,
    })
}

fn stage_name(field: Field<'_>, pipeline: Option<&str>, scope: &Scope<'_>) -> Option<String> {
    let pipelines = scope.pipelines();
    let pipelines = pipelines.filter(|each| pipeline.is_none_or(|name| each.name == name));
    let stages = pipelines.flat_map(|pipeline| &pipeline.stages);
    scope.one_of(field, "stage", stages.map(|stage| stage.name.as_str()))
}

fn dead_letter(table: &mut Table<'_>, scope: &Scope<'_>) -> Item {
    Parts::of(table, scope)
        .name("stage", |field| stage_name(field, None, scope))
        .with("error", |_, field| {
            Some(Pattern::Content(Content::Contains(part(field)?)))
        })
        .number("attempts")
        .content("session")
        .content("timer")
        .record()
        .finish()
}

fn request(table: &mut Table<'_>, scope: &Scope<'_>) -> Item {
    Parts::of(table, scope)
        .name("upstream", |field| {
            let (name, known) = (text(field)?, scope.upstreams.iter().copied());
            check_known(field, name, "upstream", known).then(|| name.to_owned())
        })
        .content("method")
        .content("path")
        .with("headers", |table, field| {
            let mut headers = entries(table, field, scope, content);
            headers
                .iter_mut()
                .for_each(|(name, _)| name.make_ascii_lowercase());
            let coverage = field
                .items()
                .map_or(Coverage::LastOfName, |_| Coverage::EachOfName);
            Some(Pattern::Entries(headers, coverage))
        })
        .content("body")
        .finish()
}

fn state(table: &mut Table<'_>, scope: &Scope<'_>) -> Option<State> {
    let session = table.required("session", r#"add session = "SESSION""#);
    let session = session.and_then(|field| some_bytes(table, field, scope));
    let pipeline = table.optional("pipeline").and_then(|field| {
        let names = scope.pipelines().map(|pipeline| pipeline.name.as_str());
        scope.one_of(field, "pipeline", names)
    });
    let stage = table.optional("stage");
    let stage = stage.and_then(|field| stage_name(field, pipeline.as_deref(), scope));
    let says_nothing = table
        .optional("values")
        .or(table.optional("timers"))
        .is_none();
    if says_nothing && !table.has_unknown_keys() {
        let help = "add values or timers; values = {} checks that there are none";
        table
            .reader
            .report(&table.place, "this item checks nothing", help);
    }
    let item = Parts::of(table, scope)
        .with("values", |table, field| {
            let mut values = entries(table, field, scope, content);
            values.sort_by(|(a, _), (b, _)| a.cmp(b));
            Some(Pattern::Entries(values, Coverage::All))
        })
        .with("timers", |_, field| {
            let names = items(field).into_iter().filter_map(text);
            let mut names: Vec<_> = names.map(str::to_owned).collect();
            names.sort();
            Some(Pattern::Names(names))
        })
        .finish();
    Some(State {
        pipeline,
        stage,
        session: session?,
        item,
    })
}

fn log<'a>(parent: &Table<'a>, field: Field<'a>, scope: &Scope<'_>) -> Option<Item> {
    if field.value().is_str() {
        return Some(shorthand(field, "text", logged(field)?));
    }
    parent.inner("logs", field, "a string or a table", |table| {
        let level = |field: Field<'_>| {
            let level = field.checked(&format!("write one of {}", LEVELS.join(", ")), |text| {
                LEVELS
                    .contains(&text)
                    .then_some(())
                    .ok_or("not a level".to_owned())
            });
            Some(level?.value)
        };
        Parts::of(table, scope)
            .name("level", level)
            .with("text", |_, field| logged(field))
            .finish()
    })
}

/// A part of a line, with control characters escaped as the log has them.
fn logged(field: Field<'_>) -> Option<Pattern> {
    let escaped = Printable(&part(field)?).to_string();
    Some(Pattern::Content(Content::Contains(escaped.into())))
}
