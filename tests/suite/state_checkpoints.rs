//! State and offsets stay in step, or the pipeline stops and says what to do.

use crate::support::*;

/// A job that has counted the turns 0 and 1 of session `a`, on partition 0.
fn counted_twice(partitions: i32) -> (Job, Config) {
    let (job, config) = (Job::new(partitions), Config::new(counter()).watchful());
    job.run(&config, &[turn("a", 0).on(0), turn("a", 1).on(0)]);
    (job, config)
}

#[track_caller]
fn assert_next_count(job: &Job, config: &Config, count: usize) {
    let outputs = job.run(config, &[turn("a", 2).on(0)]).outputs;
    assert_eq!(
        counts(&outputs),
        ["a/0=1", "a/1=2", &format!("a/2={count}")]
    );
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn expired_offsets_are_replaced_by_the_checkpoint() {
    for start in ["earliest", "latest"] {
        let (job, config) = counted_twice(1);
        job.kafka.delete_group(&job.group);
        assert_next_count(&job, &config.pipeline("start", start), 3);
    }
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn an_offset_moved_from_outside_stops_the_pipeline_until_it_is_put_back() {
    let (job, config) = counted_twice(1);
    job.commit_from_outside(1, "");
    job.assert_refuses_to_run(&config, &["moved", "wasmill reset"]);
    let reset = job.reset(&config, "--to checkpoint").exits_with(0);
    assert_eq!(reset.stdout(), "partition 0: offset 1 -> 2, state kept\n");
    assert_next_count(&job, &config, 3);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn the_checkpoint_knows_what_finished_beyond_the_watermark() {
    // The second done-set is too large for commit metadata.
    for (sessions, overflows) in [(10, 0), (30_000, 1)] {
        let job = Job::new(1);
        let mut sent = round_robin(sessions, 1);
        let held: Vec<i64> = (3..sessions as i64).step_by(60).collect();
        for offset in held.iter().map(|offset| *offset as usize) {
            sent[offset] = sent[offset].clone().ordering(json!({"hold": "fail"}));
        }
        job.send(&sent);
        let config = |stage| Config::new(stage).quick_failover(Protocol::Classic);
        let first = job.start(&config(counter().holding().untraced().back_off("1h", "1h")));
        job.wait_for_outputs(&first, sessions - held.len());
        first.stop();
        assert_eq!(job.stored(Kind::DoneSet).len(), overflows);

        job.commit_from_outside(0, "");
        job.reset(&config(counter()), "--to checkpoint")
            .exits_with(0);
        let mut repeated = offsets(&job.drain(&config(counter())).calls());
        repeated.sort();
        assert_eq!(repeated, held);
    }
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_deleted_state_topic_stops_the_pipeline_though_its_cache_is_there() {
    let (job, config) = counted_twice(1);
    job.kafka.delete_topic(&job.topic("state"));
    job.assert_refuses_to_run(&config, &["state is missing", "--clear-state"]);
    let keeping = job.reset(&config, "--to latest --keep-state").exits_with(1);
    keeping.assert_says("state is missing");
    job.reset(&config, "--to checkpoint --clear-state")
        .exits_with(0);
    assert_next_count(&job, &config, 1);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn partitions_added_between_runs_stop_the_pipeline_until_its_state_is_cleared() {
    let (job, config) = counted_twice(2);
    job.kafka.grow_topic(&job.input, 4);
    job.assert_refuses_to_run(&config, &["partitions", "--clear-state"]);
    let keeping = job.reset(&config, "--to latest --keep-state").exits_with(1);
    keeping.assert_says("had 2 partitions and now has 4");

    job.send([turn("moved", 0).on(3)]);
    job.reset(&config, "--to checkpoint --clear-state")
        .exits_with(0);
    let outputs = job.run(&config, &[turn("a", 2).on(0)]).outputs;
    assert_eq!(counts(&outputs), ["a/0=1", "a/1=2", "a/2=1", "moved/0=1"]);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn partitions_added_during_a_run_stop_it_before_a_session_runs_without_its_state() {
    let (job, config) = counted_twice(2);
    let mill = job.start(&config);
    mill.wait_for_partitions(2);
    job.kafka.grow_topic(&job.input, 4);
    job.send([turn("a", 2).on(3)]);
    mill.exits_within(SOON, 1);
    mill.assert_says("partitions");
    mill.assert_says("--clear-state");
    assert_eq!(counts(&job.outputs()), ["a/0=1", "a/1=2"]);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_renamed_stage_with_state_stops_the_pipeline_until_it_is_forgotten() {
    let (job, _) = counted_twice(1);
    let renamed = Config::new(keeper("renamed").always("count", true));
    job.assert_refuses_to_run(&renamed, &["--forget-stage probe"]);
    // Even if no stage that is left could keep state.
    job.assert_refuses_to_run(&Config::new(stamp()), &["--forget-stage probe"]);
    job.reset(&renamed, "--forget-stage probe").exits_with(0);
    assert_next_count(&job, &renamed, 1);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_stage_that_never_kept_state_can_be_renamed() {
    let job = Job::new(1);
    let config = |name| Config::new(counter()).then(keeper(name).always("show_state", true));
    job.run(&config("reader"), &turns("a", 0..2));
    assert_next_count(&job, &config("renamed"), 3);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn an_input_that_is_made_again_runs_whole_on_the_state_that_there_is() {
    let (job, config) = counted_twice(1);
    job.kafka.delete_topic(&job.input);
    job.kafka.create_topic(&job.input, 1, &[]);
    let outputs = job.run(&config, &turns("a", 2..5)).outputs;
    assert_eq!(field(&outputs, "count"), json!([1, 2, 3, 4, 5]));
}
