//! What is committed, and what runs again after a crash.

use std::thread::sleep;

use wasmill_cluster::Broker;

use crate::support::*;

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn the_watermark_steps_over_compacted_offsets_but_not_over_a_slow_one() {
    let job = Job::without_topics(Kafka::shared());
    let compact_at_once = [
        ("cleanup.policy", "compact"),
        ("min.cleanable.dirty.ratio", "0"),
        ("segment.ms", "60000"),
    ];
    job.kafka.create_topic(&job.input, 1, &compact_at_once);
    job.kafka.create_topic(&job.output, 1, &[]);
    let slow = turn("b", 0).ordering(json!({"sleep_ms": 6000}));
    let old = [vec![turn("a", 0)], vec![slow; 5], vec![turn("c", 0); 4]].concat();
    job.send(old.into_iter().map(|r| r.at(wall_clock_ms() - 600_000)));
    // Its later time closes the segment, so that the others can be compacted.
    job.send([turn("last", 0).ordering(json!({"hold": "sleep"}))]);
    wait_until("compaction", || {
        let log = job.kafka.read(&job.input);
        log.iter().map(|record| record.offset).eq([0, 5, 9, 10])
    });

    let mill = job.start(&Config::new(probe().holding()));
    mill.wait_until("0 and 9 to commit", || job.outputs().len() >= 2);
    let committed = job.committed(0);
    assert_eq!(only(&mill.calls_for(5)).end, None, "5 was not slow enough");
    assert!(committed <= Some(5), "{committed:?}");

    mill.wait_until("the watermark to reach 10", || job.committed(0) == Some(10));
    assert_eq!(sorted_labels(&job.outputs()), ["a/0", "b/0", "c/0"]);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn aborted_input_never_runs_and_markers_leave_no_lag() {
    let job = Job::new(1);
    let producer = Producer::transactional(&job.kafka);
    producer.commit(&job.input, &turns("a", 0..2));
    producer.abort(&job.input, &turns("aborted", 0..2));
    producer.commit(&job.input, &turns("a", 2..3));

    let mill = job.start(&Config::new(probe()));
    job.wait_until_caught_up(&mill);
    // Now the log grows by nothing that a reader is given.
    producer.abort(&job.input, &turns("aborted", 2..4));
    job.wait_until_caught_up(&mill);

    assert_eq!(offsets(&mill.calls()), [0, 1, 6]);
    assert_eq!(labels(&job.outputs()), ["a/0", "a/1", "a/2"]);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn records_finished_beyond_the_watermark_do_not_run_again_after_a_kill() {
    let job = Job::new(1);
    let mut sent = round_robin(10, 1);
    sent[3] = turn("held", 0).ordering(json!({"hold": "sleep"}));
    job.send(&sent);
    let config = |stage| Config::new(stage).quick_failover(Protocol::Classic);

    let first = job.start(&config(probe().holding()));
    first.wait_until("all but offset 3 to commit", || job.outputs().len() == 9);
    first.wait_until("the watermark to reach 3", || job.committed(0) == Some(3));
    first.kill();
    assert!(job.commit(0).unwrap().metadata.starts_with("wm1"));

    let second = job.drain(&config(probe()));
    assert_eq!(offsets(&second.calls()), [3]);
    assert_once_in_order(&sent, &job.outputs());
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_done_set_too_large_for_commit_metadata_survives_a_kill() {
    const BUFFER_MIB: usize = 64;
    let mut random = fastrand::Rng::with_seed(1);
    let mut sent = round_robin(50_000, 1);
    let mut held = Vec::new();
    for (offset, record) in (0..).zip(&mut sent) {
        if random.bool() {
            *record = record.clone().ordering(json!({"hold": "fail"}));
            held.push(offset);
        }
    }
    let job = Job::new(1);
    job.send(&sent);
    let config = |stage| {
        Config::new(stage)
            .pipeline("buffer", &format!("{BUFFER_MIB}MiB"))
            .quick_failover(Protocol::Classic)
    };

    let first = job.start(&config(probe().holding().untraced().back_off("1h", "1h")));
    first.wait_until("the free half to commit", || {
        job.outputs().len() == sent.len() - held.len()
    });
    assert_memory_bounded(&first, 1, BUFFER_MIB);
    first.kill();
    assert!(!job.kafka.read(&job.topic("state")).is_empty());

    let second = job.drain(&config(probe()));
    let mut repeated = offsets(&second.calls());
    repeated.sort();
    assert!(
        repeated == held,
        "{} ran, not {}",
        repeated.len(),
        held.len()
    );
    assert_once_in_order(&sent, &job.outputs());
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_commit_lands_after_the_broker_restarts_though_no_more_input_comes() {
    commit_lands_after(Broker::stop, Broker::restart);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_commit_lands_after_the_broker_hangs_though_no_more_input_comes() {
    commit_lands_after(Broker::freeze, Broker::thaw);
}

type BrokerEvent = fn(&mut Broker) -> anyhow::Result<()>;

fn commit_lands_after(outage: BrokerEvent, recovery: BrokerEvent) {
    let mut cluster = private_cluster();
    let job = Job::on(Kafka::at(cluster.bootstrap()), 1);
    job.send([turn("a", 0).ordering(json!({"sleep_ms": 3000}))]);
    let mill = job.start(&Config::new(probe()).client("transaction.timeout.ms", "3000"));
    mill.wait_for_calls(1);

    outage(cluster.broker(0)).unwrap();
    assert_eq!(mill.calls()[0].end, None, "the outage came too late");
    mill.wait_until("the call to end", || mill.calls()[0].end.is_some());
    // Not a wait for something: the fault must outlast the transaction's timeout.
    sleep(Duration::from_secs(4));
    recovery(cluster.broker(0)).unwrap();

    job.wait_until_caught_up(&mill);
    mill.stop();
    assert_eq!(labels(&job.outputs()), ["a/0"]);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn an_offset_from_another_tool_is_obeyed_and_its_metadata_ignored() {
    let job = Job::new(1);
    job.send(turns("a", 0..4));
    job.commit_from_outside(2, "written by some other consumer");
    job.drain(&Config::new(probe()));
    assert_eq!(labels(&job.outputs()), ["a/2", "a/3"]);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn start_latest_skips_old_input_only_when_the_group_is_new() {
    let job = Job::new(1);
    job.send(turns("old", 0..3));
    let config = Config::new(probe())
        .pipeline("start", "latest")
        .quick_failover(Protocol::Classic);

    let idle = job.start(&config);
    idle.wait_until("the starting offset", || job.committed(0) == Some(3));
    idle.kill();

    job.send(turns("new", 0..2));
    job.drain(&config);
    assert_eq!(labels(&job.outputs()), ["new/0", "new/1"]);
}
