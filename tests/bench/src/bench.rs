//! The cluster that a whole benchmark runs against.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use tokio::runtime::Runtime;
use wasmill::config::Kafka;
use wasmill::topics::kafka::Cluster;
use wasmill::topics::kafka::client::{Consumer, Writer};
use wasmill_chaos::wait_until;
use wasmill_cluster::Options;

use crate::service::Service;
use crate::workload::{PLAIN, Workload};

pub struct Bench {
    pub cluster: Arc<Cluster>,
    pub service: Service,
    /// What the `nlu` workload learns from.
    pub intents: String,
    admin: AdminClient<DefaultClientContext>,
    runtime: Runtime,
    /// Of every topic that was made.
    partitions: HashMap<String, Vec<i32>>,
    _own_brokers: Option<wasmill_cluster::Cluster>,
}

pub fn connect(brokers: &str) -> Result<Arc<Cluster>> {
    Cluster::connect(&Kafka {
        brokers: brokers.into(),
        client: Vec::new(),
    })
}

impl Bench {
    /// With a `port`, it uses the broker that runs there on loopback.
    pub fn start(brokers: usize, port: Option<u16>, intents: String) -> Result<Self> {
        // Deleted outputs go at once, or writing them to disk would slow the next run.
        let properties = vec![
            ("log.segment.delete.delay.ms".into(), "0".into()),
            ("log.initial.task.delay.ms".into(), "0".into()),
        ];
        let (bootstrap, own_brokers) = match port {
            Some(port) => (format!("127.0.0.1:{port}"), None),
            None => {
                let own = wasmill_cluster::Cluster::start(Options {
                    brokers,
                    properties,
                    ..Options::default()
                })?;
                (own.bootstrap(), Some(own))
            }
        };
        let cluster = connect(&bootstrap)?;
        let admin = cluster.settings.inspector().create()?;
        Ok(Self {
            cluster,
            service: Service::start()?,
            intents,
            admin,
            runtime: tokio::runtime::Builder::new_current_thread().build()?,
            partitions: HashMap::new(),
            _own_brokers: own_brokers,
        })
    }

    pub fn bootstrap(&self) -> String {
        self.cluster.settings.brokers().into()
    }

    pub fn new_topic(&mut self, purpose: &str) -> Result<String> {
        self.new_topic_for(&PLAIN, purpose)
    }

    pub fn new_topic_for(&mut self, workload: &Workload, purpose: &str) -> Result<String> {
        let name = format!("{purpose}-{}-{}", std::process::id(), self.partitions.len());
        self.partitions
            .insert(name.clone(), (0..workload.partitions).collect());
        let topic = NewTopic::new(&name, workload.partitions, TopicReplication::Fixed(-1));
        for result in self
            .runtime
            .block_on(self.admin.create_topics([&topic], &AdminOptions::new()))?
        {
            result.map_err(|(name, code)| anyhow!("cannot create {name}: {code}"))?;
        }
        // Leaders are chosen a moment later.
        wait_until("a new topic's leaders", || Ok(self.ends(&name).is_ok()))?;
        Ok(name)
    }

    pub fn delete_topic(&self, name: &str) -> Result<()> {
        self.runtime
            .block_on(self.admin.delete_topics(&[name], &AdminOptions::new()))?;
        Ok(())
    }

    /// With the state of the group that is named after it, which the broker would go on compacting.
    pub fn delete_output(&self, name: &str) -> Result<()> {
        ["", ".state", "-counts-changelog"]
            .iter()
            .try_for_each(|suffix| self.delete_topic(&format!("{name}{suffix}")))
    }

    pub fn ends(&self, topic: &str) -> Result<Vec<i64>> {
        self.cluster.log_ends(topic, self.partitions(topic))
    }

    pub fn partitions(&self, topic: &str) -> &[i32] {
        &self.partitions[topic]
    }

    /// Tells whether `group` has committed all that `input` holds now.
    pub fn watch(&self, group: &str, input: &str) -> Result<impl Fn() -> Result<bool> + use<>> {
        let client = Consumer::new(&self.cluster.settings.fetcher(group))?;
        let (ends, partitions, input) = (
            self.ends(input)?,
            self.partitions(input).to_vec(),
            input.to_owned(),
        );
        Ok(move || {
            let commits = client.commits(&input, &partitions, Duration::from_secs(30))?;
            let offsets = commits
                .into_iter()
                .map(|commit| commit.map_or(0, |commit| commit.offset));
            Ok(offsets.eq(ends.iter().copied()))
        })
    }

    pub fn writer(&self, topic: &str, linger_ms: u32) -> Result<Writer> {
        Writer::new(
            self.cluster
                .settings
                .writer(&[])
                .set("linger.ms", linger_ms.to_string())
                .set("queue.buffering.max.kbytes", "65536"),
            [topic],
        )
    }
}
