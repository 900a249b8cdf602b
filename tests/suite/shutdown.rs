//! SIGTERM and `--drain`.

use wasmill_cluster::Signal;

use crate::support::*;

/// The promise is `drain_timeout` and 10 s; the rest is for a busy machine.
const GRACE: Duration = Duration::from_secs(14);

fn brief_drain(stage: Stage) -> Config {
    Config::new(stage).runtime("drain_timeout", "1s")
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn sigterm_lets_a_call_in_flight_finish_and_commit() {
    let job = Job::new(1);
    job.send([turn("a", 0).ordering(json!({"sleep_ms": 2000}))]);
    let mill = job.start(&Config::new(probe()));
    mill.wait_for_calls(1);
    mill.signal(Signal::Terminate);
    assert_eq!(only(&mill.calls()).end, None, "the signal came too late");

    mill.exits_within(DEADLINE, 0);
    assert_eq!(labels(&job.outputs()), ["a/0"]);
    assert_eq!(job.lag(), 0);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn sigterm_cancels_a_stuck_call_and_leaves_its_record_to_the_next_run() {
    let job = Job::new(1);
    let stuck = turn("a", 0).ordering(json!({"hold": "sleep"}));
    let sent = [stuck, turn("a", 1), turn("b", 0)];
    job.send(&sent);
    let first = job.start(&brief_drain(probe().holding()));
    first.wait_for_calls(2);
    first.signal(Signal::Terminate);
    first.exits_within(GRACE, 0);
    assert_eq!(first.total("in_flight"), 0);
    assert_eq!(job.committed(0), Some(0));

    let second = job.drain(&Config::new(probe()));
    assert_eq!(offsets(&second.calls()), [0, 1]);
    assert_once_in_order(&sent, &job.outputs());
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn sigterm_with_the_broker_down_exits_in_time_and_tells_of_uncommitted_work() {
    let mut cluster = private_cluster();
    let jobs = [(); 2].map(|()| Job::on(Kafka::at(cluster.bootstrap()), 1));
    let [busy, idle] = jobs.each_ref().map(|job| job.start(&brief_drain(probe())));
    jobs[1].send([turn("a", 0)]);
    jobs[1].wait_until_caught_up(&idle);
    jobs[0].send([turn("a", 0).ordering(json!({"sleep_ms": 2000}))]);
    busy.wait_for_calls(1);

    cluster.broker(0).kill().unwrap();
    assert_eq!(busy.calls()[0].end, None, "the kill came too late");
    busy.wait_until("the call to end", || busy.calls()[0].end.is_some());
    busy.signal(Signal::Terminate);
    idle.signal(Signal::Terminate);

    busy.exits_within(GRACE, 1);
    assert!(busy.has_error("uncommitted"));
    idle.exits_within(GRACE, 0);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn sigterm_in_mid_join_exits_in_time() {
    let job = Job::new(2);
    // The join cannot complete until the frozen member's long session runs out.
    let config = brief_drain(probe()).client("session.timeout.ms", "60000");
    let frozen = job.start(&config);
    frozen.wait_for_partitions(2);
    frozen.signal(Signal::Freeze);

    let joiner = job.start(&config);
    joiner.wait_until("the join to begin", || {
        job.kafka.group_state(&job.group).as_deref() == Some("PreparingRebalance")
    });
    joiner.signal(Signal::Terminate);
    joiner.exits_within(GRACE, 0);
    joiner.assert_never_prints("partition assigned");
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn drain_ends_on_an_empty_input() {
    let outcome = Job::new(3).run(&Config::new(probe()), &[]);
    assert_eq!(outcome.mill.total("read"), 0);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn drain_waits_for_retries_and_for_linked_pipelines() {
    let job = Job::new(2);
    let link = job.topic("second");
    job.kafka.create_topic(&link, 2, &[]);
    let late = probe()
        .always("fail_until_attempt", 2)
        .always("after_ms", 1000);
    let sent = round_robin(6, 2);

    let outcome = job.run(&Config::new(late).linked_to("second", stamp()), &sent);
    assert_once_in_order(&sent, outcome.clean_outputs());
    assert_once_in_order(&sent, &job.kafka.read(&link));
    assert_eq!(job.lag(), 0);
}

on_both_logs!(the_last_line_accounts_for_every_record);
fn the_last_line_accounts_for_every_record(run: Runner) {
    let orders = [
        json!({"copies": 3}),
        json!({"drop": true}),
        json!({"drop": true}),
        json!({"fail_until_attempt": 3}),
        json!({"permanent": "no"}),
    ];
    let sent = orders.map(|orders| turn("a", 0).ordering(orders));
    let mill = run(&Config::new(probe()), &sent).mill;
    let expected = [
        ("read", 5),
        ("finished", 5),
        ("committed", 5),
        ("written", 4),
        ("dead_letters", 1),
        ("retries", 2),
        ("in_flight", 0),
    ];
    assert_eq!(expected.map(|(name, _)| (name, mill.total(name))), expected);
}
