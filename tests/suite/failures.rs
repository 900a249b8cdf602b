//! Retries, back-off, timeouts and traps.

use crate::support::*;

fn impatient() -> Stage {
    probe().back_off("1ms", "2ms")
}

fn run_one(stage: Stage, orders: Value) -> Outcome {
    run_local(&Config::new(stage), &[turn("a", 0).ordering(orders)])
}

#[test]
fn a_transient_failure_is_retried_in_place() {
    let flaky = turn("a", 0).ordering(json!({"fail_until_attempt": 3}));
    let outcome = run_local(&Config::new(impatient()), &[flaky, turn("a", 1)]);
    assert_eq!(offsets(&outcome.mill.calls()), [0, 0, 0, 1]);
    assert_eq!(attempts(&outcome.mill.calls()), [1, 2, 3, 1]);
    assert_eq!(labels(outcome.clean_outputs()), ["a/0", "a/1"]);
    outcome.mill.assert_says("retrying");
}

#[test]
fn a_transient_failure_is_dead_lettered_when_its_attempts_run_out() {
    for (stage, limit) in [(impatient(), 10), (impatient().set("retry.attempts", 3), 3)] {
        let outcome = run_one(stage, json!({"transient": "still busy"}));
        assert_dead_letter(only(&outcome.dead_letters), limit, "still busy");
        assert_eq!(outcome.mill.calls().len(), limit as usize);
    }
}

#[test]
fn forever_outlasts_the_default_attempts_and_the_cap_bounds_its_waits() {
    // With no cap, the last wait would be of years.
    let stage = impatient().set("retry.attempts", "forever");
    let outcome = run_one(stage, json!({"fail_until_attempt": 40}));
    assert_eq!(labels(outcome.clean_outputs()), ["a/0"]);
    assert_eq!(outcome.mill.calls().len(), 40);
}

#[test]
fn the_back_off_grows() {
    // Seven waits of the base come to 70 ms. Doubling, they come to 1,270 ms less the jitter.
    let stage = probe().back_off("10ms", "5s");
    let outcome = run_one(stage, json!({"fail_until_attempt": 8}));
    let waited = span(&outcome.mill.calls());
    assert!(waited > Duration::from_millis(400), "{waited:?}");
}

#[test]
fn a_stage_can_ask_for_a_wait_beyond_the_cap() {
    let orders = json!({"fail_until_attempt": 2, "after_ms": 700});
    let waited = span(&run_one(impatient(), orders).mill.calls());
    assert!(waited >= Duration::from_millis(700), "{waited:?}");
}

#[test]
fn a_permanent_failure_is_dead_lettered_at_once_and_its_session_goes_on() {
    let bad = turn("a", 0).ordering(json!({"permanent": "no such order"}));
    let outcome = run_local(&Config::new(probe()), &[bad, turn("a", 1)]);
    assert_dead_letter(only(&outcome.dead_letters), 1, "no such order");
    assert_eq!(offsets(&outcome.mill.calls()), [0, 1]);
    assert_eq!(labels(&outcome.outputs), ["a/1"]);
    outcome.mill.assert_says("dead letter");
}

#[test]
fn a_timeout_ends_a_spinning_and_a_sleeping_guest_and_is_transient() {
    let stage = impatient().set("timeout", "200ms").set("retry.attempts", 3);
    for orders in [json!({"spin": true}), json!({"sleep_ms": 60_000})] {
        let outcome = run_one(stage.clone(), orders);
        assert_dead_letter(only(&outcome.dead_letters), 3, "timed out");
        let per_attempt = span(&outcome.mill.calls()) / 2;
        let near_200_ms = (150..2000).contains(&per_attempt.as_millis());
        assert!(near_200_ms, "{per_attempt:?}");
    }
}

#[test]
fn a_trap_gets_one_more_try_and_later_records_run_on_a_fresh_instance() {
    let mut sent = turns("a", 0..5);
    sent[1] = turn("a", 1).ordering(json!({"trap": true}));
    let config = Config::new(probe().always("describe", true)).runtime("workers", 1);
    let outcome = run_local(&config, &sent);

    assert_dead_letter(only(&outcome.dead_letters), 2, "trap");
    assert_eq!(offsets(&outcome.mill.calls()), [0, 1, 1, 2, 3, 4]);
    let instance_calls = |output: &Record| output.json()["instance_calls"].take();
    let counts: Value = outcome.outputs.iter().map(instance_calls).collect();
    assert_eq!(counts, json!([1, 1, 2, 3]));
}

#[test]
fn a_single_trap_costs_no_record() {
    let outcome = run_one(probe(), json!({"trap_until_attempt": 2}));
    assert_eq!(labels(outcome.clean_outputs()), ["a/0"]);
    assert_eq!(attempts(&outcome.mill.calls()), [1, 2]);
}
