//! Gives a client its bootstrap addresses back when it has none left.
//!
//! The last broker to shut down may answer that there are no brokers. librdkafka then forgets them
//! all and never dials again, whatever its recovery strategy:
//! <https://github.com/confluentinc/librdkafka/issues/5301>

use std::ffi::CString;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rdkafka::bindings as ffi;
use rdkafka::client::Client;
use rdkafka::producer::{Producer, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext};

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub struct Bootstrap(CString);

/// Checks a producer until it is dropped. A consumer has a thread that can do it.
pub struct Redialler(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl Bootstrap {
    pub fn of(config: &ClientConfig) -> anyhow::Result<Self> {
        let addresses = config.get("bootstrap.servers").unwrap_or_default();
        Ok(Self(CString::new(addresses)?))
    }

    pub fn restore_if_stranded(&self, client: &Client<impl ClientContext>) {
        let (client, mut known) = (client.native_ptr(), 0);
        // SAFETY: the client is alive, the list of ids is ours to free, and the addresses are copied.
        unsafe {
            let ids = ffi::rd_kafka_brokers_learned_ids(client, &mut known);
            ffi::rd_kafka_mem_free(client, ids.cast());
            if known == 0 {
                ffi::rd_kafka_brokers_add(client, self.0.as_ptr());
            }
        }
    }
}

impl Redialler {
    pub fn start(
        config: &ClientConfig,
        producer: ThreadedProducer<impl ProducerContext + 'static>,
    ) -> anyhow::Result<Self> {
        let (bootstrap, (wanted, unwanted)) = (Bootstrap::of(config)?, mpsc::channel());
        let check = move || {
            while unwanted.recv_timeout(CHECK_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                bootstrap.restore_if_stranded(producer.client());
            }
        };
        let thread = thread::Builder::new().name("kafka-redial".into());
        Ok(Self(Some((wanted, thread.spawn(check)?))))
    }
}

impl Drop for Redialler {
    /// Waits, so that the thread does not keep the producer alive after its owner.
    fn drop(&mut self) {
        if let Some((wanted, thread)) = self.0.take() {
            drop(wanted);
            drop(thread.join());
        }
    }
}
