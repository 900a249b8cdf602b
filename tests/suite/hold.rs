//! `on_dead_letter = "hold"`.

use crate::support::*;

/// Fails for good on a record that orders `hold`, and counts the others.
fn buggy() -> Stage {
    counter()
        .set("settings.hold", true)
        .set("retry.attempts", 1)
}

fn holding(stage: Stage) -> Config {
    Config::new(stage)
        .pipeline("on_dead_letter", "hold")
        .quick_failover(Protocol::Classic)
}

fn poison(session: &str, seq: usize) -> Record {
    turn(session, seq).ordering(json!({"hold": "fail"}))
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_held_session_takes_no_buffer_and_stays_in_order_through_a_crash_in_mid_redrive() {
    let job = Job::new(1);
    let sent = [
        vec![turn("a", 0), poison("a", 1)],
        turns("a", 2..400),
        turns("b", 0..3),
    ]
    .concat();
    let tiny = |stage| holding(stage).pipeline("buffer", "4KiB");
    let outcome = job.run(&tiny(buggy()), &sent);
    assert_eq!(
        sorted_labels(&outcome.outputs),
        ["a/0", "b/0", "b/1", "b/2"]
    );
    assert_eq!(
        (
            outcome.dead_letters.len(),
            outcome.mill.total("parked"),
            job.lag()
        ),
        (1, 398, 0)
    );

    job.delete_cache();
    let mended = tiny(counter().always("sleep_ms", 10));
    let mill = job.start_with_admin(&mended);
    mill.wait_for_metric("parked_records", 398.0);
    let held = &mill.status()["sessions"][0];
    assert_eq!(
        (&held["session"], &held["queued"]),
        (&json!("a"), &json!(398))
    );
    assert_eq!(
        held["held_by"],
        json!([outcome.dead_letters[0].header("wasmill-id")])
    );

    job.dlq(&mended, "redrive --all").exits_with(0);
    mill.wait_for_calls(30);
    mill.kill();
    assert!(mill.calls().len() < 399, "the crash came too late");
    let later = turns("a", 400..420);
    job.send(&later);
    job.drain(&tiny(counter()));

    let outputs = job.outputs();
    assert_once_in_order(&[sent, later].concat(), &outputs);
    assert!(
        outputs
            .iter()
            .all(|output| output.json()["count"] == output.session_and_seq().1 + 1)
    );
    assert!(
        outputs.iter().all(|output| output.headers.len() == 1),
        "none is out of turn"
    );
    assert!(job.stored(Kind::Hold).is_empty() && job.stored(Kind::Parked).is_empty());
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_drop_frees_the_session_up_to_its_next_dead_letter() {
    let (job, config) = (Job::new(1), holding(buggy()));
    job.run(
        &config,
        &[poison("a", 0), turn("a", 1), poison("a", 2), turn("a", 3)],
    );
    for expected in [&["a/1"][..], &["a/1", "a/3"]] {
        assert_eq!(job.listed(&config, "drop --all").len(), 1);
        job.drain(&config);
        assert_eq!(labels(&job.outputs()), expected);
    }
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn the_rest_of_a_fan_out_waits_behind_the_copy_that_failed() {
    let job = Job::new(1);
    let copies = probe_named("split")
        .always("copies", 3)
        .always("number_copies", true);
    let config = |stage| {
        Config::new(copies.clone())
            .then(stage)
            .pipeline("on_dead_letter", "hold")
    };
    let outcome = job.run(&config(buggy()), &[poison("a", 0), turn("a", 1)]);
    assert_eq!((outcome.outputs.len(), outcome.dead_letters.len()), (0, 1));

    job.dlq(&config(counter()), "redrive --all").exits_with(0);
    job.drain(&config(counter()));
    assert_eq!(field(&job.outputs(), "copy"), json!([0, 1, 2, 0, 1, 2]));
    assert_eq!(field(&job.outputs(), "seq"), json!([0, 0, 0, 1, 1, 1]));
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn timers_wait_too_and_a_parked_record_can_still_cancel_one() {
    let job = Job::new(1);
    let timers =
        json!({"timers": [timer("unpaid", 300, json!({})), timer("remind", 300, json!({}))]});
    let paid = turn("a", 2).ordering(json!({"cancel": ["unpaid"]}));
    job.send([turn("a", 0).ordering(timers), poison("a", 1), paid]);
    let mill = job.start(&holding(buggy()));
    job.wait_until_caught_up(&mill);
    wait_until_time(wall_clock_ms() + 1_000);
    assert_eq!(job.outputs().len(), 1);

    job.dlq(&holding(buggy()), "drop --all").exits_with(0);
    job.wait_for_outputs(&mill, 3);
    mill.stop();
    assert_eq!(
        (job.outputs()[1].label(), fired(&job.outputs())),
        ("a/2".into(), vec!["remind".into()])
    );
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn sessions_stay_held_when_the_config_stops_holding() {
    let job = Job::new(1);
    let stateless = |stage: Stage| stage.set("settings.hold", true).set("retry.attempts", 1);
    job.run(
        &holding(stateless(probe())),
        &[poison("a", 0), turn("a", 1)],
    );

    let config = Config::new(stateless(probe()));
    assert_eq!(
        labels(
            &job.run(&config, &[turn("a", 2), poison("b", 0), turn("b", 1)])
                .outputs
        ),
        ["b/1"]
    );
    job.dlq(&config, "drop --session a").exits_with(0);
    job.drain(&config);
    assert_eq!(labels(&job.outputs()), ["b/1", "a/1", "a/2"]);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn forgetting_a_session_erases_what_it_has_parked() {
    let (job, config) = (Job::new(1), holding(buggy()));
    job.run(&config, &[poison("a", 0), turn("a", 1)]);
    let state = |action| {
        job.command(action, &config)
            .args(["a"])
            .exits_with(0)
            .stdout()
    };
    assert!(state("state get").contains(r#""parked":1"#));
    state("state forget");
    assert!(job.stored(Kind::Hold).is_empty() && job.stored(Kind::Parked).is_empty());
    assert_eq!(labels(&job.run(&config, &[turn("a", 2)]).outputs), ["a/2"]);
}

#[test]
fn repeats_are_dropped_and_a_conflict_waits_its_turn() {
    let config = holding(buggy()).dedup("json:/seq");
    let sent = [
        poison("a", 0),
        turn("a", 1),
        turn("a", 1),
        turn("a", 1).with("other", 1),
        turn("b", 0),
    ];
    let outcome = run_local(&config, &sent);
    assert_eq!(
        (labels(&outcome.outputs), outcome.dead_letters.len()),
        (vec!["b/0".into()], 1)
    );
    assert_eq!(
        [
            outcome.mill.total("duplicates"),
            outcome.mill.total("parked")
        ],
        [1, 2]
    );
}

#[test]
fn keyless_records_are_held_together() {
    let stage = probe().set("settings.hold", true).set("retry.attempts", 1);
    let outcome = run_local(
        &holding(stage),
        &[
            poison("a", 0).keyless(),
            turn("b", 0).keyless(),
            turn("c", 0),
        ],
    );
    assert_eq!(labels(&outcome.outputs), ["c/0"]);
}
