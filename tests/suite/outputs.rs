//! Where outputs land, and those that their topic would refuse.

use std::collections::BTreeMap;

use crate::support::*;

fn job_with_output(partitions: (i32, i32), properties: &[(&str, &str)]) -> Job {
    let job = Job::without_topics(Kafka::shared());
    job.kafka.create_topic(&job.input, partitions.0, &[]);
    job.kafka
        .create_topic(&job.output, partitions.1, properties);
    job
}

/// The refused output must cost its own record a dead letter, and its neighbours nothing.
#[track_caller]
fn assert_refused(job: &Job, orders: Value, reason: &str) {
    let sent = [turn("a", 0), turn("a", 1).ordering(orders), turn("a", 2)];
    let outcome = job.run(&Config::new(probe()), &sent);
    assert_eq!(labels(&outcome.outputs), ["a/0", "a/2"]);
    let letter = only(&outcome.dead_letters);
    assert_eq!(letter.value, sent[1].value);
    assert_dead_letter(letter, 1, reason);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn keys_land_in_the_partitions_that_the_java_client_picks() {
    let job = Job::new(15);
    // Of every length modulo four, which the hash treats differently.
    let mut keys: Vec<_> = (0..200)
        .map(|n| "k".repeat(n % 9) + &n.to_string())
        .collect();
    keys.push("TT0124".into());
    write_keys_with_java(&job.kafka, &job.input, &keys);
    job.drain(&Config::new(probe()));

    let partition_by_key = |topic| -> BTreeMap<_, _> {
        let records = job.kafka.read(topic).into_iter();
        records.map(|r| (r.key.unwrap(), r.partition)).collect()
    };
    let ours = partition_by_key(&job.output);
    assert_eq!(ours[&b"TT0124"[..]], Some(10));
    assert_eq!(ours, partition_by_key(&job.input));
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_new_key_picks_the_partition() {
    let job = job_with_output((1, 15), &[]);
    let config = Config::new(probe().always("key", "TT0124"));
    let outcome = job.run(&config, &[turn("a", 0)]);
    let output = only(outcome.clean_outputs());
    assert_eq!(output.key, Some("TT0124".into()));
    assert_eq!(output.partition, Some(10));
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn keyless_outputs_follow_their_input_partition() {
    let job = job_with_output((3, 2), &[]);
    let sent: Vec<_> = (0..30)
        .map(|n| turn(&(n % 3).to_string(), n).keyless().on(n as i32 % 3))
        .collect();
    let outcome = job.run(&Config::new(probe()), &sent);
    assert_once_in_order(&sent, outcome.clean_outputs());
    for output in &outcome.outputs {
        let input_partition: i32 = output.session_and_seq().0.parse().unwrap();
        assert_eq!(output.partition, Some(input_partition % 2));
    }
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn an_output_bears_the_time_of_writing_unless_its_stage_sets_one() {
    let start = wall_clock_ms();
    let (input_time, chosen) = (start - 120_000, start - 60_000);
    let choosing = turn("a", 1).ordering(json!({"timestamp_ms": chosen}));
    let sent = [turn("a", 0), choosing].map(|record| record.at(input_time));
    let outputs = run_on_kafka(&Config::new(probe()), &sent).outputs;
    assert!(outputs[0].timestamp_ms >= Some(start));
    assert_eq!(outputs[1].timestamp_ms, Some(chosen));
}

#[test]
fn a_stage_can_replace_the_headers_and_the_id_still_comes_last() {
    let orders = json!({"key": null, "headers": [["x", "1"], ["y", null]]});
    let sent = turn("a", 0).with_header("old", "0").ordering(orders);
    let outcome = run_local(&Config::new(probe()), &[sent]);
    let output = only(outcome.clean_outputs());
    let id = header("wasmill-id", Some(output.header("wasmill-id")));
    assert_eq!(
        output.headers,
        [header("x", Some("1")), header("y", None), id]
    );
    assert_eq!(output.key, None);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn an_output_too_large_for_its_topic_is_dead_lettered() {
    let job = job_with_output((1, 1), &[("max.message.bytes", "10000")]);
    assert_refused(&job, json!({"value_bytes": 10_000}), "limit");
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn outputs_that_each_fit_a_small_limit_are_not_batched_beyond_it() {
    let job = job_with_output((1, 1), &[("max.message.bytes", "10000")]);
    let sent: Vec<_> = (0..100).map(|seq| turn("a", seq).padded(4000)).collect();
    let outcome = job.run(&Config::new(probe()), &sent);
    assert_once_in_order(&sent, outcome.clean_outputs());
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn an_output_may_be_as_large_as_its_topic_allows() {
    let job = job_with_output((1, 1), &[("max.message.bytes", "4000000")]);
    let config = Config::new(probe().always("value_bytes", 3_900_000));
    let outcome = job.run(&config, &[turn("a", 0)]);
    assert_eq!(only(outcome.clean_outputs()).text().len(), 3_900_000);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_keyless_output_for_a_compacted_topic_is_dead_lettered() {
    let job = job_with_output((1, 1), &[("cleanup.policy", "compact")]);
    assert_refused(&job, json!({"key": null}), "key");
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_timestamp_that_the_topic_refuses_is_dead_lettered() {
    const DAY_MS: i64 = 86_400_000;
    let within_an_hour = [
        ("message.timestamp.before.max.ms", "3600000"),
        ("message.timestamp.after.max.ms", "3600000"),
    ];
    for shift in [-DAY_MS, DAY_MS] {
        let job = job_with_output((1, 1), &within_an_hour);
        let orders = json!({"timestamp_ms": wall_clock_ms() + shift});
        assert_refused(&job, orders, "timestamp");
    }
}
