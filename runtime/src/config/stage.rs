//! A `[[pipeline.stage]]` table.

use std::time::Duration;

use bytesize::GIB;
use wasmill_core::retry::RetryPolicy;

use super::field::Field;
use super::names::{NAME_HELP, TOPIC_HELP, check_name};
use super::quantity::{TICK, parse_count};
use super::reader::Written;
use super::runtime::{MIN_MEMORY, MemoryBudget};
use super::table::Table;
use super::{Build, PluginSource, Route, Stage, canary, check_topic_name, settings, upstream};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_ATTEMPTS: u32 = 10;
const MAX_ATTEMPTS: u32 = 1_000_000;
const DEFAULT_RETRY_BASE: Duration = Duration::from_millis(100);
const DEFAULT_RETRY_CAP: Duration = Duration::from_secs(5);
const DEFAULT_CONCURRENCY: usize = 1000;
const MAX_CONCURRENCY: usize = 1_000_000;
const DEFAULT_MEMORY: usize = 128 << 20;
/// All that a 32-bit WebAssembly memory can address.
const MAX_MEMORY: u64 = 4 * GIB;

/// Adds to `names` and `route_topics` even if the stage is broken, for the checks that span stages.
pub fn read(
    table: &mut Table<'_>,
    budget: &MemoryBudget,
    upstreams: &[&str],
    names: &mut Vec<Written<String>>,
    route_topics: &mut Vec<Written<String>>,
) -> Option<Stage> {
    let name = table
        .required("name", r#"add name = "NAME""#)
        .and_then(|field| field.checked(NAME_HELP, check_name));
    names.extend(name.clone());
    let plugin = table
        .required("plugin", r#"add plugin = "PATH.wasm" or "builtin:NAME""#)
        .and_then(plugin);
    let build = table
        .optional("build")
        .and_then(|field| build(field, plugin.as_ref()));
    let settings = table.optional("settings").map(settings::to_json);
    let timeout = table
        .optional("timeout")
        .and_then(|field| field.duration(TICK));
    let retry = table.section("retry", retry);
    let concurrency = table
        .optional("concurrency")
        .and_then(|field| field.count(MAX_CONCURRENCY));
    let memory = table
        .optional("memory")
        .and_then(|field| memory(field, budget));
    let fresh_instance = table.optional("fresh_instance").and_then(|f| f.flag());
    let upstreams = table
        .optional("upstreams")
        .map(|field| upstream::grants(field, upstreams));
    let routes = table
        .optional("routes")
        .map(|field| routes(field, route_topics));
    let canary = table
        .optional("canary")
        .and_then(|_| table.section("canary", canary::read));
    let state_ttl = table
        .optional("state_ttl")
        .and_then(|field| field.lifetime());

    // Return early only from here on: a key that was never asked for is reported as unknown.
    let plugin = plugin?;
    Some(Stage {
        name: name?.value,
        plugin: plugin.value,
        place: plugin.place,
        build,
        settings: settings.unwrap_or_else(|| "{}".to_owned()),
        timeout: timeout.map_or(DEFAULT_TIMEOUT, |timeout| timeout.value),
        retry,
        concurrency: concurrency.unwrap_or(DEFAULT_CONCURRENCY),
        memory: memory.unwrap_or(DEFAULT_MEMORY.min(budget.bytes)),
        fresh_instance: fresh_instance.unwrap_or(false),
        upstreams: upstreams.unwrap_or_default(),
        routes: routes.unwrap_or_default(),
        canary,
        state_ttl,
    })
}

pub fn plugin(field: Field<'_>) -> Option<Written<PluginSource>> {
    let help = r#"write the path of a Wasm file, or "builtin:NAME""#;
    field.parse(help, |text| match (text, text.strip_prefix("builtin:")) {
        ("", _) | (_, Some("")) => Err("it names no plugin".to_owned()),
        (_, Some(name)) => Ok(PluginSource::Builtin(name.to_owned())),
        (path, None) => Ok(PluginSource::File(field.reader.source.resolve(path))),
    })
}

/// Placeholders are left to the shell, so that a variable's value is never read as a command.
fn build(field: Field<'_>, plugin: Option<&Written<PluginSource>>) -> Option<Build> {
    let help = r#"write a shell command that writes the plugin to "$WASMILL_OUTPUT""#;
    let Some(command) = field.value().as_str() else {
        field.report_type("a string", help);
        return None;
    };
    match &plugin?.value {
        _ if command.trim().is_empty() => field.report("build has no command", help),
        PluginSource::Builtin(_) => field.report("a built-in plugin needs no build", "remove it"),
        PluginSource::File(path) => {
            return Some(Build {
                command: command.to_owned(),
                folder: field.reader.source.resolve(""),
                plugin: path.clone(),
            });
        }
    }
    None
}

fn retry(table: &mut Table<'_>) -> RetryPolicy {
    let attempts = table.optional("attempts").and_then(attempts);
    let base = table.optional("base").and_then(|f| f.duration(TICK));
    let cap = table.optional("cap").and_then(|f| f.duration(TICK));
    if let (Some(base), Some(cap)) = (&base, &cap)
        && base.value > cap.value
    {
        table.reader.report(
            &base.place,
            format!("retry base {} is above its cap {}", base.shown, cap.shown),
            "lower base or raise cap: the wait starts at base and doubles up to cap",
        );
    }
    // A default gives way to the bound that is written.
    let cap = cap.map(|cap| cap.value);
    let default_base = cap.map_or(DEFAULT_RETRY_BASE, |cap| cap.min(DEFAULT_RETRY_BASE));
    let base = base.map_or(default_base, |base| base.value);
    RetryPolicy {
        attempts: attempts.unwrap_or(Some(DEFAULT_ATTEMPTS)),
        base,
        cap: cap.unwrap_or(DEFAULT_RETRY_CAP.max(base)),
    }
}

fn attempts(field: Field<'_>) -> Option<Option<u32>> {
    let help = format!(r#"write "forever", or 1 to {MAX_ATTEMPTS}, counting the first attempt"#);
    let attempts = field.parse_scalar("a number", &help, |text| match text.trim() {
        "forever" => Ok(None),
        number => parse_count(number, MAX_ATTEMPTS).map(Some),
    })?;
    Some(attempts.value)
}

fn memory(field: Field<'_>, budget: &MemoryBudget) -> Option<usize> {
    let memory = field.size(MIN_MEMORY..=MAX_MEMORY)?;
    if memory.value > budget.bytes {
        field.report(
            format!(
                "memory {} is more than all instances may use together, which is {}",
                memory.shown, budget.shown
            ),
            "lower it, or raise memory in [runtime]",
        );
    }
    Some(memory.value)
}

fn routes(field: Field<'_>, topics: &mut Vec<Written<String>>) -> Vec<Route> {
    let mut routes = Vec::new();
    for route in field.entries() {
        if let Err(reason) = check_name(route.key) {
            let message = format!(r#"a route cannot be named "{}": {reason}"#, route.label());
            route.report_key(message, NAME_HELP);
        }
        if route.value().is_table() {
            let help = r#"write routes.NAME = "TOPIC", with quotes around a NAME that has dots"#;
            route.report_type("a topic", help);
        } else if let Some(topic) = route.checked(TOPIC_HELP, check_topic_name) {
            routes.push(Route {
                name: route.key.to_owned(),
                topic: topic.value.clone(),
            });
            topics.push(topic);
        }
    }
    routes
}
