//! A producer that copies each record once, hears only of failures, and commits without polling.

use std::ffi::c_void;
use std::ptr;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::Context;
use parking_lot::Mutex;
use rdkafka::bindings::{
    self as ffi, rd_kafka_vtype_t as Tag, rd_kafka_vu_s__bindgen_ty_1 as Argument,
};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{DeliveryResult, Producer, ProducerContext, ThreadedProducer};
use rdkafka::types::RDKafka;
use rdkafka::{ClientConfig, ClientContext, IntoOpaque, Message as _, TopicPartitionList};
use wasmill_core::message::Header;
use wasmill_core::pack::Packed;

use super::receipt::{Receipt, Stub};
use super::redial::Redialler;
use super::{Membership, Observer, Owned, Trouble, open_topic, text};

/// How long a new writer waits for each step of connecting, before it leaves that to librdkafka.
const HEAD_START: Duration = Duration::from_millis(250);

/// A record to send, in borrowed parts.
#[derive(Clone, Copy, Default)]
pub struct Outgoing<'a> {
    /// `None` lets the key choose.
    pub partition: Option<i32>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: &'a [Header],
    pub last_header: Option<(&'a str, &'a [u8])>,
    pub timestamp_ms: Option<i64>,
    /// Only for a writer that reports successes too, or it would never be dropped.
    pub receipt: Option<&'a Arc<Receipt>>,
}

impl<'a, M: Into<Packed<'a>>> From<M> for Outgoing<'a> {
    fn from(message: M) -> Self {
        let Packed {
            key,
            value,
            headers,
            timestamp_ms,
        } = message.into();
        Self {
            key,
            value,
            headers,
            timestamp_ms,
            ..Self::default()
        }
    }
}

#[derive(Default)]
struct Callbacks {
    observer: Observer,
    first_failure: Mutex<Option<Trouble>>,
}

impl ClientContext for Callbacks {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, text: &str) {
        self.observer.log(level, facility, text);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.observer.error(error, reason);
    }
}

impl ProducerContext for Callbacks {
    type DeliveryOpaque = Stub;

    fn delivery(&self, result: &DeliveryResult<'_>, Stub(receipt): Stub) {
        if let Err((error, message)) = result {
            let trouble = || cannot_write(message.topic(), error.clone().into());
            if let Some(receipt) = receipt {
                return receipt.refuse(trouble());
            }
            let mut first = self.first_failure.lock();
            // One failure purges the rest of the transaction, and their reports may come first.
            let is_purge = |trouble: &Trouble| {
                matches!(
                    trouble.code,
                    RDKafkaErrorCode::PurgeQueue | RDKafkaErrorCode::PurgeInflight
                )
            };
            if first.as_ref().is_none_or(is_purge) {
                *first = Some(trouble());
            }
        }
    }
}

fn cannot_write(topic: &str, Trouble { code, .. }: Trouble) -> Trouble {
    Trouble {
        code,
        reason: format!("cannot write to topic {topic}: {code}"),
    }
}

pub struct Writer {
    // Dropped in this order, as topics must go before their client.
    topics: Vec<(String, Owned<ffi::rd_kafka_topic_t>)>,
    _redialler: Redialler,
    producer: ThreadedProducer<Callbacks>,
    courier: Option<Courier>,
}

/// A thread that sends offsets, and can be left behind. That call ignores its timeout while the
/// coordinator is down, and may not return even when it is back.
struct Courier {
    requests: mpsc::Sender<(TopicPartitionList, Membership)>,
    answers: mpsc::Receiver<Result<(), Trouble>>,
}

impl Courier {
    fn start(producer: ThreadedProducer<Callbacks>) -> Result<Self, Trouble> {
        let (requests, inbox) = mpsc::channel::<(TopicPartitionList, Membership)>();
        let (outbox, answers) = mpsc::channel();
        let serve = move || {
            inbox.iter().try_for_each(|(offsets, membership)| {
                let client = producer.client().native_ptr();
                // SAFETY: all three objects are alive, and librdkafka copies the last two.
                outbox.send(unsafe {
                    check(ffi::rd_kafka_send_offsets_to_transaction(
                        client,
                        offsets.ptr(),
                        membership.0.get(),
                        -1,
                    ))
                })
            })
        };
        let started = thread::Builder::new()
            .name("kafka-offsets".into())
            .spawn(serve);
        started.map_err(|error| Trouble {
            code: RDKafkaErrorCode::Fail,
            reason: format!("cannot start a thread: {error}"),
        })?;
        Ok(Self { requests, answers })
    }
}

impl Writer {
    /// [`Self::send`] names each topic by its position in `topics`.
    pub fn new<'a>(
        config: &ClientConfig,
        topics: impl IntoIterator<Item = &'a str>,
    ) -> anyhow::Result<Self> {
        let producer: ThreadedProducer<_> = config.create_with_context(Callbacks::default())?;
        let mut writer = Self {
            topics: Vec::new(),
            courier: None,
            _redialler: Redialler::start(config, producer.clone())?,
            producer,
        };
        for topic in topics {
            // SAFETY: the writer drops its topics before its client.
            let handle = unsafe { open_topic(writer.native(), topic) };
            writer.topics.push((
                topic.into(),
                handle.with_context(|| format!("cannot write to topic {topic}"))?,
            ));
        }
        writer.connect();
        Ok(writer)
    }

    /// librdkafka asks for a producer id before it has a broker, and then waits half a second.
    /// Metadata from a broker cuts that short, and the first comes only from a bootstrap address.
    fn connect(&self) {
        if let Some((topic, _)) = self.topics.first() {
            let ask = || {
                self.producer
                    .client()
                    .fetch_metadata(Some(topic), HEAD_START)
            };
            // A failure shows in the first write.
            drop(ask().and_then(|_| ask()));
        }
    }

    pub fn observer(&self) -> &Observer {
        &self.producer.context().observer
    }

    /// Queues a record. A failure after that shows in [`Self::flush`].
    pub fn send(&self, topic: usize, record: Outgoing<'_>) -> Result<(), Trouble> {
        let (name, handle) = &self.topics[topic];
        let memory = |bytes: Option<&[u8]>| {
            let (start, size) = parts(bytes);
            Argument {
                mem: ffi::rd_kafka_vu_s__bindgen_ty_1__bindgen_ty_1 {
                    ptr: start.cast_mut(),
                    size,
                },
            }
        };
        let headers = header_list(&record);
        let stub = Stub(record.receipt.cloned()).into_ptr();
        let list = headers.as_ref().map_or(ptr::null_mut(), Owned::get);
        let tagged = |vtype, u| ffi::rd_kafka_vu_t { vtype, u };
        #[rustfmt::skip]
        let arguments = [
            tagged(Tag::RD_KAFKA_VTYPE_RKT, Argument { rkt: handle.get() }),
            tagged(Tag::RD_KAFKA_VTYPE_PARTITION, Argument { i32_: record.partition.unwrap_or(-1) }),
            tagged(Tag::RD_KAFKA_VTYPE_MSGFLAGS, Argument { i: ffi::RD_KAFKA_MSG_F_COPY }),
            tagged(Tag::RD_KAFKA_VTYPE_KEY, memory(record.key)),
            tagged(Tag::RD_KAFKA_VTYPE_VALUE, memory(record.value)),
            tagged(Tag::RD_KAFKA_VTYPE_TIMESTAMP, Argument { i64_: record.timestamp_ms.unwrap_or(0) }),
            tagged(Tag::RD_KAFKA_VTYPE_HEADERS, Argument { headers: list }),
            tagged(Tag::RD_KAFKA_VTYPE_OPAQUE, Argument { ptr: stub }),
        ];
        // SAFETY: each argument has the type that its tag says, and the key and value are copied.
        let sent = unsafe {
            check(ffi::rd_kafka_produceva(
                self.native(),
                arguments.as_ptr(),
                arguments.len(),
            ))
        };
        if sent.is_ok() {
            // The record has taken the list over.
            std::mem::forget(headers);
        } else {
            // SAFETY: made above, and no delivery report will bring it back.
            drop(unsafe { Stub::from_ptr(stub) });
        }
        sent.map_err(|trouble| {
            self.failure()
                .unwrap_or_else(|| cannot_write(name, trouble))
        })
    }

    /// The first record that could not be delivered since the transaction began.
    pub fn failure(&self) -> Option<Trouble> {
        self.producer.context().first_failure.lock().clone()
    }

    /// Succeeds once the broker has acknowledged all that was sent.
    pub fn flush(&self, wait: Duration) -> Result<(), Trouble> {
        // SAFETY: the client is alive. The crate's own flush polls in steps of 100 ms.
        let code = RDKafkaErrorCode::from(unsafe {
            ffi::rd_kafka_flush(self.native(), wait.as_millis() as i32)
        });
        match self.failure() {
            Some(trouble) => Err(trouble),
            None if code == RDKafkaErrorCode::NoError => Ok(()),
            None => Err(code.into()),
        }
    }

    /// Also aborts what an earlier producer with the same transactional id left open.
    pub fn init_transactions(&self, wait: Duration) -> Result<(), Trouble> {
        Ok(self.producer.init_transactions(wait)?)
    }

    /// Writes `records`, each with its topic's position, in a transaction that has no offsets.
    pub fn transact<'a>(
        &self,
        records: impl IntoIterator<Item = (usize, Outgoing<'a>)>,
        wait: Duration,
    ) -> Result<(), Trouble> {
        self.begin_without_offsets()?;
        for (topic, record) in records {
            self.send(topic, record)?;
        }
        self.flush(wait)?;
        self.commit(wait)
    }

    fn begin_without_offsets(&self) -> Result<(), Trouble> {
        *self.producer.context().first_failure.lock() = None;
        Ok(self.producer.begin_transaction()?)
    }

    /// Offsets go first: that fences a stale owner before it writes, and avoids a retry of 20 ms.
    pub fn begin(
        &mut self,
        offsets: TopicPartitionList,
        membership: Membership,
        wait: Duration,
    ) -> Result<(), Trouble> {
        self.begin_without_offsets()?;
        let courier = match &self.courier {
            Some(courier) => courier,
            None => self.courier.insert(Courier::start(self.producer.clone())?),
        };
        let answer = courier
            .requests
            .send((offsets, membership))
            .ok()
            .and_then(|()| courier.answers.recv_timeout(wait).ok());
        answer.unwrap_or_else(|| {
            self.courier = None;
            Err(Trouble {
                code: RDKafkaErrorCode::OperationTimedOut,
                reason: "the group's coordinator does not answer".into(),
            })
        })
    }

    pub fn commit(&self, wait: Duration) -> Result<(), Trouble> {
        // SAFETY: the client is alive. The crate's own commit flushes in steps of 100 ms.
        unsafe {
            check(ffi::rd_kafka_commit_transaction(
                self.native(),
                wait.as_millis() as i32,
            ))
        }
    }

    pub fn abort(&self, wait: Duration) -> Result<(), Trouble> {
        Ok(self.producer.abort_transaction(wait)?)
    }

    fn native(&self) -> *mut RDKafka {
        self.producer.client().native_ptr()
    }
}

fn parts(bytes: Option<&[u8]>) -> (*const c_void, usize) {
    bytes.map_or((ptr::null(), 0), |bytes| {
        (bytes.as_ptr().cast(), bytes.len())
    })
}

fn header_list(record: &Outgoing<'_>) -> Option<Owned<ffi::rd_kafka_headers_t>> {
    let count = record.headers.len() + usize::from(record.last_header.is_some());
    if count == 0 {
        return None;
    }
    // SAFETY: the caller of this function owns the list.
    let list = unsafe {
        Owned::new(
            ffi::rd_kafka_headers_new(count),
            ffi::rd_kafka_headers_destroy,
        )
    }?;
    let headers = record
        .headers
        .iter()
        .map(|header| (&header.name[..], header.value.as_deref()));
    for (name, value) in headers.chain(
        record
            .last_header
            .map(|(name, value)| (name.as_bytes(), Some(value))),
    ) {
        let (value, length) = parts(value);
        // SAFETY: the list is alive, and copies exactly the lengths that it is given.
        unsafe {
            ffi::rd_kafka_header_add(
                list.get(),
                name.as_ptr().cast(),
                name.len() as isize,
                value,
                length as isize,
            )
        };
    }
    Some(list)
}

/// # Safety
/// The caller must own `error`, which is null on success.
unsafe fn check(error: *mut ffi::rd_kafka_error_t) -> Result<(), Trouble> {
    // SAFETY: promised by the caller; the error owns its string.
    unsafe {
        Owned::new(error, ffi::rd_kafka_error_destroy).map_or(Ok(()), |error| {
            let code = ffi::rd_kafka_error_code(error.get()).into();
            Err(Trouble {
                code,
                reason: text(ffi::rd_kafka_error_string(error.get())),
            })
        })
    }
}
