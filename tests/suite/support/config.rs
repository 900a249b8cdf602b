//! Builds configs. In any string, `{job}` stands for the test's own prefix.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;
pub use wasmill_chaos::storm::Protocol;

/// Dotted TOML keys and their values. JSON's scalars and arrays are valid TOML as they are.
type Table = BTreeMap<String, Value>;

#[derive(Clone)]
pub struct Stage(Table);

/// Reads `{job}.in` in the group `{job}`, and writes `{job}.out`. The first pipeline is `main`.
#[derive(Clone)]
pub struct Config {
    kafka: Table,
    runtime: Table,
    upstreams: Table,
    /// Dotted keys of other tables, such as `admin.token`.
    top: Table,
    pipelines: Vec<(Table, Vec<Stage>)>,
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn guest(name: &str) -> PathBuf {
    repository().join(format!("tests/guests/built/{name}.wasm"))
}

/// The guest that does as each record orders, and traces its calls.
pub fn probe() -> Stage {
    probe_named("probe")
}

pub fn probe_named(name: &str) -> Stage {
    Stage::new(name, guest("probe"))
        .set("settings.name", name)
        .set("settings.trace", true)
}

/// The probe that also obeys orders about state and timers.
pub fn keeper(name: &str) -> Stage {
    probe_named(name).set("plugin", guest("probe-stateful").to_str().unwrap())
}

/// Adds each session's `count` of calls to its outputs.
pub fn counter() -> Stage {
    keeper("probe").always("count", true)
}

/// A core module that adds `"stamped": true` to a JSON object.
pub fn stamp() -> Stage {
    Stage::new("stamp", guest("module-wasip1"))
}

impl Stage {
    pub fn new(name: &str, plugin: impl AsRef<Path>) -> Self {
        let stage = Self(Table::new()).set("name", name);
        stage.set("plugin", plugin.as_ref().to_str().unwrap())
    }

    pub fn set(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.0.insert(key.into(), value.into());
        self
    }

    /// An order that the probe obeys on every call.
    pub fn always(self, order: &str, value: impl Into<Value>) -> Self {
        self.set(&format!("settings.always.{order}"), value)
    }

    /// Obeys `hold` orders for ever. A process without this finishes the same records.
    pub fn holding(self) -> Self {
        self.set("settings.hold", true)
            .set("timeout", "1h")
            .set("retry.attempts", "forever")
    }

    pub fn granted(self, upstream: &str) -> Self {
        self.set("upstreams", [upstream])
    }

    pub fn untraced(self) -> Self {
        self.set("settings.trace", false)
    }

    pub fn back_off(self, base: &str, cap: &str) -> Self {
        self.set("retry.base", base).set("retry.cap", cap)
    }
}

impl Config {
    pub fn new(stage: Stage) -> Self {
        let config = Self {
            kafka: Table::new(),
            // The probe's traces must all arrive.
            runtime: Table::from([("log_rate".into(), 100_000_000.into())]),
            top: Table::new(),
            upstreams: Table::new(),
            pipelines: Vec::new(),
        };
        config.add_pipeline("main", "{job}", "{job}.in", stage)
    }

    /// Adds a stage to the last pipeline.
    pub fn then(mut self, stage: Stage) -> Self {
        self.last_pipeline().1.push(stage);
        self
    }

    /// Adds a pipeline, which the one before feeds through the topic `{job}.NAME`.
    pub fn linked_to(self, name: &str, stage: Stage) -> Self {
        let link = format!("{{job}}.{name}");
        self.pipeline("output", &link)
            .add_pipeline(name, &format!("{{job}}-{name}"), &link, stage)
    }

    /// Sets a key of the last pipeline.
    pub fn pipeline(mut self, key: &str, value: &str) -> Self {
        self.last_pipeline().0.insert(key.into(), value.into());
        self
    }

    /// Turns dedup on for the last pipeline. `id` may be a list.
    pub fn dedup(mut self, id: impl Into<Value>) -> Self {
        self.last_pipeline().0.insert("dedup.id".into(), id.into());
        self
    }

    pub fn without_output(mut self) -> Self {
        self.last_pipeline().0.remove("output");
        self
    }

    pub fn runtime(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.runtime.insert(key.into(), value.into());
        self
    }

    pub fn upstream(mut self, name: &str, key: &str, value: impl Into<Value>) -> Self {
        self.upstreams.insert(format!("{name}.{key}"), value.into());
        self
    }

    pub fn top(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.top.insert(key.into(), value.into());
        self
    }

    pub fn brokers(mut self, address: &str) -> Self {
        self.kafka.insert("brokers".into(), address.into());
        self
    }

    pub fn client(mut self, property: &str, value: &str) -> Self {
        let key = format!("client.\"{property}\"");
        self.kafka.insert(key, value.into());
        self
    }

    /// Makes rebalances, and takeovers from a dead process, a matter of a few seconds.
    pub fn quick_failover(self, protocol: Protocol) -> Self {
        let config = self
            .runtime("drain_timeout", "500ms")
            .client("transaction.timeout.ms", "6000");
        match protocol {
            Protocol::Classic => config
                .client("session.timeout.ms", "4000")
                .client("heartbeat.interval.ms", "300"),
            // Here the broker sets the timing.
            Protocol::Kip848 => config.client("group.protocol", "consumer"),
        }
    }

    /// Notices changes to the input topic within a second.
    pub fn watchful(self) -> Self {
        self.client("topic.metadata.refresh.interval.ms", "500")
            .quick_failover(Protocol::Classic)
    }

    pub fn text(&self, job: &str, default_brokers: &str) -> String {
        let mut kafka = Table::from([("brokers".into(), default_brokers.into())]);
        kafka.extend(self.kafka.clone());
        let mut text = if self.top.is_empty() {
            String::new()
        } else {
            section("", &self.top)
        };
        text += &section("[kafka]", &kafka);
        text += &section("[runtime]", &self.runtime);
        if !self.upstreams.is_empty() {
            text += &section("[upstreams]", &self.upstreams);
        }
        for (pipeline, stages) in &self.pipelines {
            text += &section("[[pipeline]]", pipeline);
            for stage in stages {
                text += &section("[[pipeline.stage]]", &stage.0);
            }
        }
        text.replace("{job}", job)
    }

    fn add_pipeline(mut self, name: &str, group: &str, input: &str, stage: Stage) -> Self {
        self.pipelines.push((Table::new(), vec![stage]));
        self.pipeline("name", name)
            .pipeline("group", group)
            .pipeline("input", input)
            .pipeline("output", "{job}.out")
    }

    fn last_pipeline(&mut self) -> &mut (Table, Vec<Stage>) {
        self.pipelines.last_mut().unwrap()
    }
}

fn section(heading: &str, table: &Table) -> String {
    let lines = table
        .iter()
        .map(|(key, value)| format!("{key} = {value}\n"));
    format!("{heading}\n{}\n", lines.collect::<String>())
}
