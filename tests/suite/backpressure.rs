//! Full buffers stall one partition, and nothing else.

use crate::support::*;

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_back_off_longer_than_the_poll_interval_causes_no_eviction() {
    let job = Job::new(1);
    let mut sent = turns("a", 0..1000);
    sent[0] = turn("a", 0).ordering(json!({"fail_until_attempt": 2, "after_ms": 9000}));
    job.send(&sent);
    let config = Config::new(probe())
        .pipeline("buffer", "8KiB")
        .quick_failover(Protocol::Classic)
        .client("max.poll.interval.ms", "4000");

    let mill = job.start(&config);
    mill.wait_until("the retry", || mill.calls_for(0).len() >= 2);
    assert_eq!(attempts(&mill.calls_for(0)), [1, 2]);
    job.wait_until_caught_up(&mill);
    mill.assert_never_prints("partition released");
    assert_once_in_order(&sent, &job.outputs());
}

on_both_logs!(a_tiny_buffer_refills_without_stalls);
fn a_tiny_buffer_refills_without_stalls(run: Runner) {
    let sent = round_robin(10, 300);
    let outcome = run(&Config::new(probe()).pipeline("buffer", "2KiB"), &sent);
    assert_once_in_order(&sent, outcome.clean_outputs());
    let calls = outcome.mill.calls();
    assert_eq!(calls.len(), sent.len());
    assert_no_repeated_stalls(&calls);
}

on_both_logs!(a_record_larger_than_the_buffer_still_runs);
fn a_record_larger_than_the_buffer_still_runs(run: Runner) {
    let sent = [turn("a", 0), turn("a", 1).padded(50_000), turn("a", 2)];
    let outcome = run(&Config::new(probe()).pipeline("buffer", "2KiB"), &sent);
    assert_once_in_order(&sent, outcome.clean_outputs());
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_partition_that_keeps_failing_does_not_slow_another() {
    let job = Job::new(2);
    let healthy = round_robin(100, 200);
    let failing = |record: &Record| record.clone().ordering(json!({"hold": "fail"})).on(0);
    job.send(healthy.iter().map(failing));
    job.send(healthy.iter().map(|record| record.clone().on(1)));

    let mill = job.start(&Config::new(probe().holding()).pipeline("buffer", "64KiB"));
    mill.wait_until("partition 1 to drain", || job.committed(1) == Some(20_000));
    mill.wait_until("retries on partition 0", || {
        !mill.calls_where(|call| call.attempt > 1).is_empty()
    });
    assert_no_repeated_stalls(&mill.calls_where(|call| call.partition == 1));
    assert_eq!(job.committed(0), Some(0));
    assert_once_in_order(&healthy, &job.outputs());
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_compressible_backlog_behind_blocked_handlers_levels_off_in_memory() {
    const PARTITIONS: usize = 64;
    let job = Job::new(PARTITIONS as i32);
    // 2 GiB in all, about twice the bound, and next to nothing on the wire.
    let record = Record::of(vec![b'x'; MIB / 4]).keyed("a");
    let by_partition: Vec<_> = (0..PARTITIONS as i32)
        .map(|partition| record.clone().on(partition))
        .collect();
    let backlog = by_partition.iter().flat_map(|record| [record; 128]);
    Producer::new(&job.kafka, &[("compression.type", "zstd")]).send(&job.input, backlog);

    let blocked = probe().holding().always("hold", "sleep");
    let mill = job.start(&Config::new(blocked).pipeline("buffer", "1MiB"));
    mill.wait_for_calls(PARTITIONS);
    wait_until_steady("memory to level off", Duration::from_secs(4), || {
        assert_memory_bounded(&mill, PARTITIONS, 1);
        mill.peak_memory() / (8 * MIB)
    });
    assert_eq!(mill.owned_partitions().len(), PARTITIONS);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn one_session_does_not_wait_for_the_broker_after_each_record() {
    let job = Job::new(1);
    let sent = turns("a", 0..10_000);
    let outcome = job.run(&Config::new(probe()), &sent);
    assert_once_in_order(&sent, outcome.clean_outputs());

    // Each transaction leaves a marker in the output, which takes an offset.
    let transactions = job.kafka.end_offset(&job.output, 0) - 10_000;
    assert!(transactions < 1000, "{transactions} transactions");
    let took = span(&outcome.mill.calls());
    assert!(took < Duration::from_secs(15), "{took:?}");
}
