//! The cluster that a whole benchmark runs against.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use tokio::runtime::Runtime;
use wasmill::config::Kafka;
use wasmill::topics::kafka::Cluster;
use wasmill::topics::kafka::client::Writer;
use wasmill_cluster::Options;

use crate::service::Service;
use crate::workload::PARTITIONS;

pub struct Bench {
    pub cluster: Arc<Cluster>,
    pub service: Service,
    /// What the `nlu` workload learns from.
    pub intents: String,
    admin: AdminClient<DefaultClientContext>,
    runtime: Runtime,
    topics_made: usize,
    brokers: wasmill_cluster::Cluster,
}

pub fn connect(brokers: &str) -> Result<Arc<Cluster>> {
    Cluster::connect(&Kafka {
        brokers: brokers.into(),
        client: Vec::new(),
    })
}

impl Bench {
    pub fn start(brokers: usize, intents: String) -> Result<Self> {
        // Deleted outputs go at once, or writing them to disk would slow the next run.
        let properties = vec![
            ("log.segment.delete.delay.ms".into(), "0".into()),
            ("log.initial.task.delay.ms".into(), "0".into()),
        ];
        let brokers = wasmill_cluster::Cluster::start(Options {
            brokers,
            properties,
            ..Options::default()
        })?;
        let cluster = connect(&brokers.bootstrap())?;
        let admin = cluster.settings.inspector().create()?;
        Ok(Self {
            cluster,
            service: Service::start()?,
            intents,
            admin,
            runtime: tokio::runtime::Builder::new_current_thread().build()?,
            topics_made: 0,
            brokers,
        })
    }

    pub fn bootstrap(&self) -> String {
        self.brokers.bootstrap()
    }

    pub fn new_topic(&mut self, purpose: &str) -> Result<String> {
        self.topics_made += 1;
        let name = format!("{purpose}-{}", self.topics_made);
        let topic = NewTopic::new(&name, PARTITIONS, TopicReplication::Fixed(-1));
        for result in self
            .runtime
            .block_on(self.admin.create_topics([&topic], &AdminOptions::new()))?
        {
            result.map_err(|(name, code)| anyhow!("cannot create {name}: {code}"))?;
        }
        // Leaders are chosen a moment later.
        let mut answers = (0..100).map(|_| {
            std::thread::sleep(std::time::Duration::from_millis(100));
            self.ends(&name)
        });
        answers
            .find(Result::is_ok)
            .ok_or_else(|| anyhow!("topic {name} has not appeared"))??;
        Ok(name)
    }

    pub fn delete_topic(&self, name: &str) -> Result<()> {
        self.runtime
            .block_on(self.admin.delete_topics(&[name], &AdminOptions::new()))?;
        Ok(())
    }

    /// With the state of the group that is named after it, which the broker would go on compacting.
    pub fn delete_output(&self, name: &str) -> Result<()> {
        self.delete_topic(name)?;
        self.delete_topic(&format!("{name}.state"))
    }

    pub fn ends(&self, topic: &str) -> Result<Vec<i64>> {
        self.cluster
            .log_ends(topic, &(0..PARTITIONS).collect::<Vec<_>>())
    }

    pub fn writer(&self, topic: &str, linger_ms: u32) -> Result<Writer> {
        Writer::new(
            self.cluster
                .settings
                .writer(&[])
                .set("linger.ms", linger_ms.to_string()),
            [topic],
        )
    }
}
