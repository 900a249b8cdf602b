//! Brings a pipeline's orders from its redrive topic to the owners of their partitions.
//!
//! The topic is compacted, and the transaction that carries an order out also erases it. So what is
//! left in it is what has yet to be done, and no cursor is stored.

use std::sync::{Arc, Weak, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::Context;
use parking_lot::Mutex;
use tokio::sync::Notify;
use wasmill_core::dead_letter::Order;

use super::{Cluster, Span};
use crate::config::Pipeline;
use crate::throttle::Throttle;

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// Orders that are read ahead of a partition's buffer.
const INBOX_ORDERS: usize = 16;

/// Its thread ends when it is dropped.
pub struct Lookout {
    newcomers: mpsc::Sender<Weak<Watch>>,
}

/// One assignment's orders. Dropping it ends the search for them.
pub struct Inbox {
    pub orders: mpsc::Receiver<Order>,
    _watch: Arc<Watch>,
}

struct Watch {
    partition: i32,
    /// All orders before this offset have been handed over. Locked while a thread reads on.
    cursor: Mutex<i64>,
    outbox: mpsc::SyncSender<Order>,
}

struct Source {
    cluster: Arc<Cluster>,
    pipeline: Pipeline,
    bell: Arc<Notify>,
    failure_log: Throttle,
}

impl Lookout {
    pub fn start(
        cluster: Arc<Cluster>,
        pipeline: &Pipeline,
        homes: i32,
        bell: Arc<Notify>,
    ) -> std::io::Result<Self> {
        let source = Arc::new(Source {
            cluster,
            pipeline: pipeline.clone(),
            bell,
            failure_log: Throttle::new(),
        });
        let (newcomers, arrivals) = mpsc::channel();
        thread::Builder::new()
            .name("kafka-orders".into())
            .spawn(move || {
                let mut watches: Vec<Weak<Watch>> = Vec::new();
                loop {
                    match arrivals.recv_timeout(POLL_INTERVAL) {
                        Err(mpsc::RecvTimeoutError::Disconnected) => return,
                        first => watches.extend(first.into_iter().chain(arrivals.try_iter())),
                    }
                    watches.retain(|watch| watch.strong_count() > 0);
                    // The pipeline reports an outage itself.
                    if let Err(error) = source.look(&watches, homes) {
                        tracing::debug!("{error:#}");
                    }
                }
            })?;
        Ok(Self { newcomers })
    }

    /// Call it once the partition's last owner can commit no more.
    pub fn watch(&self, partition: i32) -> Inbox {
        let (outbox, orders) = mpsc::sync_channel(INBOX_ORDERS);
        let watch = Arc::new(Watch {
            partition,
            cursor: Mutex::new(0),
            outbox,
        });
        drop(self.newcomers.send(Arc::downgrade(&watch)));
        Inbox {
            orders,
            _watch: watch,
        }
    }
}

impl Source {
    /// Gives each partition with news a thread, so that a full buffer holds up no other.
    fn look(self: &Arc<Self>, watches: &[Weak<Watch>], homes: i32) -> anyhow::Result<()> {
        if watches.is_empty() {
            return Ok(());
        }
        let ends = self.cluster.log_ends(
            &self.pipeline.redrive_topic(),
            &(0..homes).collect::<Vec<_>>(),
        )?;
        for watch in watches.iter().filter_map(Weak::upgrade) {
            let home = watch.partition % homes;
            let end = ends[home as usize];
            if watch.cursor.try_lock().is_some_and(|cursor| *cursor < end) {
                let source = self.clone();
                thread::Builder::new().name("kafka-orders".into()).spawn(move || {
                    if let Err(error) = source.read(&watch, home, end)
                        && !error.is::<mpsc::SendError<Order>>()
                        && let Some(turn) = source.failure_log.turn()
                    {
                        tracing::warn!(pipeline = %source.pipeline.name, skipped = turn.skipped, "{error:#}; trying again");
                    }
                })?;
            }
        }
        Ok(())
    }

    fn read(&self, watch: &Watch, home: i32, end: i64) -> anyhow::Result<()> {
        let (mut cursor, topic) = (watch.cursor.lock(), self.pipeline.redrive_topic());
        let start = self.cluster.log_starts(&topic, &[home])?[0].max(*cursor);
        let span = Span {
            cluster: &self.cluster,
            group: &self.pipeline.group,
            topic,
            partition: home,
            offsets: start..end,
        };
        span.read_live(|record| {
            match Order::decode(record.message) {
                Ok(order) if order.letter.partition == watch.partition => {
                    watch.outbox.send(order)?;
                    self.bell.notify_one();
                }
                Ok(_) => {}
                Err(why) => tracing::error!(
                    "passing over the record at {}/{home}/{}, since {why}; only wasmill may write to that topic",
                    span.topic, record.offset
                ),
            }
            *cursor = record.offset + 1;
            Ok(())
        })
        .context("cannot read what is to be redriven")?;
        *cursor = end.max(*cursor);
        Ok(())
    }
}

/// Orders that no process has carried out yet.
pub fn count_pending(cluster: &Cluster, pipeline: &Pipeline) -> anyhow::Result<usize> {
    let mut count = 0;
    for span in Span::all(cluster, &pipeline.group, &pipeline.redrive_topic())? {
        span.read_live(|record| {
            count += usize::from(Order::decode(record.message).is_ok());
            Ok(())
        })?;
    }
    Ok(count)
}
