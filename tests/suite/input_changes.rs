//! The input topic is cut, replaced or widened under the pipeline.

use std::collections::BTreeSet;

use crate::support::*;

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn input_deleted_unread_is_reported_as_lost() {
    let job = Job::new(1);
    let config = Config::new(probe());
    job.run(&config, &turns("a", 0..10));
    job.send(turns("a", 10..60));
    job.kafka.delete_records_before(&job.input, 50);

    let mill = job.start(&config);
    job.wait_until_caught_up(&mill);
    assert!(mill.has_error("40 records were lost"));
    let kept = [turns("a", 0..10), turns("a", 50..60)].concat();
    assert_once_in_order(&kept, &job.outputs());
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_new_group_on_a_trimmed_log_reports_no_loss() {
    let job = Job::new(1);
    job.send(turns("a", 0..5));
    job.kafka.delete_records_before(&job.input, 3);
    job.drain(&Config::new(probe()))
        .assert_never_prints("were lost");
    assert_eq!(labels(&job.outputs()), ["a/3", "a/4"]);
}

/// The new log is the longer, so that the old offset is still valid in it.
fn recreate_input(job: &Job) {
    job.kafka.delete_topic(&job.input);
    job.kafka.create_topic(&job.input, 1, &[]);
    job.send(turns("new", 0..8));
}

fn assert_both_logs_ran_with_distinct_ids(job: &Job) {
    let outputs = job.outputs();
    assert_once_in_order(&[turns("old", 0..5), turns("new", 0..8)].concat(), &outputs);
    let ids: BTreeSet<_> = outputs.iter().map(|r| r.header("wasmill-id")).collect();
    assert_eq!(ids.len(), outputs.len());
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn an_input_recreated_between_runs_is_read_whole_with_new_ids() {
    let job = Job::new(1);
    let config = Config::new(probe());
    job.run(&config, &turns("old", 0..5));
    recreate_input(&job);
    job.drain(&config);
    assert_both_logs_ran_with_distinct_ids(&job);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn an_input_recreated_during_a_run_is_read_whole_with_new_ids() {
    let job = Job::new(1);
    job.send(turns("old", 0..5));
    let mill = job.start(&Config::new(probe()).watchful());
    job.wait_until_caught_up(&mill);
    recreate_input(&job);
    mill.wait_until("the last new record", || {
        labels(&job.outputs()).contains(&"new/7".into())
    });
    assert_both_logs_ran_with_distinct_ids(&job);
}

fn grow_input_from_2_to_4(job: &Job) -> Vec<Record> {
    job.kafka.grow_topic(&job.input, 4);
    let sent: Vec<_> = (0..4)
        .flat_map(|id| (0..3).map(move |seq| turn(&format!("p{id}"), seq).on(id)))
        .collect();
    job.send(&sent);
    sent
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn partitions_added_during_a_run_are_read_from_their_start() {
    let job = Job::new(2);
    let mill = job.start(&Config::new(probe()).watchful());
    mill.wait_for_partitions(2);
    let sent = grow_input_from_2_to_4(&job);
    job.wait_until_caught_up(&mill);
    assert_once_in_order(&sent, &job.outputs());
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn partitions_added_to_a_group_that_began_at_latest_are_read_from_their_start() {
    let job = Job::new(2);
    let config = Config::new(probe()).pipeline("start", "latest");
    let mill = job.start(&config);
    mill.wait_until("the starting offsets", || {
        (0..2).all(|partition| job.committed(partition).is_some())
    });
    mill.stop();

    let sent = grow_input_from_2_to_4(&job);
    job.drain(&config);
    assert_once_in_order(&sent, &job.outputs());
}
