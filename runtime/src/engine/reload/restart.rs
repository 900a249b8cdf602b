//! The changes that a running process cannot take, each by name.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::config::{Config, Kafka, Outbox, Pipeline, Place, Problem, Runtime};
use crate::engine::plan::Plan;
use crate::engine::stages::Stages;
use crate::upstream::is_same_upstream;

const HELP: &str = "restart wasmill to apply it, or undo it to reload the rest";

/// Names keys and never values, which may be secret.
pub struct Restarts {
    /// The config as a whole.
    place: Place,
    pub problems: Vec<Problem>,
}

impl Restarts {
    pub fn new(place: Place) -> Self {
        Self {
            place,
            problems: Vec::new(),
        }
    }

    pub fn check_kafka(&mut self, old: &Kafka, new: &Kafka) {
        self.compare("brokers in [kafka]", old.brokers == new.brokers);
        let [old, new] = [old, new].map(|kafka| {
            let properties = kafka
                .client
                .iter()
                .map(|property| (&property.name, &property.value));
            properties.collect::<BTreeMap<_, _>>()
        });
        for name in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
            self.compare(
                &format!("client.{name:?} in [kafka]"),
                old.get(name) == new.get(name),
            );
        }
    }

    pub fn check_runtime(&mut self, old: &Runtime, new: &Runtime) {
        // Names every field, so that a new one cannot be forgotten.
        let Runtime {
            memory,
            workers,
            drain_timeout,
            watch: _,
            log_rate,
        } = *new;
        self.compare("memory in [runtime]", old.memory == memory);
        self.compare("log_rate in [runtime]", old.log_rate == log_rate);
        self.compare("workers in [runtime]", old.workers == workers);
        self.compare(
            "drain_timeout in [runtime]",
            old.drain_timeout == drain_timeout,
        );
    }

    pub fn check_observation(&mut self, old: &Config, new: &Config) {
        self.compare("[admin]", old.admin == new.admin);
        let is_same = match (&old.traces, &new.traces) {
            (Some(old), Some(new)) => {
                is_same_upstream(&old.collector, &new.collector)
                    && (old.sample, &old.service) == (new.sample, &new.service)
            }
            (old, new) => old.is_none() && new.is_none(),
        };
        self.compare("[traces]", is_same);
    }

    pub fn check_ingest(&mut self, old: &Config, new: &Config) {
        self.compare(
            "[gateway], or to the session of a topic of its,",
            old.gateway == new.gateway,
        );
        let [old, new] = [old, new].map(|config| {
            config.outbox.as_ref().map(
                |Outbox {
                     name,
                     database,
                     tls,
                     table,
                     topics,
                     keep,
                 }| {
                    let certificate = tls.identity.as_ref().map(|identity| &identity.cert);
                    (
                        name,
                        database,
                        &tls.roots.roots,
                        certificate,
                        table,
                        topics,
                        keep,
                    )
                },
            )
        });
        self.compare("[outbox]", old == new);
    }

    /// For a process whose pipelines decide when it ends, or what its log keeps.
    pub fn check_same_pipelines(&mut self, old: &Config, new: &Config) {
        let [old, new] = [old, new].map(|config| {
            let names = config.pipelines.iter().map(|pipeline| &pipeline.name);
            names.collect::<Vec<_>>()
        });
        for name in new.iter().filter(|name| !old.contains(name)) {
            self.need(&format!(
                "without Kafka or under --drain, adding pipeline {name:?}"
            ));
        }
        for name in old.iter().filter(|name| !new.contains(name)) {
            self.need(&format!(
                "without Kafka or under --drain, removing pipeline {name:?}"
            ));
        }
    }

    /// A new name is a new group by default, which would run the whole input again.
    pub fn check_not_renamed(&mut self, added: &Pipeline, removed: &[Arc<Plan>]) {
        for Pipeline {
            name, input, group, ..
        } in removed.iter().map(|plan| &plan.pipeline)
        {
            if *input == added.input || *group == added.group {
                self.need(&format!("renaming pipeline {name:?} to {:?}", added.name));
            }
        }
    }

    /// `stateful` is the plan's own [`Plan::stateful_stages`].
    pub fn check_pipeline(
        &mut self,
        plan: &Plan,
        stateful: &BTreeSet<String>,
        new: &Pipeline,
        stages: &Stages,
    ) {
        let old = &plan.pipeline;
        let Pipeline {
            name,
            input,
            output: _,
            group,
            start,
            session,
            dedup,
            holds_sessions,
            buffer,
            stages: chain,
        } = new;
        for (key, is_same) in [
            ("input", old.input == *input),
            ("group", old.group == *group),
            ("start", old.start == *start),
            ("session", old.session == *session),
            ("dedup", old.dedup == *dedup),
            ("on_dead_letter", old.holds_sessions == *holds_sessions),
            ("buffer", old.buffer == *buffer),
        ] {
            self.compare(&format!("{key} of pipeline {name:?}"), is_same);
        }
        for (stage, pools) in chain.iter().zip(&stages.pools) {
            let mut need = |change: String| {
                self.problems.push(
                    stage
                        .place
                        .problem(format!("{change} needs a restart"), HELP),
                );
            };
            // Its partitions were taken up without their state, and without the checks on it.
            if pools.keep_state() && !plan.may_keep_state {
                need(format!(
                    "giving the stateless pipeline {name:?} a plugin that imports state or timers, in stage {:?},",
                    stage.name
                ));
            }
            // The schedule of all stored sessions follows from it.
            let before = old.stages.iter().find(|known| known.name == stage.name);
            if stage.state_ttl != before.and_then(|known| known.state_ttl) {
                need(format!("a change to state_ttl of stage {:?}", stage.name));
            }
        }
        self.check_keeps_stateful_stages(stateful, new);
    }

    pub fn check_keeps_stateful_stages(&mut self, stateful: &BTreeSet<String>, new: &Pipeline) {
        for gone in stateful
            .iter()
            .filter(|name| !new.stages.iter().any(|stage| stage.name == **name))
        {
            self.problems.push(self.place.problem(
                format!(
                    "removing or renaming stage {gone:?} of pipeline {:?}, which may hold state or timers, needs a restart",
                    new.name
                ),
                format!("give it its name back; or stop wasmill, run wasmill reset --forget-stage {gone}, and start it again"),
            ));
        }
    }

    fn compare(&mut self, key: &str, is_same: bool) {
        if !is_same {
            self.need(&format!("a change to {key}"));
        }
    }

    fn need(&mut self, change: &str) {
        self.problems.push(
            self.place
                .problem(format!("{change} needs a restart"), HELP),
        );
    }
}
