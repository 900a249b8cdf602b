//! librdkafka's properties for each kind of client: our defaults, the user's, then the locked ones.

use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaConfRes;

use crate::config::{Kafka, Problem};
use crate::limits::MIB;
use crate::topics::Destination;

const DEFAULTS: &[(&str, &str)] = &[
    ("client.id", "wasmill"),
    // Back-to-back transactions retry on this. It still doubles in an outage.
    ("retry.backoff.ms", "1"),
    ("retry.backoff.max.ms", "250"),
    ("reconnect.backoff.max.ms", "1000"),
    ("topic.metadata.refresh.fast.interval.ms", "50"),
    // How soon new partitions are noticed.
    ("topic.metadata.refresh.interval.ms", "10000"),
    ("socket.keepalive.enable", "true"),
    // Forgetting the brokers when all are down makes librdkafka redial without back-off, and
    // strands a transaction on the forgotten coordinator.
    ("metadata.recovery.strategy", "none"),
    // The buffer is ours; librdkafka needs to hold only enough to hide a round trip.
    ("queued.min.messages", "20000"),
    ("queued.max.messages.kbytes", "256"),
    ("fetch.max.bytes", "1048576"),
    ("fetch.queue.backoff.ms", "5"),
    // A broker holds a fetch for idle partitions this long, while busy ones wait to join it.
    // A lone busy partition must not run through what it holds meanwhile.
    ("fetch.wait.max.ms", "25"),
    ("fetch.error.backoff.ms", "100"),
    // Each round flushes, so this only lets batches fill meanwhile.
    ("linger.ms", "20"),
];

/// Under KIP-848 the broker sets these, and librdkafka refuses them.
const CLASSIC_GROUP_DEFAULTS: &[(&str, &str)] = &[
    ("partition.assignment.strategy", "cooperative-sticky"),
    ("session.timeout.ms", "10000"),
    // A partition that moves waits for its new owner's next heartbeat.
    ("heartbeat.interval.ms", "300"),
];

const LOCKED: &[(&str, &str)] = &[
    ("allow.auto.create.topics", "false"),
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("auto.offset.reset", "error"),
    ("isolation.level", "read_committed"),
    ("enable.partition.eof", "true"),
    ("enable.idempotence", "true"),
    ("partitioner", "murmur2_random"),
    ("delivery.report.only.error", "true"),
];

/// Other names for properties that we set, which would otherwise compete with ours.
const ALIASES: &[(&str, &str)] = &[("queue.buffering.max.ms", "linger.ms")];

/// Well within the shortest session timeout that a broker allows by default, which is 6s.
const LONGEST_LEASE: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Settings(ClientConfig);

impl Settings {
    pub fn new(kafka: &Kafka) -> Self {
        let mut config = ClientConfig::new();
        let own = kafka.client.iter().map(|property| {
            let alias = ALIASES.iter().find(|(alias, _)| *alias == property.name);
            (
                alias.map_or(property.name.as_str(), |(_, name)| name),
                property.value.as_str(),
            )
        });
        for (name, value) in DEFAULTS
            .iter()
            .copied()
            .chain(own)
            .chain(LOCKED.iter().copied())
        {
            config.set(name, value);
        }
        config.set("bootstrap.servers", &kafka.brokers);
        // The observer does the filtering. It must hear of each lost connection, which is no error.
        config.set_log_level(RDKafkaLogLevel::Debug);
        Self(config)
    }

    /// Has librdkafka judge each of the user's properties, without connecting.
    pub fn problems(kafka: &Kafka) -> Vec<Problem> {
        let refused = kafka.client.iter().filter_map(|property| {
            let error = ClientConfig::new().set(&property.name, &property.value).create_native_config().err()?;
            let name = &property.name;
            Some(match error {
                KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, ..) => property.place.problem(
                    format!("librdkafka has no property {name:?}"),
                    "check the name against librdkafka's CONFIGURATION.md; some differ from the Java client's",
                ),
                // librdkafka's own words may repeat the value, which may be a secret.
                _ => property.place.problem(
                    format!("librdkafka does not accept this value for {name:?}"),
                    "see the property's range in librdkafka's CONFIGURATION.md; Kerberos and OIDC are not built in",
                ),
            })
        });
        refused.collect()
    }

    /// The client that holds a place in the group.
    pub fn member(&self, group: &str) -> ClientConfig {
        let mut config = self.0.clone();
        config.set("group.id", group);
        if self.has_classic_groups() {
            for (name, value) in CLASSIC_GROUP_DEFAULTS {
                set_default(&mut config, name, value);
            }
        }
        config
    }

    /// A client that is in no group, and sees the log to its very end.
    pub fn inspector(&self) -> ClientConfig {
        let mut config = self.0.clone();
        config
            .remove("group.protocol")
            .remove("group.remote.assignor")
            .remove("group.instance.id");
        config.set("isolation.level", "read_uncommitted");
        config
    }

    /// A client that reads committed records and the group's offsets, but never joins it.
    pub fn fetcher(&self, group: &str) -> ClientConfig {
        let mut config = self.inspector();
        config
            .set("group.id", group)
            .set("isolation.level", "read_committed");
        config
    }

    /// A producer whose batches fit all of `topics`.
    pub fn writer(&self, topics: &[Destination]) -> ClientConfig {
        let limits = || topics.iter().map(|topic| topic.rules.max_batch_bytes);
        let batch = limits()
            .chain([self.number("batch.size").unwrap_or(MIB)])
            .min()
            .unwrap_or(MIB);
        let largest = limits()
            .max()
            .unwrap_or(MIB)
            .saturating_add(MIB)
            .min(1_000_000_000);
        let mut config = self.inspector();
        config
            .set("batch.size", batch.max(1).to_string())
            .set("message.max.bytes", largest.to_string());
        config
    }

    pub fn transactional_writer(
        &self,
        topics: &[Destination],
        transactional_id: &str,
    ) -> ClientConfig {
        let mut config = self.unbounded_writer(topics);
        config.set("transactional.id", transactional_id);
        // After a crash, the new owner and every reader wait this long.
        set_default(&mut config, "transaction.timeout.ms", "10000");
        config
    }

    /// A producer for those who wait for each record's acknowledgement.
    pub fn reporting_writer(&self, topics: &[Destination]) -> ClientConfig {
        let mut config = self.unbounded_writer(topics);
        config
            .set("delivery.report.only.error", "false")
            .set("linger.ms", "2")
            // A record that timed out would leave a gap before later ones of its session.
            .set("message.timeout.ms", "0")
            .remove("delivery.timeout.ms");
        config
    }

    /// Its owner bounds what it sends, and a queue that filled half way through could only fail it.
    fn unbounded_writer(&self, topics: &[Destination]) -> ClientConfig {
        let mut config = self.writer(topics);
        config
            .set("queue.buffering.max.messages", "0")
            .set("queue.buffering.max.kbytes", i32::MAX.to_string());
        config
    }

    pub fn has_classic_groups(&self) -> bool {
        let protocol = self.0.get("group.protocol");
        !protocol.is_some_and(|protocol| protocol.eq_ignore_ascii_case("consumer"))
    }

    pub fn lease(&self) -> Duration {
        let session_timeout = self
            .number("session.timeout.ms")
            .map(|ms| Duration::from_millis(ms as u64));
        session_timeout.map_or(LONGEST_LEASE, |timeout| LONGEST_LEASE.min(timeout / 2))
    }

    pub fn client_id(&self) -> &str {
        self.0.get("client.id").unwrap_or_default()
    }

    pub fn brokers(&self) -> &str {
        self.0.get("bootstrap.servers").unwrap_or_default()
    }

    fn number(&self, name: &str) -> Option<usize> {
        self.0.get(name)?.parse().ok()
    }
}

pub fn set_default(config: &mut ClientConfig, name: &str, value: &str) {
    if config.get(name).is_none() {
        config.set(name, value);
    }
}
