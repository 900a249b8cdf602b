//! A reset that takes many transactions is killed, or meets a starting process.

use wasmill_cluster::Signal;

use crate::support::*;

/// Several transactions' worth.
const SESSIONS: usize = 50_000;

fn with_many_sessions(protocol: Protocol) -> (Job, Config) {
    let job = Job::new(1);
    let config = Config::new(counter().untraced()).quick_failover(protocol);
    job.send((0..SESSIONS).map(|session| Record::of("{}").keyed(format!("s{session}"))));
    job.drain(&Config::new(counter().untraced().always("drop", true)));
    (job, config)
}

/// Returns once it has written `records` to the state topic.
fn start_reset(job: &Job, config: &Config, arguments: &str, records: i64) -> Mill {
    let end = job.state_end();
    let reset = job.reset(config, arguments).start();
    reset.wait_until("its first writes", || job.state_end() >= end + records);
    reset
}

#[track_caller]
fn assert_starts_afresh(job: &Job, mill: &Mill) {
    job.send([turn("s0", 0), turn("s49999", 0)]);
    job.wait_until_caught_up(mill);
    assert_eq!(counts(&job.outputs()), ["s0/0=1", "s49999/0=1"]);
    assert_eq!(job.stored(Kind::Session).len(), 2);
}

fn kill_and_repeat(arguments: &str, refusal: &str) {
    let (job, config) = with_many_sessions(Protocol::Classic);
    start_reset(&job, &config, arguments, 100).kill();
    let left = job.stored(Kind::Session).len();
    assert!(
        (1..SESSIONS).contains(&left),
        "killed with {left} sessions left"
    );

    job.assert_refuses_to_run(&config, &[refusal]);
    job.reset(&config, arguments).exits_with(0);
    assert_starts_afresh(&job, &job.start(&config));
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_clearing_that_is_killed_leaves_a_pipeline_that_refuses_to_start() {
    kill_and_repeat("--to checkpoint --clear-state", "state is missing");
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_stage_that_is_half_forgotten_does_not_run_though_it_is_still_configured() {
    kill_and_repeat("--forget-stage probe", "--forget-stage probe");
}

under_both_protocols!(a_process_that_starts_during_a_reset_waits_for_its_end);
fn a_process_that_starts_during_a_reset_waits_for_its_end(protocol: Protocol) {
    let (job, config) = with_many_sessions(protocol);
    // Without its short timeouts, so that it outlasts the freeze.
    let patient = match protocol {
        Protocol::Classic => Config::new(counter()),
        Protocol::Kip848 => config.clone(),
    };
    let reset = start_reset(&job, &patient, "--to latest --clear-state", 1);
    reset.signal(Signal::Freeze);
    assert_eq!(reset.stdout(), "", "the freeze came too late");
    let mill = job.start(&config);
    mill.wait_until("it to ask for a place", || {
        job.reset(&config, "--to latest")
            .exits_with(1)
            .stderr()
            .contains("2 member")
    });

    reset.signal(Signal::Thaw);
    reset.exits_within(DEADLINE, 0);
    assert_starts_afresh(&job, &mill);
}
