//! What a stage sees of its state, and the limits on it.

use crate::support::*;

fn run_orders(run: Runner, config: &Config, orders: &[Value]) -> Outcome {
    let turns = orders.iter().enumerate();
    let sent: Vec<_> = turns
        .map(|(seq, orders)| turn("a", seq).ordering(orders.clone()))
        .collect();
    run(config, &sent)
}

on_both_logs!(each_session_reads_its_own_latest_writes);
fn each_session_reads_its_own_latest_writes(run: Runner) {
    let sent = round_robin(50, 40);
    let outcome = run(&Config::new(counter().untraced()), &sent);
    assert_once_in_order(&sent, outcome.clean_outputs());
    for output in &outcome.outputs {
        assert_eq!(output.json()["count"], output.session_and_seq().1 + 1);
    }
}

#[test]
fn values_are_set_replaced_and_deleted_and_may_be_empty() {
    let orders = [
        json!({"set": {"city": "Rome", "note": "", "": "nameless"}}),
        json!({"set": {"city": "Paris"}, "delete": ["", "absent"]}),
        json!({"delete": ["city", "note"]}),
        json!({}),
    ];
    let config = Config::new(keeper("probe").always("show_state", true));
    let outcome = run_orders(run_local, &config, &orders);
    assert_eq!(
        field(outcome.clean_outputs(), "state"),
        json!([{"": "nameless", "city": "Rome", "note": ""}, {"city": "Paris", "note": ""}, {}, {}])
    );
}

#[test]
fn sessions_that_are_not_text_keep_their_state_apart() {
    let keys: [&[u8]; 4] = [b"\xff\xfe", b"\xff\xfd", b"", b"\xff\xfe"];
    let sent: Vec<_> = (0..)
        .zip(keys)
        .map(|(seq, key)| turn("a", seq).keyed(key))
        .collect();
    let outcome = run_local(&Config::new(counter()), &sent);
    assert_eq!(
        counts(outcome.clean_outputs()),
        ["a/0=1", "a/1=1", "a/2=1", "a/3=2"]
    );
}

on_both_logs!(a_failed_call_changes_neither_state_nor_timers);
fn a_failed_call_changes_neither_state_nor_timers(run: Runner) {
    let failing = |order: &str, value: Value| json!({"set": {"city": "lost"}, "timers": [timer("lost", 0, json!({}))], order: value});
    let orders = [
        json!({"set": {"city": "Rome"}}),
        failing("permanent", json!("no")),
        failing("trap", json!(true)),
        failing("route", json!("nowhere")),
        json!({"fail_until_attempt": 3, "show_state": true}),
    ];
    let outcome = run_orders(run, &Config::new(counter().back_off("1ms", "1ms")), &orders);
    assert_eq!(labels(&outcome.dead_letters), ["a/1", "a/2", "a/3"]);
    assert_eq!(
        field(&outcome.outputs, "state"),
        json!([null, {"city": "Rome", "count": "2"}])
    );
}

#[test]
fn a_stages_writes_stand_once_when_a_later_stage_retries_or_fails() {
    let config = Config::new(counter()).then(probe_named("last").back_off("1ms", "1ms"));
    let sent = [
        turn("a", 0).with("last", json!({"fail_until_attempt": 3})),
        turn("a", 1).with("last", json!({"permanent": "no"})),
        turn("a", 2),
    ];
    let outcome = run_local(&config, &sent);
    assert_eq!(counts(&outcome.outputs), ["a/0=1", "a/2=3"]);
    assert_eq!(counts(&outcome.dead_letters), ["a/1=2"]);
}

#[test]
fn stages_do_not_see_each_others_state() {
    let first = keeper("first").always("count", true).always("copies", 2);
    let second = keeper("second")
        .always("count", true)
        .always("show_state", true);
    let sent = [
        turn("a", 0).with("first", json!({"set": {"secret": "x"}})),
        turn("a", 1),
    ];
    let outcome = run_local(&Config::new(first).then(second), &sent);
    assert_eq!(
        field(outcome.clean_outputs(), "state"),
        json!([{"count": "1"}, {"count": "2"}, {"count": "3"}, {"count": "4"}])
    );
}

#[test]
fn state_or_a_timer_without_a_session_fails_permanently() {
    let uses = [
        json!({"show_state": true}),
        json!({"set": {"a": ""}}),
        json!({"timers": [timer("t", 0, json!({}))]}),
        json!({}),
    ];
    for source in ["key", "none"] {
        let config = Config::new(keeper("probe")).pipeline("session", source);
        let sent: Vec<_> = (0..)
            .zip(&uses)
            .map(|(seq, orders)| turn("a", seq).ordering(orders.clone()).keyless())
            .collect();
        let outcome = run_local(&config, &sent);
        assert_eq!(labels(&outcome.outputs), ["a/3"]);
        assert_eq!(outcome.dead_letters.len(), 3);
        outcome
            .dead_letters
            .iter()
            .for_each(|letter| assert_dead_letter(letter, 1, "session"));
    }
}

#[test]
fn a_name_or_a_value_over_its_limit_fails_permanently_and_names_the_limit() {
    let name = |length| "n".repeat(length);
    let valued =
        |length: usize| json!({"name": "t", "delay_ms": 0, "value": "x".repeat(length - 2)});
    let cases = [
        (
            json!({"set": {name(256): ""}}),
            json!({"set": {name(257): ""}}),
            "limit of 256",
        ),
        (
            json!({"timers": [timer(&name(256), 0, json!({}))]}),
            json!({"timers": [timer(&name(257), 0, json!({}))]}),
            "limit of 256",
        ),
        (
            json!({"set_bytes": {"v": MIB}}),
            json!({"set_bytes": {"v": MIB + 1}}),
            "limit of 1 MiB",
        ),
        (
            json!({"timers": [valued(MIB)]}),
            json!({"timers": [valued(MIB + 1)]}),
            "limit of 1 MiB",
        ),
    ];
    for (within, over, limit) in cases {
        let outcome = run_orders(run_local, &Config::new(keeper("probe")), &[within, over]);
        assert_eq!(only(&outcome.dead_letters).label(), "a/1");
        assert_dead_letter(&outcome.dead_letters[0], 1, limit);
    }
}

#[test]
fn the_session_limit_covers_all_stages_and_deleting_makes_room() {
    let fourth = json!({"set_bytes": {"d": MIB}});
    let sent = [
        turn("a", 0).with(
            "first",
            json!({"set_bytes": {"a": MIB, "b": MIB, "c": MIB}}),
        ),
        turn("a", 1).with("second", fourth.clone()),
        turn("a", 2)
            .with("first", json!({"delete": ["a"]}))
            .with("second", fourth),
    ];
    let outcome = run_local(&Config::new(keeper("first")).then(keeper("second")), &sent);
    assert_eq!(labels(&outcome.outputs), ["a/0", "a/2"]);
    assert_dead_letter(only(&outcome.dead_letters), 1, "limit of 4 MiB");
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_session_at_its_limit_is_stored_and_restored() {
    let (job, config) = (Job::new(1), Config::new(keeper("probe")));
    let last = MIB - 4 * (48 + 1);
    let full = json!({"set_bytes": {"a": MIB, "b": MIB, "c": MIB, "d": last}});
    job.run(&config, &[turn("a", 0).ordering(full)]);
    job.delete_cache();

    let outcome = job.run(
        &config,
        &[turn("a", 1).ordering(json!({"set_bytes": {"d": last + 1}}))],
    );
    assert_eq!(labels(&outcome.outputs), ["a/0"]);
    assert_dead_letter(only(&outcome.dead_letters), 1, "limit of 4 MiB");
}
