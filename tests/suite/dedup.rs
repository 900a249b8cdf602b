//! Records that repeat a business id.

use crate::support::*;

fn by_seq(stage: Stage) -> Config {
    Config::new(stage).dedup("json:/seq")
}

on_both_logs!(a_repeat_is_dropped_and_counted_within_its_session_only);
fn a_repeat_is_dropped_and_counted_within_its_session_only(run: Runner) {
    let sent = [
        turn("a", 0),
        turn("a", 0),
        turn("b", 0),
        turn("a", 1),
        turn("a", 0),
    ];
    let outcome = run(&by_seq(probe()), &sent);
    assert_eq!(
        sorted_labels(outcome.clean_outputs()),
        ["a/0", "a/1", "b/0"]
    );
    assert_eq!(outcome.mill.calls().len(), 3);
    assert_eq!(outcome.mill.total("duplicates"), 2);
}

#[test]
fn the_same_id_with_another_value_is_a_conflict() {
    let sent = [
        turn("a", 0),
        turn("a", 0).with("text", "other"),
        turn("a", 0),
    ];
    let outcome = run_local(&by_seq(probe()), &sent);
    assert_eq!(only(&outcome.outputs).value, sent[0].value);
    let letter = only(&outcome.dead_letters);
    assert_eq!(letter.value, sent[1].value);
    assert!(
        letter.header("wasmill-error").contains("conflict"),
        "{letter:?}"
    );

    let outcome = run_local(
        &by_seq(probe()).pipeline("dedup.on_conflict", "drop"),
        &sent,
    );
    assert_eq!(only(outcome.clean_outputs()).value, sent[0].value);
}

#[test]
fn an_id_may_have_several_parts_and_come_from_a_header() {
    let from = |source: &str, id: Value| turn("a", 0).with("id", id).with_header("source", source);
    let sent = [
        from("x", json!("yz")),
        from("xy", json!("z")),
        from("w", json!("yz")),
        from("x", json!(7)),
        from("x", json!("yz")),
    ];
    let config = Config::new(probe()).dedup(json!(["header:source", "json:/id"]));
    let outcome = run_local(&config, &sent);
    assert_eq!(offsets(&outcome.mill.calls()), [0, 1, 2, 3]);
    assert_eq!(outcome.clean_outputs().len(), 4);
}

#[test]
fn a_record_with_no_id_is_dead_lettered() {
    let sent = [
        turn("a", 0),
        turn("a", 1).with("id", json!({})),
        Record::of("not JSON").keyed("a"),
        turn("a", 2).with("id", "x"),
    ];
    let outcome = run_local(&Config::new(probe()).dedup("json:/id"), &sent);
    assert_eq!(labels(&outcome.outputs), ["a/2"]);
    assert_eq!(outcome.dead_letters.len(), 3);
    for letter in &outcome.dead_letters {
        assert!(
            letter.header("wasmill-error").starts_with("no dedup id: "),
            "{letter:?}"
        );
    }
}

#[test]
fn a_repeat_of_a_dead_lettered_record_is_dropped() {
    let outcome = run_local(
        &by_seq(probe().always("permanent", "no")),
        &[turn("a", 0), turn("a", 0)],
    );
    assert_eq!(labels(&outcome.dead_letters), ["a/0"]);
    assert_eq!(outcome.mill.total("duplicates"), 1);
}

#[test]
fn keyless_records_share_their_partitions_ids() {
    let sent = [0, 1, 0].map(|seq| turn("a", seq).keyless());
    let outcome = run_local(&by_seq(probe()), &sent);
    assert_eq!(labels(outcome.clean_outputs()), ["a/0", "a/1"]);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn marks_outlive_the_process_and_its_cache() {
    let (job, config) = (Job::new(2), by_seq(probe()));
    job.run(&config, &round_robin(10, 2));
    job.delete_cache();
    let sent = round_robin(10, 3);
    let outcome = job.run(&config, &sent);
    assert_once_in_order(&sent, outcome.clean_outputs());
    assert_eq!(outcome.mill.total("duplicates"), 20);
}
