//! What kind of cluster to start.

use crate::property;

#[derive(Clone, Debug)]
pub struct Options {
    /// Each is also a controller. Topics are replicated on up to three. Default: 1.
    pub brokers: usize,
    /// The first broker's plaintext port; the others count up from it. Default: free ports.
    pub port: Option<u16>,
    /// Broker properties, which win over the built-in ones.
    pub properties: Vec<(String, String)>,
    /// Adds the TLS, mutual TLS and SASL listeners. Default: off.
    pub secure: bool,
    /// Sends clients through the cluster's [`Network`](crate::Network). Not with `secure`. Default: off.
    pub proxied: bool,
    /// Default: a heap of 1 GiB.
    pub jvm_options: Vec<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            brokers: 1,
            port: None,
            properties: Vec::new(),
            secure: false,
            proxied: false,
            jvm_options: vec!["-Xmx1g".into()],
        }
    }
}

impl Options {
    /// Brokers that compact, expire, abort and evict within seconds, so that tests wait less.
    pub fn for_tests() -> Self {
        let properties = [
            ("log.cleaner.backoff.ms", 200),
            ("log.cleaner.dedupe.buffer.size", 8 << 20),
            ("log.initial.task.delay.ms", 0),
            ("log.retention.check.interval.ms", 500),
            (
                "transaction.abort.timed.out.transaction.cleanup.interval.ms",
                500,
            ),
            ("group.min.session.timeout.ms", 1000),
            ("group.consumer.min.session.timeout.ms", 1000),
            ("group.consumer.session.timeout.ms", 6000),
            ("group.consumer.min.heartbeat.interval.ms", 100),
            ("group.consumer.heartbeat.interval.ms", 500),
        ];
        // A short-lived broker never earns back the time that the optimising compiler takes.
        let jvm_options = ["-Xmx1g", "-XX:TieredStopAtLevel=1"];
        Self {
            properties: properties.map(|(name, value)| property(name, value)).into(),
            jvm_options: jvm_options.map(String::from).into(),
            ..Self::default()
        }
    }

    pub(crate) fn broker_defaults(&self) -> Vec<(String, String)> {
        let replicas = self.brokers.min(3);
        let majority = replicas / 2 + 1;
        vec![
            property("process.roles", "broker,controller"),
            property("default.replication.factor", replicas),
            property("min.insync.replicas", majority),
            property("offsets.topic.replication.factor", replicas),
            property("offsets.topic.num.partitions", 3),
            property("transaction.state.log.replication.factor", replicas),
            property("transaction.state.log.min.isr", majority),
            property("transaction.state.log.num.partitions", 3),
            property("group.initial.rebalance.delay.ms", 0),
        ]
    }
}
