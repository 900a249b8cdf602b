//! Reads partitions in batches, each from a queue of its own, so that one can stall alone.

use std::collections::VecDeque;
use std::ffi::{CStr, c_void};
use std::ptr;
use std::sync::Arc;

use anyhow::Context;
use rdkafka::bindings as ffi;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::types::{RDKafka, RDKafkaRespErr};
use rdkafka::{ClientConfig, Offset};
use wasmill_core::message::{Header, Key, Message};

use super::{Consumer, Owned, Trouble, bytes, open_topic, partition_list, text};

const BATCH: usize = 256;

type Wake = Box<dyn Fn() + Send + Sync>;

#[derive(Clone)]
pub struct Fetcher {
    pub consumer: Consumer,
    wake: Arc<Wake>,
}

pub enum Fetched {
    Record(RawRecord),
    /// The log ends here for now. It may lie beyond the last record, after transaction markers.
    End(i64),
    Trouble(Trouble),
}

/// A record in librdkafka's memory. It keeps its whole fetch alive, so hold it only briefly, and
/// never for longer than its stream.
pub struct RawRecord(Owned<ffi::rd_kafka_message_t>);

pub struct PartitionStream {
    // Dropped in this order, as records and queues must go before their client.
    batch: VecDeque<RawRecord>,
    queue: Owned<ffi::rd_kafka_queue_t>,
    fetcher: Fetcher,
    topic: String,
    partition: i32,
    fetching: bool,
}

impl Fetcher {
    /// `wake` is called from librdkafka's threads when an empty stream gets something.
    pub fn new(
        config: &ClientConfig,
        wake: impl Fn() + Send + Sync + 'static,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            consumer: Consumer::new(config)?,
            wake: Arc::new(Box::new(wake)),
        })
    }

    /// A partition has one stream at a time.
    pub fn stream(
        &self,
        topic: &str,
        partition: i32,
        offset: i64,
    ) -> anyhow::Result<PartitionStream> {
        unsafe extern "C" fn on_arrival(_: *mut RDKafka, wake: *mut c_void) {
            // SAFETY: the stream holds its fetcher's `wake` until it has turned this callback off.
            unsafe { (*wake.cast::<Wake>())() }
        }

        // SAFETY: the handle ends with this call. From then on, the queue keeps the topic open.
        let _topic = unsafe { open_topic(self.consumer.native(), topic) };
        let queue = self.consumer.partition_queue(topic, partition);
        let queue =
            queue.with_context(|| format!("cannot read partition {partition} of {topic}"))?;
        // SAFETY: the queue is alive; see `on_arrival` for its argument.
        unsafe {
            ffi::rd_kafka_queue_forward(queue.get(), ptr::null_mut());
            ffi::rd_kafka_queue_cb_event_enable(
                queue.get(),
                Some(on_arrival),
                Arc::as_ptr(&self.wake).cast_mut().cast(),
            );
        }
        let mut stream = PartitionStream {
            batch: VecDeque::new(),
            queue,
            fetcher: self.clone(),
            topic: topic.into(),
            partition,
            fetching: false,
        };
        stream.start(offset)?;
        Ok(stream)
    }
}

impl PartitionStream {
    /// Never waits.
    pub fn fetched(&mut self) -> Option<Fetched> {
        if self.batch.is_empty() {
            self.refill();
        }
        let record = self.batch.pop_front()?;
        Some(match record.fields().err {
            RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR => Fetched::Record(record),
            RDKafkaRespErr::RD_KAFKA_RESP_ERR__PARTITION_EOF => Fetched::End(record.offset()),
            error => Fetched::Trouble(Trouble {
                code: RDKafkaErrorCode::from(error),
                // SAFETY: the message owns the string.
                reason: unsafe { text(ffi::rd_kafka_message_errstr(record.0.get())) },
            }),
        })
    }

    /// How many records are waiting to be taken.
    pub fn queued(&self) -> usize {
        // SAFETY: the queue is alive.
        self.batch.len() + unsafe { ffi::rd_kafka_queue_length(self.queue.get()) }
    }

    pub fn is_fetching(&self) -> bool {
        self.fetching
    }

    pub fn start(&mut self, offset: i64) -> anyhow::Result<()> {
        self.stop();
        let list = partition_list(&self.topic, &[self.partition], Offset::Offset(offset));
        self.fetcher.consumer.incremental_assign(&list)?;
        self.fetching = true;
        Ok(())
    }

    /// Stops fetching, and discards what was fetched. Calling it again discards late arrivals.
    pub fn stop(&mut self) {
        if std::mem::take(&mut self.fetching) {
            let list = partition_list(&self.topic, &[self.partition], Offset::Invalid);
            let stopped = self.fetcher.consumer.incremental_unassign(&list);
            stopped.unwrap_or_else(|error| tracing::warn!("kafka: cannot stop fetching: {error}"));
        }
        while self.fetched().is_some() {}
    }

    fn refill(&mut self) {
        let mut messages = [ptr::null_mut(); BATCH];
        // SAFETY: the queue is alive, and the array has room for the messages, which become ours.
        unsafe {
            let count = ffi::rd_kafka_consume_batch_queue(
                self.queue.get(),
                0,
                messages.as_mut_ptr(),
                BATCH,
            );
            let messages = messages[..count.max(0) as usize].iter();
            self.batch.extend(messages.filter_map(|message| {
                Owned::new(*message, ffi::rd_kafka_message_destroy).map(RawRecord)
            }));
        }
    }
}

impl Drop for PartitionStream {
    fn drop(&mut self) {
        // SAFETY: the queue is alive. This takes the lock under which the callback runs.
        unsafe { ffi::rd_kafka_queue_cb_event_enable(self.queue.get(), None, ptr::null_mut()) };
        self.stop();
    }
}

impl RawRecord {
    fn fields(&self) -> &ffi::rd_kafka_message_t {
        // SAFETY: the message is ours, and librdkafka no longer writes its public fields.
        unsafe { &*self.0.get() }
    }

    pub fn offset(&self) -> i64 {
        self.fields().offset
    }

    pub fn key(&self) -> Option<&[u8]> {
        // SAFETY: the message owns these bytes.
        unsafe { bytes(self.fields().key, self.fields().key_len) }
    }

    pub fn value(&self) -> Option<&[u8]> {
        // SAFETY: the message owns these bytes.
        unsafe { bytes(self.fields().payload, self.fields().len) }
    }

    pub fn to_message(&self) -> Message {
        Message {
            key: self.key().map(Key::from),
            value: self.value().map(Vec::from),
            headers: self.headers(),
            // SAFETY: the message is alive, and the timestamp's type is optional.
            timestamp_ms: Some(unsafe {
                ffi::rd_kafka_message_timestamp(self.0.get(), ptr::null_mut())
            }),
        }
    }

    /// The safe way to read these panics on a name that is not UTF-8.
    fn headers(&self) -> Vec<Header> {
        let mut list = ptr::null_mut();
        // SAFETY: the message owns the list and all in it, and each is copied before it returns.
        unsafe {
            if ffi::rd_kafka_message_headers(self.0.get(), &mut list)
                != RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR
            {
                return Vec::new();
            }
            let headers = (0..ffi::rd_kafka_header_cnt(list)).map(|index| {
                let (mut name, mut value, mut length) = (c"".as_ptr(), ptr::null(), 0);
                ffi::rd_kafka_header_get_all(list, index, &mut name, &mut value, &mut length);
                Header {
                    name: CStr::from_ptr(name).to_bytes().to_vec(),
                    value: bytes(value, length).map(Vec::from),
                }
            });
            headers.collect()
        }
    }
}
