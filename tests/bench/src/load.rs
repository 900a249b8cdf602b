//! The records that every peer is given.

use std::borrow::Cow;
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow};
use rdkafka::error::RDKafkaErrorCode;
use serde::{Deserialize, Serialize};
use wasmill::topics::kafka::client::{Outgoing, Writer};

use crate::bench::Bench;
use crate::workload::Workload;

pub const SECOND_US: u64 = 1_000_000;

pub const SENTENCES: &[&str] = &[
    "I need a table for four people tomorrow evening, somewhere quiet near the old harbour, please.",
    "Can you move my flight to Thursday morning and keep the aisle seat that I had before?",
    "The parcel was meant to arrive on Monday, but the tracking page has not changed since Friday.",
    "That sounds good. How much would it cost for three nights with breakfast included?",
    "Please cancel the second order, I pressed the button twice by mistake.",
    "I was charged 42.50 twice this month, and I would like one of those payments back on my card.",
    "Is there a later train that still gets me to Zürich before the last tram leaves the station?",
    "Thanks, that is all I needed today. You have been much quicker than the phone line was.",
    "My daughter says the app shows \"payment failed\" although the money has left our account.",
    "Could you find me a dentist who is open on Saturdays and takes new patients?",
    "No, make that Paris instead, and for two adults and one child rather than three adults.",
    "What will the weather be like in the mountains this weekend? We are thinking of camping there.",
];

/// The JSON of a record. Handlers add `length`.
#[derive(Deserialize, Serialize)]
pub struct Chat<'a> {
    #[serde(borrow)]
    pub session: Cow<'a, str>,
    pub seq: u64,
    /// When the record was due to be sent, in microseconds since 1970.
    pub sent: u64,
    #[serde(borrow)]
    pub text: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub length: Option<usize>,
}

pub fn now_us() -> u64 {
    std::time::UNIX_EPOCH
        .elapsed()
        .map_or(0, |elapsed| elapsed.as_micros() as u64)
}

/// Sends the workload's records, its sessions in a seeded random order. `due` paces them by number.
pub fn send(
    writer: &Writer,
    workload: &Workload,
    first_seq: u64,
    mut due: impl FnMut(u64) -> u64,
) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(2);
    let texts: Vec<String> = SENTENCES
        .iter()
        .map(|sentence| match workload.text_bytes {
            Some(bytes) => sentence.chars().cycle().take(bytes).collect(),
            None => (*sentence).into(),
        })
        .collect();
    let mut next_seq = vec![first_seq; workload.sessions as usize];
    let mut value = Vec::new();
    for (number, session) in (0..)
        .zip(workload.order())
        .filter(|(_, session)| workload.is_sent(*session))
    {
        let key = format!("s{session}");
        let seq = &mut next_seq[session as usize];
        let text = &texts[random.usize(..texts.len())];
        value.clear();
        serde_json::to_writer(
            &mut value,
            &Chat {
                session: key.as_str().into(),
                seq: *seq,
                sent: due(number),
                text: text.into(),
                length: None,
            },
        )?;
        *seq += 1;
        let record = Outgoing {
            key: Some(key.as_bytes()),
            value: Some(&value),
            ..Outgoing::default()
        };
        while let Err(trouble) = writer.send(0, record) {
            if trouble.code != RDKafkaErrorCode::QueueFull {
                return Err(trouble.into());
            }
            thread::sleep(Duration::from_millis(1));
        }
    }
    Ok(writer.flush(Duration::from_secs(60))?)
}

/// A new topic that holds the whole job.
pub fn fill(bench: &mut Bench, workload: &Workload) -> Result<String> {
    let topic = bench.new_topic_for(workload, "input")?;
    let now = now_us();
    send(&bench.writer(&topic, 20)?, workload, 0, |_| now)?;
    Ok(topic)
}

/// Sends `rate` records a second from `start_us` on. Call the result to wait for the end.
pub fn pace(
    writer: Writer,
    workload: Workload,
    rate: u64,
    start_us: u64,
) -> impl FnOnce() -> Result<()> {
    let due = move |number| sleep_until(start_us + number * SECOND_US / rate);
    let producer = thread::spawn(move || send(&writer, &workload, 0, due));
    || {
        producer
            .join()
            .map_err(|_| anyhow!("the producer panicked"))?
    }
}

/// Sleeping for each record would cost more CPU than sending it.
pub fn sleep_until(due_us: u64) -> u64 {
    if let Some(early) = due_us.checked_sub(now_us()) {
        thread::sleep(Duration::from_micros(early.max(500)));
    }
    due_us
}
