//! Ids let an upstream drop a repeat, so they must repeat exactly when the message does.

use std::collections::BTreeSet;

use crate::support::*;

fn describing() -> Stage {
    probe().always("describe", true)
}

fn id_seen(output: &Record) -> String {
    output.json()["id"].as_str().unwrap().into()
}

#[test]
fn ids_are_short_ascii_and_differ_by_record_stage_and_fan_out_position() {
    let first = probe_named("first").always("describe", true);
    let config = Config::new(first.always("copies", 3)).then(describing());
    let outcome = run_local(&config, &turns("a", 0..2));

    // The second stage's description holds the first's, in hex.
    let (mut ids, mut output_ids) = (BTreeSet::new(), BTreeSet::new());
    for output in outcome.clean_outputs() {
        let id = id_seen(output);
        assert!(id.is_ascii() && (1..=64).contains(&id.len()), "{id}");
        let first_description = output.json()["value"].to_string();
        assert!(!first_description.contains(&hex(format!("\"{id}\""))));
        ids.insert(id);
        output_ids.insert(output.header("wasmill-id"));
    }
    assert_eq!((ids.len(), output_ids.len()), (6, 6));
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn ids_are_the_same_on_a_retry_a_replay_and_in_the_dead_letter() {
    let job = Job::new(1);
    job.run(&Config::new(describing()), &[turn("a", 0)]);
    for stage in [
        describing().always("fail_until_attempt", 3),
        probe().always("permanent", "no"),
    ] {
        job.commit_from_outside(0, "");
        job.drain(&Config::new(stage));
    }

    let [first, replayed]: [Record; 2] = job.outputs().try_into().unwrap();
    assert_eq!(replayed.json()["attempt"], 3);
    assert_eq!(id_seen(&replayed), id_seen(&first));
    assert_eq!(replayed.header("wasmill-id"), first.header("wasmill-id"));
    assert_eq!(
        only(&job.dead_letters()).header("wasmill-id"),
        id_seen(&first)
    );
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn two_groups_give_one_record_different_ids() {
    let job = Job::new(1);
    let config = Config::new(describing());
    job.run(&config, &[turn("a", 0)]);
    job.drain(&config.pipeline("group", "{job}-other"));
    let [first, second]: [Record; 2] = job.outputs().try_into().unwrap();
    assert_ne!(id_seen(&first), id_seen(&second));
}

#[test]
fn wasmill_headers_on_input_change_nothing() {
    let forged = turn("a", 0)
        .with_header("wasmill-format", "1")
        .with_header("wasmill-id", "forged")
        .with_header("wasmill-stage", "probe")
        .with_header("wasmill-session", "forged")
        .with_header("wasmill-attempts", "9");
    let config = Config::new(probe_named("first")).then(describing());
    let outcome = run_local(&config, &[forged.clone(), forged]);

    assert_eq!(offsets(&outcome.mill.calls()), [0, 0, 1, 1]);
    assert_eq!(outcome.clean_outputs().len(), 2);
    for output in &outcome.outputs {
        assert_ne!(id_seen(output), "forged");
        assert_ne!(output.header("wasmill-id"), "forged");
        assert_eq!(output.json()["session"], hex("a"));
        assert_eq!(output.json()["attempt"], 1);
    }
}
