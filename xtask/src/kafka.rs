//! `cargo xtask kafka`: a throw-away cluster to develop against.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use wasmill_cluster::{Cluster, KAFKA_VERSION, Options};

/// Returns only if a broker dies. Ctrl-C ends this process, and the cluster goes with it.
pub fn serve(brokers: usize, port: u16) -> Result<()> {
    let mut cluster = Cluster::start(Options {
        brokers,
        port: Some(port),
        // So that the suite can be pointed at this cluster too.
        properties: Options::for_tests().properties,
        ..Options::default()
    })?;
    println!("Kafka {KAFKA_VERSION} is ready at {}", cluster.bootstrap());
    for id in 0..brokers {
        println!("Log: {}", cluster.broker(id).log_path().display());
    }
    println!("Ctrl-C stops it and deletes its data.");
    loop {
        cluster.check_alive()?;
        sleep(Duration::from_secs(1));
    }
}
