//! `wasmill reset`.

use std::time::SystemTime;

use crate::support::*;

/// Returns what it printed.
#[track_caller]
fn reset(job: &Job, config: &Config, arguments: &str) -> String {
    job.reset(config, arguments).exits_with(0).stdout()
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_pipeline_with_no_state_moves_to_an_edge_an_offset_or_a_time() {
    let (job, config) = (Job::new(1), Config::new(probe()));
    let first_ms = wall_clock_ms() - 60_000;
    job.send((0..6).map(|seq| turn("a", seq).at(first_ms + 1_000 * seq as i64)));
    job.kafka.delete_records_before(&job.input, 1);
    let time = |after_ms: u64| {
        let time = SystemTime::UNIX_EPOCH + Duration::from_millis(first_ms as u64 + after_ms);
        humantime::format_rfc3339_millis(time).to_string()
    };

    assert_eq!(
        reset(&job, &config, "--to latest"),
        "partition 0: offset none -> 6, no state\n"
    );
    for (target, offset) in [
        ("earliest", 1),
        (&time(9_000), 6),
        ("2", 2),
        (&time(3_001), 4),
    ] {
        reset(&job, &config, &format!("--to {target}"));
        assert_eq!(job.committed(0), Some(offset), "{target}");
    }
    for outside in ["--to 0", "--to 7"] {
        job.reset(&config, outside)
            .exits_with(2)
            .assert_says("from 1 to 6");
    }
    assert_eq!(offsets(&job.drain(&config).calls()), [4, 5]);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn with_state_it_must_be_told_to_keep_or_clear_and_a_dry_run_changes_nothing() {
    let (job, config) = (Job::new(1), Config::new(counter()).dedup("json:/seq"));
    job.run(&config, &round_robin(2, 3));
    let end = job.state_end();

    let undecided = job.reset(&config, "--to earliest").exits_with(2);
    for words in [
        "--keep-state",
        "--clear-state",
        "dedup marks drop replayed records",
    ] {
        undecided.assert_says(words);
    }
    assert_eq!(
        reset(&job, &config, "--to earliest --clear-state --dry-run"),
        "partition 0: offset 6 -> 0, state cleared (sessions: 2, dedup marks: 6)\n"
    );
    assert_eq!((job.committed(0), job.state_end()), (Some(6), end));
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn kept_state_counts_a_replay_again_and_kept_marks_drop_it() {
    let (job, config) = (Job::new(1), Config::new(counter()));
    job.run(&config, &turns("a", 0..2));
    let config = config.dedup("json:/seq");
    for _ in 0..2 {
        reset(&job, &config, "--to earliest --keep-state");
        assert_eq!(job.committed(0), Some(0));
        job.drain(&config);
        assert_eq!(field(&job.outputs(), "count"), json!([1, 2, 3, 4]));
    }
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn clearing_erases_state_timers_and_marks_from_the_topic_and_the_cache() {
    let (job, config) = (Job::new(2), Config::new(counter()).dedup("json:/seq"));
    let timed = turn("a", 0).ordering(json!({"timers": [timer("t", HOUR_MS, json!({}))]}));
    job.run(&config, &[timed.on(0), turn("b", 0).on(1)]);
    reset(&job, &config, "--to earliest --clear-state");
    for kind in [Kind::Session, Kind::Mark, Kind::Anchor] {
        assert_eq!(job.stored(kind).len(), 0);
    }
    job.drain(&config);
    assert_eq!(counts(&job.outputs()), ["a/0=1", "a/0=1", "b/0=1", "b/0=1"]);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn one_partition_is_reset_alone_even_if_its_state_shares_a_partition() {
    let (job, config) = (Job::new(2), Config::new(counter()));
    let compacted = [
        ("cleanup.policy", "compact"),
        ("max.message.bytes", "8388608"),
    ];
    job.kafka.create_topic(&job.topic("state"), 1, &compacted);
    job.run(&config, &[turn("a", 0).on(0), turn("b", 0).on(1)]);

    job.reset(&config, "--to earliest --partition 2")
        .exits_with(2)
        .assert_says("no partition 2");
    assert_eq!(
        reset(&job, &config, "--to earliest --partition 1 --clear-state"),
        "partition 1: offset 1 -> 0, state cleared (sessions: 1, dedup marks: 0)\n"
    );
    let outputs = job.run(&config, &[turn("a", 1).on(0)]).outputs;
    assert_eq!(counts(&outputs), ["a/0=1", "a/1=2", "b/0=1", "b/0=1"]);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn forgetting_a_stage_keeps_the_others_state_and_the_offsets() {
    let job = Job::new(1);
    let config = Config::new(keeper("old")).then(keeper("probe"));
    let keeping = json!({"count": true, "timers": [timer("t", HOUR_MS, json!({}))]});
    let counting = |seq| turn("both", seq).ordering(json!({"count": true}));
    job.run(
        &config,
        &[
            counting(0).with("old", keeping.clone()),
            turn("old", 0).with("old", keeping),
        ],
    );
    job.run(&config, &[counting(1)]);

    job.reset(&config, "--forget-stage typo")
        .exits_with(2)
        .assert_says(r#"["old", "probe"]"#);
    assert_eq!(
        reset(&job, &config, "--forget-stage old"),
        "partition 0: offset 3 -> 3, stage old forgotten (sessions: 2)\n"
    );
    assert_eq!(job.stored(Kind::Session).len(), 1);
    let left = job
        .command("state get", &config)
        .args(["both"])
        .exits_with(0);
    let stages = &Record::of(left.stdout()).json()["stages"];
    assert_eq!(
        *stages,
        json!({"probe": {"values": {"count": "2"}, "timers": []}})
    );
    let outputs = job
        .run(&Config::new(keeper("probe")), &[counting(2)])
        .outputs;
    assert_eq!(counts(&outputs[3..]), ["both/2=3"]);
}

under_both_protocols!(a_running_pipeline_is_neither_changed_nor_disturbed);
fn a_running_pipeline_is_neither_changed_nor_disturbed(protocol: Protocol) {
    let (job, config) = (Job::new(2), Config::new(counter()).quick_failover(protocol));
    job.send([turn("a", 0)]);
    let mill = job.start(&config);
    job.wait_until_caught_up(&mill);

    let clear = || job.reset(&config, "--to latest --clear-state");
    for command in [clear(), job.command("state forget", &config).args(["a"])] {
        command.soon_exits_with(1).assert_says("is running");
    }
    job.send([turn("a", 1)]);
    job.wait_until_caught_up(&mill);
    mill.assert_never_prints("partition released");
    mill.stop();

    clear().exits_with(0);
    let outputs = job.run(&config, &[turn("a", 2)]).outputs;
    assert_eq!(counts(&outputs), ["a/0=1", "a/1=2", "a/2=1"]);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn one_of_several_pipelines_is_chosen_by_name() {
    let job = Job::new(1);
    let config = Config::new(probe()).linked_to("second", probe());
    job.send([turn("a", 0)]);
    reset(&job, &config, "--to latest --pipeline main");
    assert_eq!(job.committed(0), Some(1));
}

#[test]
fn bad_arguments_are_refused_before_kafka_is_asked() {
    let config = Config::new(probe()).linked_to("second", probe());
    for (arguments, words) in [
        ("--keep-state", "--to"),
        ("--to yesterday", "earliest, latest, checkpoint"),
        ("--to 0 --keep-state --clear-state", "cannot be used with"),
        ("--forget-stage a --clear-state", "cannot be used with"),
        ("--to 0", "--pipeline"),
        ("--to 0 --pipeline third", r#"["main", "second"]"#),
    ] {
        offline("reset", &config)
            .args(arguments.split(' '))
            .exits_with(2)
            .assert_says(words);
    }
}
