//! What makes a session, and what runs at once.

use crate::support::*;

fn by_json() -> Config {
    Config::new(probe()).pipeline("session", "json:/session")
}

fn by_header(stage: Stage) -> Config {
    Config::new(stage).pipeline("session", "header:chat")
}

fn sessions_seen(outcome: &Outcome) -> Vec<String> {
    let calls = outcome.mill.calls().into_iter();
    calls.map(|call| call.session).collect()
}

on_both_logs!(sessions_of_one_partition_run_at_once_and_each_in_order);
fn sessions_of_one_partition_run_at_once_and_each_in_order(run: Runner) {
    let sent = round_robin(200, 3);
    let outcome = run(&Config::new(probe().always("sleep_ms", 500)), &sent);
    assert_once_in_order(&sent, outcome.clean_outputs());
    outcome.mill.assert_no_session_overlapped();
    let at_once = most_at_once(&outcome.mill.calls());
    assert!(at_once >= 100, "{at_once} at once");
}

#[test]
fn a_record_leaves_the_whole_chain_before_the_next_of_its_session_enters() {
    let slow = probe_named("slow").always("sleep_ms", 100);
    let config = Config::new(probe_named("quick")).then(slow);
    let calls = run_local(&config, &turns("a", 0..3)).mill.calls();
    assert_eq!(offsets(&calls), [0, 0, 1, 1, 2, 2]);
    assert_eq!(most_at_once(&calls), 1);
}

#[test]
fn a_slow_or_retrying_session_holds_up_only_itself() {
    let retrying = json!({"fail_until_attempt": 2, "after_ms": 2000});
    for orders in [json!({"sleep_ms": 2000}), retrying] {
        let late = [turn("late", 0).ordering(orders), turn("late", 1)];
        let sent = [&late[..], &turns("prompt", 0..2)].concat();
        let outcome = run_local(&Config::new(probe()).runtime("workers", 1), &sent);
        let finished = labels(outcome.clean_outputs());
        assert_eq!(finished, ["prompt/0", "prompt/1", "late/0", "late/1"]);
    }
}

#[test]
fn keyless_records_keep_their_partitions_order_and_have_no_session() {
    let slow = turn("a", 0).ordering(json!({"sleep_ms": 300}));
    let sent = [slow, turn("b", 0), turn("c", 0)].map(Record::keyless);
    let outcome = run_local(&Config::new(probe()), &sent);
    assert_eq!(labels(outcome.clean_outputs()), ["a/0", "b/0", "c/0"]);
    assert_eq!(sessions_seen(&outcome), ["-"; 3]);
}

#[test]
fn session_none_runs_records_of_one_key_at_once() {
    let config = Config::new(probe().always("sleep_ms", 1500)).pipeline("session", "none");
    let outcome = run_local(&config, &turns("a", 0..5));
    assert_eq!(most_at_once(&outcome.mill.calls()), 5);
    assert_eq!(sessions_seen(&outcome), ["-"; 5]);
}

#[test]
fn an_integer_and_its_string_are_one_session_whatever_the_keys() {
    let slow = turn("42", 0).ordering(json!({"sleep_ms": 300}));
    let outcome = run_local(&by_json(), &[slow, turn("other", 1).with("session", 42)]);
    assert_eq!(sessions_seen(&outcome), [hex("42"), hex("42")]);
    assert_eq!(most_at_once(&outcome.mill.calls()), 1);
}

#[test]
fn a_header_can_name_the_session_whatever_the_keys() {
    let sent = [turn("a", 0), turn("b", 0)].map(|turn| turn.with_header("chat", "c"));
    let outcome = run_local(&by_header(probe().always("sleep_ms", 200)), &sent);
    assert_eq!(sessions_seen(&outcome), [hex("c"), hex("c")]);
    assert_eq!(most_at_once(&outcome.mill.calls()), 1);
}

#[track_caller]
fn assert_all_dead_lettered_unrun(config: &Config, sent: &[Record]) {
    let outcome = run_local(config, sent);
    assert_eq!(outcome.dead_letters.len(), sent.len());
    assert!(outcome.mill.calls().is_empty());
    for letter in &outcome.dead_letters {
        assert!(letter.header("wasmill-error").contains("session"));
        assert_eq!(letter.header_bytes("wasmill-session"), None);
    }
}

#[test]
fn a_record_without_a_usable_json_session_is_dead_lettered() {
    let unusable = [
        json!(""),
        json!(null),
        json!(1.5),
        json!(true),
        json!(["a"]),
    ];
    let mut sent = Vec::from(unusable.map(|session| turn("a", 0).with("session", session)));
    sent.extend(["{}", "not JSON", ""].map(|value| Record::of(value).keyed("a")));
    sent.push(Record::default().keyed("a"));
    assert_all_dead_lettered_unrun(&by_json(), &sent);
}

#[test]
fn a_record_without_a_usable_session_header_is_dead_lettered() {
    let mut null = turn("a", 0);
    null.headers.push(header("chat", None));
    let sent = [null, turn("a", 1), turn("a", 2).with_header("chat", "")];
    assert_all_dead_lettered_unrun(&by_header(probe()), &sent);
}

on_both_logs!(a_keyless_message_is_written_with_its_session_as_the_key);
fn a_keyless_message_is_written_with_its_session_as_the_key(run: Runner) {
    let sent = [turn("a", 0).keyless(), turn("a", 1)].map(|turn| turn.with_header("chat", "c"));
    let outcome = run(&by_header(probe()), &sent);
    let keys: Vec<_> = outcome.clean_outputs().iter().map(|r| &r.key).collect();
    assert_eq!(keys, [&Some("c".into()), &Some("a".into())]);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_keyless_record_with_a_session_is_dead_lettered_on_several_partitions() {
    let outcome = Job::new(2).run(&by_json(), &[turn("a", 0).keyless(), turn("b", 0)]);
    assert_eq!(labels(&outcome.outputs), ["b/0"]);
    let letter = only(&outcome.dead_letters);
    assert_eq!(letter.label(), "a/0");
    assert!(letter.header("wasmill-error").contains("key"));
}
