//! `wasmill tail`.

use std::time::Duration;

use anyhow::{Context, ensure};

use super::arguments::Tail;
use super::records::Printer;
use crate::config::Config;
use crate::topics::kafka::{Cluster, Scan, Scanned};
use crate::topics::local::Spill;

/// A broker answers each fetch far sooner, if only to say that the log ends.
const SILENCE_LIMIT: Duration = Duration::from_secs(30);

pub fn tail(arguments: &Tail, config: &Config) -> anyhow::Result<()> {
    let Tail {
        topic,
        follow,
        last,
        ..
    } = arguments;
    let cluster = Cluster::connect(&config.kafka)?;
    let found = cluster
        .find(topic)?
        .with_context(|| format!("topic {topic} does not exist\n  help: check its name"))?;
    let partitions: Vec<i32> = (0..found.partitions).collect();
    let (starts, ends) = (
        cluster.log_starts(topic, &partitions)?,
        cluster.log_ends(topic, &partitions)?,
    );
    let starts = starts
        .iter()
        .zip(&ends)
        .map(|(start, end)| last.map_or(*start, |last| (end - i64::from(last)).max(*start)));
    // librdkafka wants a group's name even to read without joining it.
    let group = config
        .pipelines
        .first()
        .map_or("wasmill", |pipeline| &pipeline.group);
    let mut scan = Scan::new(&cluster.settings.fetcher(group), topic, (0..).zip(starts))?;

    let mut printer = Printer::new();
    while !scan.is_finished() {
        let mut scanned = scan.next(Duration::ZERO);
        if !matches!(scanned, Ok(Some(_))) {
            printer.flush()?;
            scanned = scanned.and_then(|_| scan.next(SILENCE_LIMIT));
        }
        match scanned? {
            Some(Scanned::Record { partition, record })
                if *follow || record.offset < ends[partition as usize] =>
            {
                printer.print(topic, partition, &record)?;
            }
            Some(Scanned::Record { partition, .. } | Scanned::End { partition, .. }) if !follow => {
                scan.finish(partition)
            }
            Some(_) => {}
            None => ensure!(
                *follow,
                "Kafka stopped answering before the end of topic {topic}"
            ),
        }
    }
    Ok(printer.flush()?)
}
