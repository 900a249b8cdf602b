//! Apache Kafka, through librdkafka.

mod admin;
mod backlog;
pub mod client;
mod cluster;
mod group;
mod prefetch;
mod prepare;
mod publisher;
mod resume;
mod scan;
pub mod settings;
mod sink;
mod source;

use std::sync::Arc;

pub use self::backlog::wait_until_drained;
pub use self::cluster::Cluster;
pub use self::prepare::{Topics, prepare_pipelines, prepare_topic};
pub use self::publisher::Publisher;
pub use self::scan::{Scan, Scanned};
pub use self::sink::KafkaSink;
pub use self::source::KafkaSource;
use super::{Connection, Destinations};
use crate::config::Pipeline;

/// Joins the pipeline's group. Its topics must be among those that were prepared.
pub fn connect(
    cluster: &Arc<Cluster>,
    topics: &Topics,
    pipeline: &Pipeline,
) -> anyhow::Result<Connection<KafkaSource, KafkaSink>> {
    let destinations = Destinations::of(pipeline, |name| topics[name]);
    let source = KafkaSource::new(cluster.clone(), pipeline)?;
    let sink = KafkaSink::new(
        cluster.clone(),
        pipeline,
        destinations.clone(),
        source.group(),
    )?;
    // Last, so that a process which cannot write never takes partitions from one which can.
    source.group().join()?;
    Ok(Connection {
        source,
        sink,
        destinations,
    })
}
