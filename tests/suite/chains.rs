//! Stages in a row: filters, fan-outs, routes and links.

use crate::support::*;

fn two_probes() -> Config {
    Config::new(probe_named("first")).then(probe_named("second"))
}

fn calls_of(outcome: &Outcome, stage: &str) -> Vec<Call> {
    outcome.mill.calls_where(|call| call.stage == stage)
}

#[test]
fn a_filtered_message_reaches_no_later_stage() {
    let dropped = turn("a", 0).with("first", json!({"drop": true}));
    let outcome = run_local(&two_probes(), &[dropped, turn("a", 1)]);
    assert_eq!(labels(outcome.clean_outputs()), ["a/1"]);
    assert_eq!(offsets(&calls_of(&outcome, "second")), [1]);
}

on_both_logs!(fan_outs_multiply_and_keep_their_order);
fn fan_outs_multiply_and_keep_their_order(run: Runner) {
    let fanned = turn("a", 0)
        .with("first", json!({"copies": 3, "number_copies": true}))
        .with("second", json!({"copies": 2}));
    let outcome = run(&two_probes(), &[fanned, turn("a", 1)]);
    let outputs = outcome.clean_outputs().iter();
    let copies: Value = outputs.map(|output| output.json()["copy"].take()).collect();
    assert_eq!(copies, json!([0, 0, 1, 1, 2, 2, null]));
}

#[test]
fn a_retry_repeats_the_failed_stage_alone() {
    let sent = turn("a", 0).with("second", json!({"fail_until_attempt": 3}));
    let outcome = run_local(&two_probes(), &[sent]);
    assert_eq!(attempts(&calls_of(&outcome, "first")), [1]);
    assert_eq!(attempts(&calls_of(&outcome, "second")), [1, 2, 3]);
    assert_eq!(labels(outcome.clean_outputs()), ["a/0"]);
}

#[test]
fn a_routed_output_goes_to_its_topic_and_skips_the_later_stages() {
    let router = probe().set("routes.side", "{job}.side");
    let routed = turn("a", 0).ordering(json!({"route": "side"}));
    let outcome = run_local(&Config::new(router).then(stamp()), &[routed, turn("a", 1)]);

    let mut printed = outcome.mill.printed();
    printed.sort_by_key(Record::label);
    let fate = |record: &Record| json!([record.topic, record.json()["stamped"]]);
    let fates: Value = printed.iter().map(fate).collect();
    assert_eq!(fates, json!([["local.side", null], ["local.out", true]]));
}

#[test]
fn a_stage_cannot_use_the_route_of_another() {
    let granted = probe_named("first").set("routes.side", "{job}.side");
    let config = Config::new(granted).then(probe_named("second"));
    let sent = turn("a", 0).with("second", json!({"route": "side"}));
    let outcome = run_local(&config, &[sent]);
    assert_dead_letter(only(&outcome.mill.printed()), 1, "side");
}

#[test]
fn an_output_with_nowhere_to_go_is_dead_lettered() {
    let sent = [turn("a", 0).ordering(json!({"drop": true})), turn("a", 1)];
    let outcome = run_local(&Config::new(probe()).without_output(), &sent);
    let letter = only(&outcome.dead_letters);
    assert_eq!(letter.label(), "a/1");
    assert_dead_letter(letter, 1, "output");
}

#[test]
fn a_stage_sees_the_same_message_in_a_chain_as_through_a_topic() {
    let first = probe_named("first")
        .always("value_bytes", 3)
        .always("headers", json!([["h", "1"]]))
        .always("timestamp_ms", 1234);
    let second = probe_named("second").always("describe", true);
    let chained = Config::new(first.clone()).then(second.clone());
    let linked = Config::new(first).linked_to("second", second);

    for config in [chained, linked] {
        let outcome = run_local(&config, &[turn("a", 0)]);
        // The topic between linked pipelines is read, so it is not printed.
        let seen = only(&outcome.mill.printed()).json();
        assert_eq!(seen["value"], hex("xxx"));
        assert_eq!(seen["key"], hex("a"));
        assert_eq!(seen["session"], hex("a"));
        assert_eq!(seen["headers"][0], json!(["h", hex("1")]));
        assert_eq!(seen["timestamp_ms"], 1234);
    }
}

#[test]
fn linked_pipelines_keep_each_session_in_order_through_retries() {
    let flaky = Stage::new("flaky", "builtin:fault")
        .set("settings.rate", 0.3)
        .set("retry.attempts", "forever")
        .back_off("1ms", "5ms");
    let sent = round_robin(20, 20);
    let config = Config::new(flaky.clone()).linked_to("second", flaky);
    let outcome = run_local(&config, &sent);
    assert_once_in_order(&sent, outcome.clean_outputs());
    assert!(outcome.mill.total("retries") > 100);
}
