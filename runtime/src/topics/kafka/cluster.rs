//! First contact with a cluster, and the questions that need no group.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use rdkafka::Offset;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode;

use super::client::{Consumer, Member, TopicDescription, Trouble};
use super::settings::Settings;
use crate::config::Kafka;
use crate::limits::CONNECT_WAIT;

/// How long one question may take.
pub(super) const REQUEST_WAIT: Duration = Duration::from_secs(10);

pub struct Cluster {
    pub settings: Settings,
    inspector: Consumer,
}

impl Cluster {
    /// Fails within seconds, with the cause, if no broker lets us in.
    pub fn connect(kafka: &Kafka) -> anyhow::Result<Arc<Self>> {
        let settings = Settings::new(kafka);
        let inspector = Consumer::new(&settings.inspector())
            .context("cannot set up Kafka's client; check [kafka] client")?;
        inspector.observer().quiet.store(true, SeqCst);
        let deadline = Instant::now() + CONNECT_WAIT;
        while inspector
            .client()
            .fetch_cluster_id(Duration::from_millis(100))
            .is_none()
        {
            let trouble = inspector.observer().last_trouble();
            let refused = trouble
                .as_ref()
                .is_some_and(|trouble| trouble.code == RDKafkaErrorCode::Authentication);
            if refused || Instant::now() >= deadline {
                return Err(explain(settings.brokers(), trouble));
            }
        }
        Ok(Arc::new(Self {
            settings,
            inspector,
        }))
    }

    /// `None` if there is no such topic.
    pub fn find(&self, topic: &str) -> anyhow::Result<Option<TopicDescription>> {
        self.inspector
            .describe(topic, REQUEST_WAIT)
            .map_err(|trouble| {
                let connection = self.inspector.observer().last_trouble();
                match connection.filter(|_| trouble.code == RDKafkaErrorCode::OperationTimedOut) {
                    Some(cause) => anyhow!(
                        "cannot look up topic {topic}: {trouble}; the last error was: {cause}"
                    ),
                    None => anyhow!("cannot look up topic {topic}: {trouble}"),
                }
            })
    }

    pub fn describe(&self, topic: &str) -> anyhow::Result<TopicDescription> {
        self.find(topic)?
            .with_context(|| format!("topic {topic} does not exist"))
    }

    pub fn members(&self, group: &str) -> anyhow::Result<Vec<Member>> {
        let members = self.inspector.members(group, REQUEST_WAIT);
        members.with_context(|| format!("cannot describe group {group}"))
    }

    pub fn log_starts(&self, topic: &str, partitions: &[i32]) -> anyhow::Result<Vec<i64>> {
        self.edges(topic, partitions, Offset::Beginning)
    }

    /// Counts records of open transactions too.
    pub fn log_ends(&self, topic: &str, partitions: &[i32]) -> anyhow::Result<Vec<i64>> {
        self.edges(topic, partitions, Offset::End)
    }

    fn edges(&self, topic: &str, partitions: &[i32], edge: Offset) -> anyhow::Result<Vec<i64>> {
        let offsets = self.inspector.edges(topic, partitions, edge, REQUEST_WAIT);
        offsets.with_context(|| format!("cannot read the offsets of topic {topic}"))
    }
}

fn explain(brokers: &str, trouble: Option<Trouble>) -> anyhow::Error {
    const PROTOCOL_FIX: &str =
        "check that client.\"security.protocol\" matches the broker's listener";
    let Some(Trouble { code, reason }) = trouble else {
        return anyhow!(
            "cannot reach Kafka at {brokers}: no answer\n  help: check the address and any firewall, and {PROTOCOL_FIX}"
        );
    };
    let (what, fix) = match code {
        RDKafkaErrorCode::Authentication => (
            "log in to",
            "check client.\"sasl.username\", client.\"sasl.password\" and client.\"sasl.mechanism\"",
        ),
        _ if code == RDKafkaErrorCode::SSL || reason.contains("SSL routines") => (
            "set up TLS with",
            "point client.\"ssl.ca.location\" at the CA of the broker's certificate; for mutual TLS also set \
             client.\"ssl.certificate.location\" and client.\"ssl.key.location\"",
        ),
        RDKafkaErrorCode::Resolve => (
            "reach",
            "check the host name in [kafka] brokers or --brokers",
        ),
        _ if reason.contains("Connection refused") => (
            "reach",
            "start the broker, or correct [kafka] brokers or --brokers",
        ),
        _ => ("reach", PROTOCOL_FIX),
    };
    anyhow!("cannot {what} Kafka at {brokers}: {reason}\n  help: {fix}")
}
