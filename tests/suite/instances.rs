//! How instances are shared, replaced and rationed.

use crate::support::*;

/// For each of a session's three records, how many calls its instance had served by then.
fn instance_calls(stage: Stage) -> Value {
    let config = Config::new(stage.always("describe", true)).runtime("workers", 1);
    let outcome = run_local(&config, &turns("a", 0..3));
    let outputs = outcome.clean_outputs().iter();
    outputs.map(|r| r.json()["instance_calls"].take()).collect()
}

#[test]
fn an_instance_serves_many_calls() {
    assert_eq!(instance_calls(probe()), json!([1, 2, 3]));
}

#[test]
fn fresh_instance_gives_each_call_its_own() {
    let stage = probe().set("fresh_instance", true);
    assert_eq!(instance_calls(stage), json!([1, 1, 1]));
}

#[test]
fn a_guest_that_leaks_loses_no_record() {
    let stage = probe().set("memory", "16MiB").always("leak_kib", 1024);
    let sent = turns("a", 0..100);
    assert_once_in_order(&sent, run_local(&Config::new(stage), &sent).clean_outputs());
}

/// Runs sessions whose waits add up to more than the timeout, with no attempt to spare.
fn calls_of_a_queue(stage: Stage, runtime_memory: &str) -> Vec<Call> {
    let stage = stage
        .always("sleep_ms", 300)
        .set("timeout", "2s")
        .set("retry.attempts", 1);
    let config = Config::new(stage)
        .runtime("workers", 4)
        .runtime("memory", runtime_memory);
    let sent = round_robin(30, 1);
    let outcome = run_local(&config, &sent);
    assert_once_in_order(&sent, outcome.clean_outputs());
    let calls = outcome.mill.calls();
    assert_eq!(attempts(&calls).into_iter().max(), Some(1));
    calls
}

#[test]
fn calls_beyond_the_concurrency_wait_and_spend_no_attempts() {
    let calls = calls_of_a_queue(probe().set("concurrency", 3), "1GiB");
    assert_eq!(most_at_once(&calls), 3);
}

#[test]
fn calls_beyond_the_runtimes_memory_wait_and_spend_no_attempts() {
    let stage = probe().set("memory", "32MiB").always("allocate_mib", 16);
    let at_once = most_at_once(&calls_of_a_queue(stage, "64MiB"));
    assert!(at_once <= 64 / 16, "{at_once} at once");
}

#[test]
fn stages_share_a_budget_that_has_room_for_only_one_of_them() {
    let hungry = |name| probe_named(name).always("allocate_mib", 20);
    let config = Config::new(hungry("first"))
        .then(hungry("second"))
        .runtime("memory", "32MiB");
    let sent = round_robin(4, 2);
    assert_once_in_order(&sent, run_local(&config, &sent).clean_outputs());
}
