//! Finds a pipeline's dead letters, and sends them back or erases them.

use wasmill_core::dead_letter::{Action, DeadLetter, Order};
use wasmill_core::id::MessageId;

use crate::topics::kafka::{Dispatcher, Inspection};

/// A dead letter must fit every part that is given.
#[derive(Default, PartialEq, Eq)]
pub struct Filter {
    pub ids: Vec<MessageId>,
    pub stage: Option<String>,
    pub session: Option<Vec<u8>>,
    /// A part of the reason.
    pub error: Option<String>,
    pub since_ms: Option<i64>,
    pub until_ms: Option<i64>,
    /// Takes no more than the first so many.
    pub limit: Option<usize>,
}

pub struct Found {
    pub letter: DeadLetter,
    /// When it was written.
    pub at_ms: i64,
    /// Of the dead-letter topic.
    partition: i32,
}

impl Filter {
    pub fn accepts(&self, letter: &DeadLetter, at_ms: i64) -> bool {
        (self.ids.is_empty() || self.ids.contains(&letter.id))
            && self
                .stage
                .as_ref()
                .is_none_or(|stage| *stage == letter.stage)
            && self
                .session
                .as_deref()
                .is_none_or(|session| Some(session) == letter.session.as_deref())
            && self
                .error
                .as_ref()
                .is_none_or(|part| letter.error.contains(part))
            && (self.since_ms.unwrap_or(i64::MIN)..self.until_ms.unwrap_or(i64::MAX))
                .contains(&at_ms)
    }
}

/// Visits each session's dead letters in their order. Returns how many it visited.
pub fn visit(
    inspection: &Inspection,
    filter: &Filter,
    mut each: impl FnMut(Found) -> anyhow::Result<()>,
) -> anyhow::Result<usize> {
    let (mut count, limit) = (0, filter.limit.unwrap_or(usize::MAX));
    for span in inspection.spans(&inspection.pipeline.dead_letter_topic())? {
        if count == limit {
            break;
        }
        span.read_live(|record| {
            let at_ms = record.message.timestamp_ms.unwrap_or_default();
            match DeadLetter::decode(record.message) {
                Ok(letter) if count < limit && filter.accepts(&letter, at_ms) => {
                    count += 1;
                    each(Found {
                        letter,
                        at_ms,
                        partition: span.partition,
                    })?;
                }
                Ok(_) => {}
                Err(why) => tracing::warn!(
                    "passing over the record at {}/{}/{}, since {why}",
                    span.topic,
                    span.partition,
                    record.offset
                ),
            }
            Ok(())
        })?;
    }
    Ok(count)
}

/// Hands the dead letters to the pipeline, which need not be running. `prepare` sees each first,
/// and may change it. Returns how many were handed over.
pub async fn order(
    inspection: &Inspection,
    filter: &Filter,
    action: Action,
    mut prepare: impl FnMut(&mut Found) -> anyhow::Result<()>,
) -> anyhow::Result<usize> {
    let mut dispatcher = Dispatcher::start(inspection).await?;
    let count = visit(inspection, filter, |mut found| {
        prepare(&mut found)?;
        dispatcher.push(
            Order {
                action,
                letter: found.letter,
            },
            found.partition,
        )
    })?;
    dispatcher.commit()?;
    Ok(count)
}
