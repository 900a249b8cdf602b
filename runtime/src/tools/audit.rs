//! Reconciles a stretch of a pipeline's input with all that came of it.
//!
//! An output's `wasmill-id` leads back to its record's offset, so no value is compared.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use anyhow::ensure;
use serde::Serialize;
use wasmill_core::dead_letter::DeadLetter;
use wasmill_core::id::MessageId;
use wasmill_core::message::Message;
use wasmill_core::progress::Progress;
use wasmill_core::state::{Parked, StateKey};

use super::Usage;
use super::standing::Standing;
use crate::config::SessionSource;
use crate::engine::{find_part, session_of};
use crate::limits::AUDITED_RECORDS;
use crate::topics::kafka::{Inspection, Span};
use crate::topics::{ID_HEADER, OUT_OF_TURN_HEADER, Record};

/// Findings of each kind that are listed, beside their count.
const EXAMPLES: usize = 20;

#[derive(Clone, Copy)]
pub enum Bound {
    Offset(i64),
    TimeMs(i64),
}

pub struct Audit {
    pub from: Option<Bound>,
    /// The first that is left out.
    pub to: Option<Bound>,
    pub partition: Option<i32>,
}

#[derive(Default, Serialize)]
pub struct Report {
    pub records: u64,
    /// A record may count for several of the next three, if it fanned out.
    pub gave_output: u64,
    pub dead_lettered: u64,
    /// Behind a dead letter, or on its way back from one.
    pub waiting: u64,
    /// The pipeline has not finished it yet.
    pub unfinished: u64,
    /// Dedup dropped it, since an earlier record in the range has its id.
    pub duplicates: u64,
    /// Finished with none of the above: it was filtered out, dropped as a dead letter, or lost.
    pub no_trace: Findings,
    pub outputs: u64,
    pub repeats: Findings,
    pub reordered: Findings,
}

#[derive(Default, Serialize)]
pub struct Findings {
    pub count: u64,
    pub examples: Vec<String>,
}

impl Findings {
    fn add(&mut self, describe: impl FnOnce() -> String) {
        self.count += 1;
        if self.examples.len() < EXAMPLES {
            self.examples.push(describe());
        }
    }
}

/// One record of the input, and what has been found of it.
#[derive(Default)]
struct Entry {
    offset: i64,
    /// A hash of its session.
    lane: u64,
    is_duplicate: bool,
    gave_output: bool,
    is_dead: bool,
    is_waiting: bool,
}

struct Ledger {
    partition: i32,
    root: MessageId,
    /// From before anything else was read, so all that it calls finished has been written.
    progress: Option<Progress>,
    entries: Vec<Entry>,
}

/// By the [`place`] of each partition's root, which finds a message's partition in one search.
struct Ledgers(BTreeMap<u64, Ledger>);

impl Audit {
    pub fn run(&self, inspection: &Inspection) -> anyhow::Result<Report> {
        let pipeline = &inspection.pipeline;
        let mut ledgers = self.read_input(inspection)?;
        // In the order in which a message moves, so that none slips between two readings.
        for span in inspection.spans(&pipeline.dead_letter_topic())? {
            ledgers.note_letters(&span, |entry| entry.is_dead = true)?;
        }
        for span in inspection.spans(&pipeline.redrive_topic())? {
            ledgers.note_letters(&span, |entry| entry.is_waiting = true)?;
        }
        if pipeline.holds_sessions {
            for span in inspection.spans(&pipeline.state_topic())? {
                ledgers.note_parked(&span)?;
            }
        }
        let mut report = Report::default();
        for topic in pipeline.output_topics() {
            let mut seen = HashSet::new();
            for span in inspection.spans(topic)? {
                ledgers.note_outputs(
                    &span,
                    pipeline.session != SessionSource::None,
                    &mut seen,
                    &mut report,
                )?;
            }
        }
        ledgers.tally(&pipeline.input, &mut report);
        Ok(report)
    }

    fn read_input(&self, inspection: &Inspection) -> anyhow::Result<Ledgers> {
        let Inspection {
            pipeline, input, ..
        } = inspection;
        let mut spans = inspection.spans(&pipeline.input)?;
        spans.retain(|span| self.partition.is_none_or(|only| only == span.partition));
        ensure!(
            !spans.is_empty(),
            Usage(format!(
                "topic {} has the partitions 0 to {}",
                pipeline.input,
                input.partitions - 1
            ))
        );
        let standings = Standing::survey(
            inspection,
            &spans.iter().map(|span| span.partition).collect::<Vec<_>>(),
        )?;

        let (mut ledgers, mut offsets, hasher) = (BTreeMap::new(), 0, RandomState::new());
        let mut chosen = Vec::new();
        for (span, standing) in spans.into_iter().zip(standings) {
            let progress = standing.progress(inspection, span.offsets.start)?;
            let span = Span {
                offsets: self.range(inspection, &span)?,
                ..span
            };
            offsets += span.offsets.clone().count();
            chosen.push((span, progress));
        }
        ensure!(
            offsets <= AUDITED_RECORDS,
            Usage(format!(
                "that is {offsets} offsets, over the limit of {AUDITED_RECORDS}\n  help: audit a part at a time, with --from, --to or --partition"
            ))
        );
        for (span, progress) in chosen {
            let (mut entries, mut ids) = (Vec::new(), HashSet::new());
            span.read(|Record { offset, message }| {
                let lane = hasher.hash_one(session_of(&message, &pipeline.session, input.partitions).ok());
                let parts = pipeline.dedup.as_ref().map(|dedup| dedup.id.iter().map(|part| find_part(&message, part)).collect::<Result<Vec<_>, _>>());
                let is_duplicate = matches!(parts, Some(Ok(parts)) if !ids.insert(hasher.hash_one((lane, &parts))));
                entries.push(Entry { offset, lane, is_duplicate, ..Entry::default() });
                Ok(())
            })?;
            let root =
                MessageId::of_partition(&pipeline.group, &pipeline.input, input.id, span.partition);
            ledgers.insert(
                place(root),
                Ledger {
                    partition: span.partition,
                    root,
                    progress,
                    entries,
                },
            );
        }
        Ok(Ledgers(ledgers))
    }

    fn range(&self, inspection: &Inspection, span: &Span<'_>) -> anyhow::Result<Range<i64>> {
        let Range { start, end } = span.offsets;
        let offset = |bound, default| match bound {
            None => anyhow::Ok(default),
            Some(Bound::Offset(offset)) => Ok(offset.clamp(start, end)),
            Some(Bound::TimeMs(time_ms)) => Ok(inspection
                .offset_at(span.partition, time_ms)?
                .map_or(end, |offset| offset.min(end))),
        };
        Ok(offset(self.from, start)?..offset(self.to, end)?)
    }
}

/// The half of an id that a record shares with all that comes of it.
fn place(id: MessageId) -> u64 {
    id.offset_in(MessageId::default()).cast_unsigned()
}

impl Ledgers {
    /// The record that a message came from, with its partition, if that is among those audited.
    fn find(&mut self, id: MessageId) -> Option<(i32, &mut Entry)> {
        // Offsets count up from a partition's root, and wrap at the end of the numbers.
        let (&nearest, _) = self
            .0
            .range(..=place(id))
            .next_back()
            .or(self.0.last_key_value())?;
        let Ledger {
            partition,
            root,
            entries,
            ..
        } = self.0.get_mut(&nearest)?;
        let position = entries
            .binary_search_by_key(&id.offset_in(*root), |entry| entry.offset)
            .ok()?;
        Some((*partition, &mut entries[position]))
    }

    fn note_letters(&mut self, span: &Span<'_>, note: impl Fn(&mut Entry)) -> anyhow::Result<()> {
        span.read_live(|record| {
            if let Some((_, entry)) = DeadLetter::decode(record.message)
                .ok()
                .and_then(|letter| self.find(letter.id))
            {
                note(entry);
            }
            Ok(())
        })
    }

    fn note_parked(&mut self, span: &Span<'_>) -> anyhow::Result<()> {
        let mut parked = HashMap::new();
        span.read(
            |Record {
                 message: Message { key, value, .. },
                 ..
             }| {
                if let Ok((_, StateKey::Parked { .. })) =
                    StateKey::decode(key.as_deref().unwrap_or_default())
                {
                    match value.and_then(|value| Parked::decode(&value).ok()) {
                        Some(message) => parked.insert(key, message.id),
                        None => parked.remove(&key),
                    };
                }
                Ok(())
            },
        )?;
        for id in parked.into_values() {
            self.find(id)
                .into_iter()
                .for_each(|(_, entry)| entry.is_waiting = true);
        }
        Ok(())
    }

    fn note_outputs(
        &mut self,
        span: &Span<'_>,
        is_ordered: bool,
        seen: &mut HashSet<MessageId>,
        report: &mut Report,
    ) -> anyhow::Result<()> {
        let mut latest_by_session = HashMap::new();
        span.read(|Record { offset, message }| {
            let id = message
                .header(ID_HEADER)
                .and_then(|header| MessageId::parse(header.value.as_deref()?));
            let Some((id, (partition, entry))) = id.and_then(|id| Some((id, self.find(id)?)))
            else {
                return Ok(());
            };
            let output = || {
                format!(
                    "{}/{}/{offset}, from offset {} of partition {partition},",
                    span.topic, span.partition, entry.offset
                )
            };
            report.outputs += 1;
            if !seen.insert(id) {
                report
                    .repeats
                    .add(|| format!("{} repeats the id {id}", output()));
            } else if is_ordered && message.header(OUT_OF_TURN_HEADER).is_none() {
                let latest = latest_by_session
                    .entry((partition, entry.lane))
                    .or_insert(entry.offset);
                if entry.offset < *latest {
                    report
                        .reordered
                        .add(|| format!("{} comes after that of offset {latest}", output()));
                }
                *latest = entry.offset.max(*latest);
            }
            entry.gave_output = true;
            Ok(())
        })
    }

    fn tally(self, input: &str, report: &mut Report) {
        let mut ledgers: Vec<_> = self.0.into_values().collect();
        ledgers.sort_by_key(|ledger| ledger.partition);
        for Ledger {
            partition,
            progress,
            entries,
            ..
        } in ledgers
        {
            for entry in entries {
                report.records += 1;
                report.gave_output += u64::from(entry.gave_output);
                report.dead_lettered += u64::from(entry.is_dead);
                report.waiting += u64::from(entry.is_waiting);
                if entry.gave_output || entry.is_dead || entry.is_waiting {
                    continue;
                }
                if !progress
                    .as_ref()
                    .is_some_and(|progress| progress.is_finished(entry.offset))
                {
                    report.unfinished += 1;
                } else if entry.is_duplicate {
                    report.duplicates += 1;
                } else {
                    report
                        .no_trace
                        .add(|| format!("{input}/{partition}/{}", entry.offset));
                }
            }
        }
    }
}
