//! Reads a run's output with Kafka's own Java consumer, and counts what is wrong with it.

use std::fmt;
use std::io::{self, BufRead, BufReader};

use anyhow::{Context, Result};
use rdkafka::producer::BaseRecord;
use serde::Deserialize;
use wasmill_cluster::{Process, tool};

use crate::job::{Every, Job, PARTITIONS};
use crate::points::Ledger;
use crate::sender::Sender;

const END: &str = "end of partition";

/// Outputs of records and of timers count alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Findings {
    pub lost: usize,
    pub repeated: usize,
    pub out_of_order: usize,
    pub wrong_state: usize,
    /// Orders whose points were never given, given again, or first given out of turn.
    pub wrong_points: usize,
}

#[derive(Deserialize)]
struct Outcome {
    order: Order,
    is_timer: bool,
    /// The control has no state.
    totals: Option<Totals>,
}

#[derive(Deserialize)]
struct Order {
    session: usize,
    seq: usize,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
struct Totals {
    orders: usize,
    timers: usize,
}

struct Session {
    /// By `seq`: whether the record's output, and its timer's, is still owed.
    owed: Vec<[bool; 2]>,
    next_seq: usize,
    totals: Totals,
}

struct Checker {
    sessions: Vec<Session>,
    findings: Findings,
}

/// `sent` is the number of orders in each session. Nothing may still be writing to the output.
pub fn check(job: &Job, sent: &[usize], every: Option<Every>, ledger: &Ledger) -> Result<Findings> {
    let (topic, sender) = (job.topic("out"), Sender::careful(job.client())?);
    for partition in 0..PARTITIONS {
        sender.send(BaseRecord::to(&topic).partition(partition).payload(END))?;
    }
    sender.flush()?;

    let (printed, pipe) = io::pipe()?;
    let _consumer = Process::spawn(
        tool("org.apache.kafka.tools.consumer.ConsoleConsumer")?
            .args([
                "--bootstrap-server",
                &job.brokers,
                "--topic",
                &topic,
                "--from-beginning",
            ])
            .args([
                "--isolation-level",
                "read_committed",
                "--timeout-ms",
                "120000",
            ])
            .stdout(pipe),
    )?;
    let (mut lines, mut ends) = (BufReader::new(printed).lines(), 0);
    let mut checker = Checker::new(sent, every.map(|every| every.timer));
    while ends < PARTITIONS {
        match &*lines.next().context("the Java consumer stopped early")?? {
            END => ends += 1,
            line => checker
                .note(line)
                .with_context(|| format!("the output has {line}"))?,
        }
    }
    let deliveries: usize = sent
        .iter()
        .map(|count| count.div_ceil(every.map_or(1, |every| every.delivery)))
        .sum();
    Ok(Findings {
        wrong_points: deliveries.abs_diff(ledger.awarded.len())
            + ledger.awarded_again
            + ledger.out_of_order,
        ..checker.finish()
    })
}

impl Checker {
    fn new(sent: &[usize], timer_every: Option<usize>) -> Self {
        let owed = |seq: usize| {
            [
                true,
                timer_every.is_some_and(|every| seq.is_multiple_of(every)),
            ]
        };
        let session = |count: &usize| Session {
            owed: (0..*count).map(owed).collect(),
            next_seq: 0,
            totals: Totals::default(),
        };
        Self {
            sessions: sent.iter().map(session).collect(),
            findings: Findings::default(),
        }
    }

    fn note(&mut self, line: &str) -> Result<()> {
        let Outcome {
            order: Order { session, seq },
            is_timer,
            totals,
        } = serde_json::from_str(line)?;
        let session = self.sessions.get_mut(session).context("no such session")?;
        let owed = session.owed.get_mut(seq).context("no such order")?;
        if !std::mem::take(&mut owed[usize::from(is_timer)]) {
            self.findings.repeated += 1;
            return Ok(());
        }
        if is_timer {
            self.findings.out_of_order += usize::from(seq >= session.next_seq);
            session.totals.timers += 1;
        } else {
            self.findings.out_of_order += usize::from(seq < session.next_seq);
            session.next_seq = session.next_seq.max(seq + 1);
            session.totals.orders += 1;
        }
        self.findings.wrong_state +=
            usize::from(totals.is_some_and(|totals| totals != session.totals));
        Ok(())
    }

    fn finish(self) -> Findings {
        let owed = self
            .sessions
            .iter()
            .flat_map(|session| session.owed.as_flattened());
        Findings {
            lost: owed.filter(|is_owed| **is_owed).count(),
            ..self.findings
        }
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            lost,
            repeated,
            out_of_order,
            wrong_state,
            wrong_points,
        } = self;
        write!(
            f,
            "{lost} lost, {repeated} repeated, {out_of_order} out of order, {wrong_state} with wrong state, {wrong_points} with wrong points"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_fault_is_counted() {
        let mut checker = Checker::new(&[4], Some(4));
        for (seq, orders) in [(0, 1), (2, 2), (2, 3), (1, 9)] {
            let line = format!(
                r#"{{"order":{{"session":0,"seq":{seq}}},"is_timer":false,"totals":{{"orders":{orders},"timers":0}}}}"#
            );
            checker.note(&line).unwrap();
        }
        let expected = Findings {
            lost: 2,
            repeated: 1,
            out_of_order: 1,
            wrong_state: 1,
            wrong_points: 0,
        };
        assert_eq!(checker.finish(), expected);
    }
}
