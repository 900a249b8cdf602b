//! Partitions move between processes.

use wasmill_cluster::Signal;

use crate::support::*;

under_both_protocols!(a_partition_revoked_while_paused_flows_when_it_comes_back);
fn a_partition_revoked_while_paused_flows_when_it_comes_back(protocol: Protocol) {
    let job = Job::new(2);
    let session = |partition: i32| format!("p{partition}");
    for partition in 0..2 {
        let mut backlog = turns(&session(partition), 0..2000);
        backlog[0] = backlog[0].clone().ordering(json!({"hold": "sleep"}));
        job.send(backlog.into_iter().map(|r| r.padded(2000).on(partition)));
    }
    let config = |stage| {
        Config::new(stage)
            .pipeline("buffer", "64KiB")
            .quick_failover(protocol)
    };
    let resident = job.start(&config(probe().holding()));
    resident.wait_for_calls(2);
    // A client pauses a partition only once its buffer has been full for a while.
    wait_until_steady("both partitions to stall", Duration::from_secs(2), || {
        resident.calls().len()
    });

    let visitor = job.start(&config(probe()));
    visitor.wait_for_partitions(1);
    let moved = visitor.owned_partitions().pop_first().unwrap();
    visitor.wait_until("the backlog", || job.committed(moved) == Some(2000));
    visitor.stop();

    resident.wait_for_partitions(2);
    job.send([turn(&session(moved), 2000).on(moved)]);
    resident.wait_until("the new record", || job.committed(moved) == Some(2001));
    assert_once_in_order(&turns(&session(moved), 0..2001), &job.outputs());
}

under_both_protocols!(ten_rebalances_with_full_buffers_lose_and_leak_nothing);
fn ten_rebalances_with_full_buffers_lose_and_leak_nothing(protocol: Protocol) {
    const SESSIONS: usize = 8;
    // Seconds of work, and several times what the buffers hold.
    const BACKLOG: i64 = 800;
    let job = Job::new(4);
    let mut sent = Vec::new();
    let mut top_up = || {
        let first = sent.len();
        for index in first..first + (BACKLOG - job.lag()) as usize {
            let (session, seq) = (index % SESSIONS, index / SESSIONS);
            sent.push(turn(&format!("s{session}"), seq).on(session as i32 % 4));
        }
        job.send(&sent[first..]);
    };
    let config = Config::new(probe().always("sleep_ms", 50))
        .pipeline("buffer", "2KiB")
        .quick_failover(protocol);

    let resident = job.start(&config);
    resident.wait_for_partitions(4);
    for _ in 0..5 {
        top_up();
        let visitor = job.start(&config);
        visitor.wait_for_partitions(2);
        top_up();
        visitor.wait_for_calls(1);
        visitor.stop();
        assert_eq!(visitor.total("in_flight"), 0);
        resident.wait_for_partitions(4);
    }

    job.wait_until_caught_up(&resident);
    resident.stop();
    assert_eq!(resident.total("in_flight"), 0);
    resident.assert_no_session_overlapped();
    resident.assert_never_prints("transaction failed");
    assert_once_in_order(&sent, &job.outputs());
}

under_both_protocols!(a_call_that_outlives_the_drain_never_overlaps_its_rerun);
fn a_call_that_outlives_the_drain_never_overlaps_its_rerun(protocol: Protocol) {
    const CALL: Duration = Duration::from_secs(12);
    let job = Job::new(2);
    let sent = [turn("a", 0).on(0), turn("b", 0).on(1)];
    job.send(&sent);
    let stage = probe().always("sleep_ms", CALL.as_millis() as u64);
    let config = Config::new(stage).quick_failover(protocol);

    let resident = job.start(&config);
    resident.wait_for_calls(2);
    let visitor = job.start(&config);
    visitor.wait_for_partitions(1);
    visitor.stop();
    resident.wait_for_partitions(2);
    let back_in_time = wall_clock() < resident.calls()[0].start + CALL;
    assert!(back_in_time, "the old call was over anyway");

    job.wait_until_caught_up(&resident);
    assert_eq!(resident.calls().len(), 3, "the moved record runs again");
    resident.assert_no_session_overlapped();
    assert_once_in_order(&sent, &job.outputs());
}

under_both_protocols!(a_frozen_process_writes_nothing_late_and_starts_no_more_calls);
fn a_frozen_process_writes_nothing_late_and_starts_no_more_calls(protocol: Protocol) {
    let job = Job::new(1);
    job.send(turns("a", 0..2));
    let signing = |name: &str, sleep_ms: u64| {
        let stage = probe().always("headers", json!([["by", name]]));
        Config::new(stage.always("sleep_ms", sleep_ms)).quick_failover(protocol)
    };

    let sleeper = job.start(&signing("sleeper", 2000));
    sleeper.wait_for_calls(1);
    sleeper.signal(Signal::Freeze);
    assert_eq!(only(&sleeper.calls()).end, None, "the freeze came too late");
    job.drain(&signing("successor", 0));

    // Once it has committed a new record, it has done all that it will with the old ones.
    sleeper.signal(Signal::Thaw);
    job.send([turn("a", 2)]);
    job.wait_until_caught_up(&sleeper);
    sleeper.stop();

    let outputs = job.outputs();
    assert_eq!(labels(&outputs), ["a/0", "a/1", "a/2"]);
    let writers: Vec<_> = outputs.iter().map(|record| record.header("by")).collect();
    assert_eq!(writers, ["successor", "successor", "sleeper"]);
    assert!(
        sleeper.calls_for(1).is_empty(),
        "it called for a lost partition"
    );
}
