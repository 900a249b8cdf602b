//! A pipeline's place in its consumer group.
//!
//! This client only holds partitions; another fetches them. librdkafka stops fetching all of a
//! member's partitions during a rebalance, and this way the ones that we keep flow on.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use parking_lot::Mutex;
use rdkafka::Offset;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode;
use tokio::sync::Notify;

use super::client::{Consumer, Membership, Rebalance, partition_list};
use super::settings::Settings;
use crate::config::Pipeline;

const LEAVE_WAIT: Duration = Duration::from_secs(2);
/// On the classic protocol a new owner must join twice, and librdkafka joins once a second at most.
/// A partition that we let go of any sooner would have no owner meanwhile.
const REJOIN_INTERVAL: Duration = Duration::from_secs(1);

struct Pending {
    rebalance: Rebalance,
    due: Instant,
}

#[derive(Clone)]
pub struct Group {
    member: Consumer,
    name: String,
    topic: String,
    /// `None` once we are leaving.
    rebalances: Arc<Mutex<Option<VecDeque<Pending>>>>,
}

impl Group {
    pub fn new(
        settings: &Settings,
        pipeline: &Pipeline,
        bell: Arc<Notify>,
    ) -> anyhow::Result<Self> {
        let rebalances = Arc::new(Mutex::new(Some(VecDeque::new())));
        let queue = rebalances.clone();
        let is_classic = settings.has_classic_groups();
        let member =
            Consumer::with_rebalances(&settings.member(&pipeline.group), move |rebalance| {
                let mut due = Instant::now();
                if is_classic && !rebalance.assign && !rebalance.lost {
                    due += REJOIN_INTERVAL;
                }
                let queued = queue
                    .lock()
                    .as_mut()
                    .map(|queue| queue.push_back(Pending { rebalance, due }))
                    .is_some();
                bell.notify_one();
                queued
            });
        let member = member.context("cannot set up Kafka's consumer; check [kafka] client")?;
        Ok(Self {
            member,
            name: pipeline.group.clone(),
            topic: pipeline.input.clone(),
            rebalances,
        })
    }

    pub fn join(&self) -> anyhow::Result<()> {
        self.member
            .subscribe(&[&self.topic])
            .with_context(|| format!("cannot join group {}", self.name))
    }

    /// Fails on a refusal that no retry will change.
    pub fn check(&self) -> anyhow::Result<()> {
        use RDKafkaErrorCode::*;
        let fix = |code| match code {
            GroupAuthorizationFailed => Some("allow Read on the group"),
            InconsistentGroupProtocol => {
                Some("stop the group's other consumers, or choose another group")
            }
            InvalidSessionTimeout => {
                Some("set client.\"session.timeout.ms\" within the broker's range")
            }
            Fatal => Some("check the group's settings in [kafka] client; KIP-848 needs Kafka 4"),
            _ => None,
        };
        let fatal = self
            .member
            .client()
            .fatal_error()
            .map(|(_, reason)| (Fatal, reason));
        let trouble = fatal.or_else(|| {
            self.member
                .observer()
                .last_trouble()
                .map(|trouble| (trouble.code, trouble.reason))
        });
        if let Some((fix, reason)) = trouble.and_then(|(code, reason)| Some((fix(code)?, reason))) {
            bail!("cannot be in group {}: {reason}\n  help: {fix}", self.name);
        }
        Ok(())
    }

    /// The group waits until each is passed to [`Self::acknowledge`].
    pub fn next_rebalance(&self) -> Option<Rebalance> {
        let mut queue = self.rebalances.lock();
        let next = queue
            .as_mut()?
            .pop_front_if(|next| next.due <= Instant::now());
        next.map(|pending| pending.rebalance)
    }

    pub fn acknowledge(&self, rebalance: &Rebalance) {
        // With an offset, librdkafka does not look one up.
        let list = partition_list(&self.topic, &rebalance.partitions, Offset::Offset(0));
        let made = if rebalance.assign {
            self.member.assign_paused(&list)
        } else {
            self.member.incremental_unassign(&list)
        };
        made.unwrap_or_else(|error| {
            tracing::warn!(
                "kafka: cannot complete a rebalance of group {}: {error}",
                self.name
            )
        });
    }

    pub fn membership(&self) -> Option<Membership> {
        self.member.membership()
    }

    pub fn leave(&self) {
        let unanswered = self.rebalances.lock().take();
        unanswered
            .iter()
            .flatten()
            .for_each(|pending| self.acknowledge(&pending.rebalance));
        let deadline = Instant::now() + LEAVE_WAIT;
        if self.member.close_queue().is_ok() {
            while !self.member.closed() && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(5));
            }
        }
    }
}
