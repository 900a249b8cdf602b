//! Runs records through a config to their end, on the in-process log or on Kafka.

use wasmill_cluster::free_port;

use super::{Config, Invocation, Job, Mill, Record};

/// What `{job}` stands for without Kafka.
pub const LOCAL: &str = "local";

pub type Runner = fn(&Config, &[Record]) -> Outcome;

pub struct Outcome {
    pub input_topic: String,
    pub outputs: Vec<Record>,
    pub dead_letters: Vec<Record>,
    pub mill: Mill,
}

/// A loopback address at which nothing listens.
pub fn closed_address() -> String {
    format!("127.0.0.1:{}", free_port().unwrap())
}

/// A command whose config names no live broker.
pub fn offline(subcommand: &str, config: &Config) -> Invocation {
    Invocation::with_config(subcommand, &config.text(LOCAL, &closed_address()))
}

/// `run --input -`.
pub fn local(config: &Config) -> Invocation {
    offline("run", config).args(["--input", "-"])
}

#[track_caller]
pub fn run_local(config: &Config, records: &[Record]) -> Outcome {
    Outcome::of_local(local(config).records(records))
}

#[track_caller]
pub fn run_on_kafka(config: &Config, records: &[Record]) -> Outcome {
    Job::new(1).run(config, records)
}

impl Job {
    #[track_caller]
    pub fn run(&self, config: &Config, records: &[Record]) -> Outcome {
        self.send(records);
        Outcome {
            mill: self.drain(config),
            input_topic: self.input.clone(),
            outputs: self.outputs(),
            dead_letters: self.dead_letters(),
        }
    }
}

impl Outcome {
    #[track_caller]
    pub fn of_local(invocation: Invocation) -> Self {
        let mill = invocation.exits_with(0);
        let printed_to = |suffix| {
            let mut records = mill.printed();
            records.retain(|record| record.topic.ends_with(suffix));
            records
        };
        Self {
            input_topic: format!("{LOCAL}.in"),
            outputs: printed_to(".out"),
            dead_letters: printed_to(".dlq"),
            mill,
        }
    }

    /// The outputs of a run that must have had no dead letter.
    #[track_caller]
    pub fn clean_outputs(&self) -> &[Record] {
        assert!(self.dead_letters.is_empty(), "{:?}", self.dead_letters);
        &self.outputs
    }
}
