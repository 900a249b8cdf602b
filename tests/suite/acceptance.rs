//! The whole promise at once: conversations through three stages while things break, checked by
//! Kafka's own Java consumer.

use std::collections::HashMap;

use wasmill_cluster::{Cluster, Options};

use crate::support::*;

const PARTITIONS: i32 = 6;
const CALL_MS: usize = 100;
/// How long one process would take for the whole input, so that work remains at every fault.
const JOB_MS: usize = 20_000;

fn three_stages(records: usize) -> Config {
    let paced = probe()
        .always("sleep_ms", CALL_MS)
        .set("concurrency", (records * CALL_MS).div_ceil(JOB_MS));
    let flaky = Stage::new("flaky", "builtin:fault")
        .set("settings.rate", 0.1)
        .back_off("5ms", "100ms");
    Config::new(paced)
        .then(flaky)
        .then(stamp())
        .pipeline("session", "json:/session")
}

fn assert_java_sees_each_once_in_order(job: &Job, sent: &[Record]) {
    let seen = read_with_java(&job.kafka, &job.output, sent.len());
    assert_once_in_order(sent, &seen);
    let by_label: HashMap<_, _> = sent.iter().map(|turn| (turn.label(), turn)).collect();
    for record in &seen {
        let expected = by_label[&record.label()].clone().with("stamped", true);
        assert_eq!(record.json(), expected.json());
    }
    assert_eq!(job.dead_letters().len(), 0);
}

fn assert_was_busy_at(mill: &Mill, time: Duration) {
    let busy = || {
        !mill
            .calls_where(|call| call.was_running_at(time))
            .is_empty()
    };
    mill.wait_until("the end of a call that was in flight", busy);
}

under_both_protocols!(conversations_survive_a_join_and_a_kill);
fn conversations_survive_a_join_and_a_kill(protocol: Protocol) {
    let sent = conversations();
    let (before_join, after_join) = sent.split_at(sent.len() * 3 / 5);
    let config = three_stages(sent.len()).quick_failover(protocol);
    let job = Job::new(PARTITIONS);
    job.send(before_join);

    let first = job.start(&config);
    first.wait_for_calls(sent.len() / 20);
    let joined_at = wall_clock();
    let second = job.start(&config);
    assert_was_busy_at(&first, joined_at);
    second.wait_for_partitions(PARTITIONS as usize / 2);

    job.send(after_join);
    second.wait_for_calls(sent.len() / 20);
    let killed_at = wall_clock();
    first.kill();
    let orphaned = first.owned_partitions();
    let cut_short =
        first.calls_where(|call| call.end.is_none() && orphaned.contains(&call.partition));
    assert!(!cut_short.is_empty(), "no call was in flight at the kill");
    assert_was_busy_at(&second, killed_at);

    job.wait_until_caught_up(&second);
    second.stop();
    assert!(second.total("retries") > second.total("finished") / 20);
    first.assert_no_session_overlapped();
    second.assert_no_session_overlapped();
    assert_java_sees_each_once_in_order(&job, &sent);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn conversations_survive_the_loss_of_one_of_three_brokers() {
    let mut options = Options {
        brokers: 3,
        ..Options::for_tests()
    };
    // So that the dead-letter topic has three replicas only if wasmill asks for them.
    let one_replica = ("default.replication.factor".into(), "1".into());
    options.properties.push(one_replica);
    let mut cluster = Cluster::start(options).unwrap();
    let sent = conversations();
    let job = Job::on(Kafka::at(cluster.bootstrap()), PARTITIONS);
    job.send(&sent);

    let mill = job.start(&three_stages(sent.len()));
    mill.wait_for_calls(sent.len() / 5);
    mill.wait_until("a commit", || job.committed(0) > Some(0));
    let replicas = job.kafka.replica_counts(&job.topic("dlq"));
    assert_eq!(replicas.values().min(), Some(&3));

    // Every broker leads some input, some output, and a share of both coordinators' logs.
    let killed_at = wall_clock();
    cluster.broker(0).kill().unwrap();
    assert_was_busy_at(&mill, killed_at);

    job.wait_until_caught_up(&mill);
    mill.stop();
    assert_java_sees_each_once_in_order(&job, &sent);
}
