//! Turns rows into records, and sets aside those that Kafka would refuse.

use std::collections::{BTreeMap, HashSet};

use wasmill_core::message::{Header, Key, Message};
use wasmill_core::outbox::Batch;

use super::table::Row;
use crate::topics::{Destination, Shape};

/// The row's `uid`, by which a reader can tell a repeat after PostgreSQL has lost commits.
const ID_HEADER: &str = "outbox-id";

#[derive(Default)]
pub struct Sorted {
    /// `None` if there are no records.
    pub batch: Option<Batch>,
    /// Each with its topic's position.
    pub records: Vec<(usize, Message)>,
    pub refused: Vec<(i64, String)>,
}

/// Rows behind a refused one of their session are left out, so that they keep their order.
pub fn sort(rows: Vec<Row>, topics: &[Destination]) -> Sorted {
    let (mut sorted, mut held) = (Sorted::default(), HashSet::new());
    for mut row in rows {
        if held.contains(&row.session) {
            continue;
        }
        match record(&mut row, topics) {
            Ok(record) => {
                let first = || Batch {
                    first_uid: row.uid,
                    ids: Vec::new(),
                };
                sorted.batch.get_or_insert_with(first).ids.push(row.id);
                sorted.records.push(record);
            }
            Err(why) => {
                sorted.refused.push((row.id, why));
                held.insert(row.session);
            }
        }
    }
    sorted
}

/// The error repeats nothing of the row, since it is logged.
fn record(row: &mut Row, topics: &[Destination]) -> Result<(usize, Message), String> {
    let topic = topics.iter().position(|topic| topic.name == row.topic);
    let topic = topic.ok_or("its topic is not among the topics in [outbox]")?;
    let headers: BTreeMap<String, String> = serde_json::from_str(&row.headers)
        .map_err(|_| "its headers are not a JSON object of strings")?;
    let headers = headers
        .iter()
        .map(|(name, value)| (name.as_str(), value))
        .chain([(ID_HEADER, &row.uid)]);
    let message = Message {
        key: Some(Key::from(row.session.as_bytes())),
        headers: headers
            .map(|(name, value)| Header::new(name, Some(value.as_bytes())))
            .collect(),
        value: Some(std::mem::take(&mut row.value).into()),
        timestamp_ms: None,
    };
    let size = message.size().max(row.size);
    topics[topic]
        .check(Shape {
            size,
            ..Shape::of(&message)
        })
        .map_err(|why| format!("it {why}"))?;
    Ok((topic, message))
}
