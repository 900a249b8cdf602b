//! Publishes the rows of a PostgreSQL table, each once and each session's in order.
//!
//! A lock in PostgreSQL picks the replica that works, and Kafka fences the one before it.

mod records;
mod table;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use anyhow::Context;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use self::records::Sorted;
use self::table::Table;
pub use self::table::ddl;
use crate::config::Outbox;
use crate::metrics::{Backlog, INGEST};
use crate::throttle::Throttle;
use crate::topics::Destination;
use crate::topics::kafka::{self, Cluster, OutboxWriter};

/// Polling spares the application `NOTIFY`, which makes all of its commits take turns.
const POLL_INTERVAL: Duration = Duration::from_millis(25);
const RETRY_INTERVAL: Duration = Duration::from_millis(500);
const CHORE_INTERVAL: Duration = Duration::from_secs(1);

pub struct Relay {
    stop: watch::Sender<bool>,
}

struct Work {
    cluster: Arc<Cluster>,
    outbox: Outbox,
    /// Those that rows may name, and then the outbox's own.
    topics: Vec<Destination>,
    stopping: watch::Receiver<bool>,
}

/// Whether the relay could do its work on the table.
pub async fn check_table(outbox: &Outbox) -> anyhow::Result<()> {
    Table::open(outbox).await.map(drop)
}

impl Relay {
    /// Fails if the table or a topic is not usable now. Later trouble is logged, and outlasted.
    pub async fn start(
        cluster: &Arc<Cluster>,
        outbox: &Outbox,
        create_topics: bool,
    ) -> anyhow::Result<Self> {
        check_table(outbox).await?;
        let (stop, stopping) = watch::channel(false);
        let work = Work {
            topics: kafka::prepare_outbox(cluster, outbox, create_topics).await?,
            cluster: cluster.clone(),
            outbox: outbox.clone(),
            stopping,
        };
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        thread::Builder::new()
            .name("outbox".into())
            .spawn(move || runtime.block_on(work.run()))?;
        Ok(Self { stop })
    }

    pub async fn stop(self) {
        self.stop.send_replace(true);
        self.stop.closed().await;
    }
}

impl Work {
    async fn run(mut self) {
        let throttle = Throttle::new();
        while let Err(error) = self.serve().await {
            INGEST.is_outbox_active.store(false, Relaxed);
            *INGEST.outbox_backlog.lock() = Backlog::default();
            *INGEST.outbox_error.lock() = Some(format!("{error:#}"));
            if let Some(turn) = throttle.turn() {
                tracing::warn!(
                    skipped = turn.skipped,
                    "the outbox will try again: {error:#}"
                );
            }
            if self.stops_within(RETRY_INTERVAL).await {
                return;
            }
        }
    }

    /// Returns once it is told to stop. Kafka's calls block, which its own thread allows.
    async fn serve(&mut self) -> anyhow::Result<()> {
        let table = Table::open(&self.outbox).await?;
        while !table.try_lock().await? {
            INGEST.outbox_error.lock().take();
            if self.stops_within(RETRY_INTERVAL).await {
                return Ok(());
            }
        }
        let mut writer = self.take_over(&table).await?;
        INGEST.is_outbox_active.store(true, Relaxed);
        tracing::info!("this process now relays the outbox");

        let listed = self.outbox.topics.len();
        let largest = self.topics[..listed]
            .iter()
            .map(|topic| topic.rules.max_record_bytes());
        let (largest, mut next_chores) = (largest.max().unwrap_or(0), Instant::now());
        loop {
            let rows = table.waiting(largest).await?;
            let pause = if rows.is_empty() {
                POLL_INTERVAL
            } else {
                Duration::ZERO
            };
            let Sorted {
                batch,
                records,
                refused,
            } = records::sort(rows, &self.topics[..listed]);
            if let Some((id, why)) = refused.first() {
                tracing::error!(
                    rows = refused.len(),
                    "row {id} of the outbox holds up its session, since {why}; mend it and set its error to NULL, or delete it"
                );
                table.mark_refused(refused).await?;
            }
            if let Some(batch) = batch {
                writer.publish(&batch, &records).context("cannot publish")?;
                table.mark_sent(&batch).await?;
                INGEST.outbox_rows.add(records.len());
                if writer.is_disrupted() {
                    writer = self.take_over(&table).await?;
                }
            }
            INGEST.outbox_error.lock().take();
            if Instant::now() >= next_chores && !table.clean_up(self.outbox.keep).await? {
                let backlog = table.backlog().await?;
                *INGEST.outbox_backlog.lock() = backlog;
                next_chores = Instant::now() + CHORE_INTERVAL;
            }
            if self.stops_within(pause).await {
                return Ok(());
            }
        }
    }

    async fn take_over(&self, table: &Table) -> anyhow::Result<OutboxWriter> {
        let (writer, last_batch) = OutboxWriter::take_over(&self.cluster, &self.topics)?;
        if let Some(batch) = last_batch {
            table.mark_sent(&batch).await?;
        }
        Ok(writer)
    }

    async fn stops_within(&mut self, wait: Duration) -> bool {
        timeout(wait, self.stopping.wait_for(|stop| *stop))
            .await
            .is_ok()
    }
}
