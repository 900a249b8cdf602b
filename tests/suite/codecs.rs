//! Each compression codec, in and out.

use crate::support::*;

const RECORDS: usize = 50;
const PADDING: usize = 10_000;

fn reads_and_writes(codec: &str) {
    let job = Job::new(1);
    let sent: Vec<_> = (0..RECORDS).map(|n| turn("a", n).padded(PADDING)).collect();
    Producer::new(&job.kafka, &[("compression.type", codec)]).send(&job.input, &sent);
    job.drain(&Config::new(probe()).client("compression.type", codec));

    let values = |records: &[Record]| records.iter().map(Record::text).collect::<Vec<_>>();
    let seen = read_with_java(&job.kafka, &job.output, RECORDS);
    assert!(values(&seen) == values(&sent), "{seen:?}");
    // A client that lacks a codec may fall back to none without a word.
    for topic in [&job.input, &job.output] {
        let stored = stored_bytes(&job.kafka, topic);
        assert!(stored < RECORDS * PADDING / 4, "{topic}: {stored} bytes");
    }
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn gzip_is_read_and_written() {
    reads_and_writes("gzip");
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn snappy_is_read_and_written() {
    reads_and_writes("snappy");
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn lz4_is_read_and_written() {
    reads_and_writes("lz4");
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn zstd_is_read_and_written() {
    reads_and_writes("zstd");
}
