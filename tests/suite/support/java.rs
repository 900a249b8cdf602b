//! Kafka's own Java tools, as witnesses that share no code with wasmill.

use std::io::{Seek, Write};
use std::process::Command;

use serde_json::Value;
use wasmill_cluster::{output_of, tool};

use super::{Kafka, Producer, Record};

/// The values of a topic that should hold `expected` records, by a `read_committed` reader.
pub fn read_with_java(kafka: &Kafka, topic: &str, expected: usize) -> Vec<Record> {
    // The consumer can only stop at a count or after a silence. A mark at the end of each
    // partition shows that, when it reached the count, there was nothing more to see.
    const END: &str = "end of partition";
    let partitions = kafka.partitions(topic);
    let marks = partitions.iter().map(|&id| Record::of(END).on(id));
    Producer::new(kafka, &[]).send(topic, marks);

    let count = (expected + partitions.len()).to_string();
    let printed = run(java(kafka, "consumer.ConsoleConsumer")
        .args(["--topic", topic, "--from-beginning"])
        .args(["--isolation-level", "read_committed"])
        .args(["--max-messages", &count, "--timeout-ms", "60000"]));
    let (marks, values): (Vec<_>, Vec<_>) = printed.lines().partition(|line| *line == END);
    assert_eq!(
        marks.len(),
        partitions.len(),
        "{topic} holds more than {expected} records"
    );
    values.into_iter().map(Record::of).collect()
}

/// Writes one record for each key, to the partition that the Java client picks.
pub fn write_keys_with_java(kafka: &Kafka, topic: &str, keys: &[String]) {
    let mut lines = tempfile::tempfile().unwrap();
    for key in keys {
        writeln!(lines, "{key}\tvalue").unwrap();
    }
    lines.rewind().unwrap();
    run(java(kafka, "ConsoleProducer")
        .args(["--topic", topic, "--reader-property", "parse.key=true"])
        .stdin(lines));
}

/// The size on disk of a topic that has one partition.
pub fn stored_bytes(kafka: &Kafka, topic: &str) -> usize {
    let printed = run(java(kafka, "LogDirsCommand").args(["--describe", "--topic-list", topic]));
    let report: Value = serde_json::from_str(printed.lines().last().unwrap()).unwrap();
    let size = &report["brokers"][0]["logDirs"][0]["partitions"][0]["size"];
    size.as_u64().expect(&printed) as usize
}

/// The transactional ids that have written to partition 0 of a topic.
pub fn transactional_writers(kafka: &Kafka, topic: &str) -> Vec<String> {
    let table = |args: &[&str]| -> Vec<Vec<String>> {
        let printed = run(java(kafka, "TransactionsCommand").args(args));
        let cells = |row: &str| row.split_whitespace().map(String::from).collect();
        printed.lines().skip(1).map(cells).collect()
    };
    // Rows begin with the producer id in the first table, and have it third in the second.
    let producers = table(&["describe-producers", "--topic", topic, "--partition", "0"]);
    let transactions = table(&["list"]).into_iter();
    transactions
        .filter(|row| producers.iter().any(|producer| producer[0] == row[2]))
        .map(|row| row[0].clone())
        .collect()
}

/// The broker serves on, but lists no brokers, as the last one may while it shuts down.
pub fn unregister_only_broker(kafka: &Kafka) {
    let mut command = tool("org.apache.kafka.tools.ClusterTool").unwrap();
    run(command
        .args(["unregister", "--id", "0"])
        .args(["--bootstrap-server", &kafka.bootstrap]));
}

fn java(kafka: &Kafka, class: &str) -> Command {
    let mut command = tool(&format!("org.apache.kafka.tools.{class}")).unwrap();
    command.args(["--bootstrap-server", &kafka.bootstrap]);
    command
}

fn run(command: &mut Command) -> String {
    output_of(command).unwrap()
}
