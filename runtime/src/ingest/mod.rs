//! Producers into topics, which close the hop between an application and Kafka.

mod gateway;
pub mod outbox;

use std::sync::Arc;

use tokio::time::timeout;

use self::gateway::Gateway;
use self::outbox::Relay;
use crate::config::Config;
use crate::limits::LAST_COMMIT_WAIT;
use crate::topics::kafka::Cluster;

/// Those that the config has, each on a thread of its own.
#[derive(Default)]
pub struct Ingest {
    gateway: Option<Arc<Gateway>>,
    relay: Option<Relay>,
}

impl Ingest {
    /// Blocks while it asks Kafka.
    pub async fn start(
        cluster: &Arc<Cluster>,
        config: &Config,
        create_topics: bool,
    ) -> anyhow::Result<Self> {
        let mut ingest = Self::default();
        if let Some(settings) = &config.outbox {
            ingest.relay = Some(Relay::start(cluster, settings, create_topics).await?);
        }
        if let Some(settings) = &config.gateway {
            ingest.gateway = Some(Gateway::start(cluster, settings, create_topics).await?);
        }
        Ok(ingest)
    }

    /// Takes no more, and gives Kafka a little time for what is under way.
    pub async fn stop(self) {
        let gateway = async {
            if let Some(gateway) = self.gateway {
                gateway.stop().await;
            }
        };
        let relay = async {
            if let Some(relay) = self.relay {
                relay.stop().await;
            }
        };
        if timeout(LAST_COMMIT_WAIT, async { tokio::join!(gateway, relay) })
            .await
            .is_err()
        {
            tracing::warn!(
                "some records were on their way to Kafka; none of them was acknowledged or marked as sent"
            );
        }
    }
}
