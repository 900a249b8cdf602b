//! Apache Kafka, through librdkafka.

mod admin;
mod backlog;
pub mod client;
mod cluster;
mod dispatcher;
mod forwarder;
mod group;
mod held_group;
mod inspection;
mod lookup;
mod orders;
mod outbox;
mod overflow;
mod prefetch;
mod prepare;
mod publisher;
mod restore;
mod resume;
mod scan;
pub mod settings;
mod sink;
mod source;
mod span;
mod transaction;

use std::sync::Arc;

use tokio::sync::Notify;

pub use self::admin::{Admin, Existing};
pub use self::backlog::wait_until_drained;
pub use self::client::Member;
pub use self::cluster::Cluster;
pub use self::dispatcher::Dispatcher;
pub use self::forwarder::Forwarder;
pub use self::held_group::{Edit, HeldGroup};
pub use self::inspection::{Inspection, StateRecord};
pub use self::orders::count_pending;
pub use self::outbox::OutboxWriter;
pub use self::prepare::{
    OwnTopic, Topics, prepare_outbox, prepare_pipelines, prepare_topic, users_topic,
};
pub use self::publisher::Publisher;
pub use self::scan::{Scan, Scanned};
pub use self::sink::KafkaSink;
pub use self::source::KafkaSource;
pub use self::span::Span;
pub use self::transaction::try_transaction;
use self::{client::Fetcher, group::Group, orders::Lookout, resume::Resumer};
use super::{Connection, Destinations, TopicSlot};
use crate::config::Pipeline;
use crate::state::Store;

/// Joins the pipeline's group. Its topics must be among those that were prepared.
pub fn connect(
    cluster: &Arc<Cluster>,
    topics: &Topics,
    pipeline: &Pipeline,
    store: Arc<Store>,
    may_keep_state: bool,
) -> anyhow::Result<Connection<KafkaSource, KafkaSink>> {
    let destinations = Destinations::of(pipeline, |name| topics[name]);
    let bell = Arc::new(Notify::new());
    let group = Group::new(&cluster.settings, pipeline, bell.clone())?;
    let ring = bell.clone();
    let fetcher = Fetcher::new(&cluster.settings.fetcher(&pipeline.group), move || {
        ring.notify_one()
    })?;
    let resumer = Resumer {
        cluster: cluster.clone(),
        pipeline: Arc::new(pipeline.clone()),
        store: store.clone(),
        may_keep_state,
        tombstone_life_ms: destinations[TopicSlot::STATE].rules.tombstone_life_ms,
        first_topic_id: cluster.describe(&pipeline.input)?.id,
    };
    let sink = KafkaSink::new(
        cluster.clone(),
        pipeline,
        destinations.clone(),
        group.clone(),
    )?;
    let homes = destinations[TopicSlot::ORDERS].rules.partitions;
    let lookout = Lookout::start(cluster.clone(), pipeline, homes, bell.clone())?;
    // Last, so that a process which cannot write never takes partitions from one which can.
    group.join()?;
    let source = KafkaSource::new(group, fetcher, resumer, lookout, bell);
    Ok(Connection {
        source,
        sink,
        destinations,
        store,
    })
}
