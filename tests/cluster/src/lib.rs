//! Real Apache Kafka on loopback, run from its Maven jars, and real PostgreSQL. Needs Java 25 and Maven.

mod broker;
mod java;
mod options;
mod port;
mod postgres;
mod process;
mod proxy;
mod security;

use std::fs::File;
use std::io::Write;
use std::sync::Arc;

use anyhow::{Result, ensure};
use tempfile::TempDir;

pub use broker::Broker;
pub use java::{KAFKA_VERSION, cache_folder, dependencies, jars, tool};
pub use options::Options;
pub use port::free_port;
pub use postgres::Postgres;
pub use process::{Process, Signal, output_of};
pub use proxy::Network;
pub use security::{Credentials, Listener};

use process::Watchdog;

/// Holds the address of the broker that `cargo xtask test` shares among the tests.
pub const TEST_BROKERS_VARIABLE: &str = "WASMILL_TEST_BROKERS";

/// Running brokers. They and their data go when this is dropped, or when this process dies.
pub struct Cluster {
    // Fields drop in order, and the brokers must be gone before their folder is removed.
    brokers: Vec<Broker>,
    credentials: Option<Credentials>,
    /// Has connections only with [`Options::proxied`].
    pub network: Arc<Network>,
    _folder: TempDir,
    _folder_watchdog: Watchdog,
}

impl Cluster {
    /// Returns once every broker accepts clients.
    pub fn start(options: Options) -> Result<Self> {
        ensure!(options.brokers > 0, "a cluster needs at least one broker");
        let folder = TempDir::with_prefix("wasmill-kafka-")?;
        let folder_watchdog = Watchdog::removing(folder.path())?;
        let credentials = options
            .secure
            .then(|| Credentials::generate(folder.path()))
            .transpose()?;

        let mut brokers = (0..options.brokers)
            .map(|index| Broker::new(index, &options, folder.path()))
            .collect::<Result<Vec<_>>>()?;
        let voters: Vec<_> = brokers.iter().map(Broker::voter).collect();
        let (cluster_id, network) = (cluster_id(), Arc::default());
        for broker in &mut brokers {
            let mut properties = options.broker_defaults();
            properties.push(property("controller.quorum.voters", voters.join(",")));
            properties.extend(broker.properties());
            if options.proxied {
                properties.extend(broker.hide_behind(&network)?);
            }
            properties.extend(credentials.iter().flat_map(Credentials::broker_properties));
            properties.extend(options.properties.iter().cloned());

            let mut file = File::create(broker.properties_path())?;
            for (name, value) in properties {
                writeln!(file, "{name}={value}")?;
            }
            broker.format(&cluster_id, credentials.as_ref())?;
            broker.launch()?;
        }
        // No broker is ready until a majority is up, so all are launched before any is awaited.
        for broker in &mut brokers {
            broker.wait_until_ready()?;
        }

        Ok(Self {
            brokers,
            credentials,
            network,
            _folder: folder,
            _folder_watchdog: folder_watchdog,
        })
    }

    /// The plaintext addresses, separated by commas.
    pub fn bootstrap(&self) -> String {
        self.bootstrap_for(Listener::Plaintext)
    }

    /// # Panics
    ///
    /// If a secure listener is asked of a cluster without [`Options::secure`].
    pub fn bootstrap_for(&self, listener: Listener) -> String {
        let addresses = self.brokers.iter().map(|broker| broker.address(listener));
        addresses.collect::<Vec<_>>().join(",")
    }

    /// What clients of the secure listeners need; `None` without [`Options::secure`].
    pub fn credentials(&self) -> Option<&Credentials> {
        self.credentials.as_ref()
    }

    /// The broker with this node id. Ids count from 0.
    pub fn broker(&mut self, id: usize) -> &mut Broker {
        &mut self.brokers[id]
    }

    /// The process ids of the brokers that have not been stopped or killed.
    pub fn pids(&self) -> Vec<u32> {
        self.brokers.iter().filter_map(Broker::pid).collect()
    }

    /// Fails, with the end of its log, if a broker has exited without being told to.
    pub fn check_alive(&mut self) -> Result<()> {
        self.brokers.iter_mut().try_for_each(Broker::check_alive)
    }
}

fn property(name: impl Into<String>, value: impl ToString) -> (String, String) {
    (name.into(), value.to_string())
}

/// 16 bytes in URL-safe base64, of which the last character holds only two bits.
fn cluster_id() -> String {
    let random = std::iter::repeat_with(fastrand::alphanumeric).take(21);
    random.chain(['A']).collect()
}
