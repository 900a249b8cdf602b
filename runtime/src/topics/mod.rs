//! The seam between the engine and whatever holds the records: Kafka, or the in-process log.

pub mod kafka;
pub mod local;
mod rules;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use wasmill_core::checkpoint::{Checkpoint, Lineage};
use wasmill_core::dead_letter::Order;
use wasmill_core::id::MessageId;
use wasmill_core::message::Message;
use wasmill_core::pack::Pack;
use wasmill_core::progress::Progress;

pub use self::rules::{Destination, Destinations, Shape, TopicRules, TopicSlot};
use crate::state::{Changes, PartitionState, Store, SyncPoint};

/// The header that carries a message's id.
pub const ID_HEADER: &str = "wasmill-id";

/// Marks the outputs of a redrive that later records of its session may have passed.
pub const OUT_OF_TURN_HEADER: &str = "wasmill-out-of-turn";

#[derive(Debug)]
pub struct Record {
    pub offset: i64,
    pub message: Message,
}

/// One pipeline's ends of the seam.
pub struct Connection<In, Out> {
    pub source: In,
    pub sink: Out,
    pub destinations: Destinations,
    pub store: Arc<Store>,
}

pub enum Event {
    /// The partition is ours, and can be read from where `progress` stands.
    Assigned(Resume),
    /// The group wants these back, and waits for [`Source::release`].
    /// If they are `lost`, another process may own them already.
    Revoked { partitions: Vec<i32>, lost: bool },
    /// The broker deleted records before they were read. Reading goes on at `log_start`.
    Deleted { partition: i32, log_start: i64 },
    /// Answers [`Source::find_end`]. Counts the records of open transactions too.
    LogEnd { partition: i32, offset: i64 },
    /// What was read of the partition no longer matches its log. It waits for [`Source::reload`].
    Invalidated { partition: i32 },
}

pub struct Resume {
    pub partition: i32,
    /// How many partitions the input has.
    pub partitions: i32,
    pub lineage: Lineage,
    pub progress: Progress,
    /// Present if the partition holds state, or its pipeline may write some.
    pub state: Option<ResumedState>,
}

pub struct ResumedState {
    /// In step with `progress`.
    pub cache: Arc<PartitionState>,
    /// The stages that have kept state here. `None` until the partition holds anything.
    pub stages: Option<BTreeSet<String>>,
}

/// A pipeline's input. No method but `leave` waits for the network.
pub trait Source: Send + 'static {
    /// An error stops the process.
    fn next_event(&mut self) -> anyhow::Result<Option<Event>>;

    /// Offers the records at hand to `take`, until it returns false. Returns the offset at which
    /// the log ends for now, if that was reached.
    fn read(&mut self, partition: i32, take: impl FnMut(Record) -> bool) -> Option<i64>;

    /// The partition's next order to redrive or drop a dead letter. Each is given once for an
    /// assignment, and again to the next, until a commit erases it.
    fn next_order(&mut self, partition: i32) -> Option<Order>;

    /// Asks where the partition's log ends, at this moment or a later one.
    fn find_end(&mut self, partition: i32);

    /// Whether all the partitions that the group has given us have been announced.
    fn is_settled(&self) -> bool;

    /// Waits until there may be an event or a record.
    fn changed(&mut self) -> impl Future<Output = ()>;

    /// Starts the partition over from its last commit, with a new [`Event::Assigned`].
    fn reload(&mut self, partition: i32);

    /// Hands over the partitions of the last [`Event::Revoked`].
    fn release(&mut self);

    /// Leaves the group, waiting only briefly for it to take note.
    fn leave(self);
}

/// A record to write.
#[derive(Debug)]
pub struct Write {
    pub topic: TopicSlot,
    pub message: Message,
    /// Goes out as a last header, which saves building one for each record.
    pub id: Option<MessageId>,
}

/// All of a [`Write`] but its message.
pub type Address = (TopicSlot, Option<MessageId>);

/// One input partition's share of a transaction.
pub struct PartitionCommit<'a> {
    pub partition: i32,
    pub lineage: Lineage,
    pub checkpoint: Checkpoint,
    pub writes: &'a [Pack<Address>],
    pub state: &'a Changes,
    /// Whether the partition is about to be let go, so that its cache should be brought in step.
    pub is_draining: bool,
}

impl PartitionCommit<'_> {
    /// For a sink that keeps them.
    pub fn copy_writes(&self) -> impl Iterator<Item = Write> {
        let writes = self.writes.iter().flat_map(Pack::iter);
        writes.map(|(&(topic, id), message)| Write {
            topic,
            message: message.into(),
            id,
        })
    }
}

#[derive(Debug, thiserror::Error)]
pub enum CommitError {
    /// Nothing was written. The group has moved on, and may or may not leave us our partitions.
    #[error("the group is rebalancing")]
    Fenced,
    /// Nothing was written, so the same round can be tried again.
    #[error("{0:#}")]
    Aborted(anyhow::Error),
    /// What is in memory can no longer be trusted, and the partitions must start over.
    #[error("{0:#}")]
    Reload(anyhow::Error),
    /// Stops the process.
    #[error("{0:#}")]
    Fatal(anyhow::Error),
}

/// A pipeline's only writer.
pub trait Sink: Send + 'static {
    /// Proof of group membership at one moment, by which the broker fences a stale commit.
    type Membership;

    fn membership(&mut self) -> Result<Self::Membership, CommitError>;

    /// Writes all of it or none of it. From time to time it also returns, for each of
    /// `partitions`, the point in the state topic that this commit brings it to.
    fn commit(
        &mut self,
        membership: Self::Membership,
        partitions: &[PartitionCommit<'_>],
    ) -> impl Future<Output = Result<Vec<SyncPoint>, CommitError>>;

    /// Lets later commits write to more topics. Those that it knows keep their slots.
    fn extend(&mut self, destinations: Destinations);

    /// How far apart commits may be while there is a backlog. Zero where they cost nothing.
    fn longest_round(&self) -> Duration {
        Duration::ZERO
    }

    /// For how long a commit proves that the group has not given our partitions to another.
    fn lease(&self) -> Duration;
}
