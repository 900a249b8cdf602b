//! Breaks brokers, processes and connections under load, and then counts what went wrong.
//! It shares no code with wasmill, which it knows only as a program.

mod check;
pub mod control;
mod job;
pub mod orders;
mod points;
mod sender;
pub mod storm;

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use wasmill_cluster::{Cluster, Options};

pub use crate::check::Findings;
pub use crate::sender::FirstError;

const BROKERS: usize = 3;
/// Only a stall takes this long.
const PATIENCE: Duration = Duration::from_secs(240);

/// Every topic has three replicas, of which two must be in sync.
pub fn start_cluster() -> Result<Cluster> {
    let mut options = Options {
        brokers: BROKERS,
        proxied: true,
        ..Options::for_tests()
    };
    // So that a dead broker's partitions get new leaders in seconds.
    let quick = [
        ("broker.session.timeout.ms", "4000"),
        ("broker.heartbeat.interval.ms", "500"),
    ];
    options
        .properties
        .extend(quick.map(|(name, value)| (name.into(), value.into())));
    Cluster::start(options)
}

pub fn wait_until(what: &str, mut condition: impl FnMut() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while !condition()? {
        ensure!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        sleep(Duration::from_millis(300));
    }
    Ok(())
}
