//! When timers fire, and what a firing is.

use wasmill_cluster::Signal;

use crate::support::*;

fn setting(session: &str, seq: usize, timers: &[(&str, u64)]) -> Record {
    let timers = timers
        .iter()
        .map(|(name, delay_ms)| timer(name, *delay_ms, json!({})));
    turn(session, seq).ordering(json!({"timers": timers.collect::<Value>()}))
}

/// Sets the timer `t`, whose firing obeys `orders`.
fn arming(delay_ms: u64, orders: Value) -> Record {
    turn("a", 0).ordering(json!({"timers": [timer("t", delay_ms, orders)]}))
}

#[test]
fn timers_fire_in_the_order_in_which_they_fall_due() {
    let sent = [
        setting("a", 0, &[("c", 3 * HOUR_MS), ("z", HOUR_MS)]),
        setting("a", 1, &[("m", 2 * HOUR_MS)]),
    ];
    let outcome = run_local(&Config::new(keeper("probe")), &sent);
    assert_eq!(fired(outcome.clean_outputs()), ["z", "m", "c"]);
    assert_eq!(outcome.mill.total("timers"), 3);
}

#[test]
fn a_timer_is_replaced_by_its_name_and_can_be_cancelled() {
    let sent = [
        setting(
            "a",
            0,
            &[
                ("put-off", HOUR_MS),
                ("kept", 2 * HOUR_MS),
                ("hurried", 9 * HOUR_MS),
                ("cancelled", HOUR_MS),
            ],
        ),
        setting("a", 1, &[("put-off", 3 * HOUR_MS), ("hurried", HOUR_MS)]),
        turn("a", 2).ordering(json!({"cancel": ["cancelled", "absent"]})),
        turn("b", 0).ordering(json!({"cancel": ["kept"]})),
    ];
    let outcome = run_local(&Config::new(keeper("probe")), &sent);
    assert_eq!(
        fired(outcome.clean_outputs()),
        ["hurried", "kept", "put-off"]
    );
}

#[test]
fn a_firing_can_cancel_a_timer_that_is_also_due() {
    let timers = [
        timer("first", HOUR_MS, json!({"cancel": ["second"]})),
        timer("second", HOUR_MS + 1, json!({})),
    ];
    let sent = [turn("a", 0).ordering(json!({"timers": timers}))];
    let outcome = run_local(&Config::new(keeper("probe")), &sent);
    assert_eq!(fired(outcome.clean_outputs()), ["first"]);
}

#[test]
fn a_firing_starts_at_its_own_stage_with_its_state_and_its_setters_key() {
    let config = Config::new(probe_named("first").always("key", "new-key"))
        .then(counter())
        .then(stamp());
    let outcome = run_local(&config, &[arming(HOUR_MS, json!({}))]);
    let firing = only(&outcome.clean_outputs()[1..]);
    assert_eq!(
        firing.json(),
        json!({"probe": {}, "timer": "t", "count": 2, "stamped": true})
    );
    assert_eq!(firing.key.as_deref(), Some(&b"new-key"[..]));
    assert_eq!(
        outcome.mill.calls_where(|call| call.stage == "first").len(),
        1
    );
}

#[test]
fn stages_do_not_share_timer_names() {
    let sent = [arming(HOUR_MS, json!({})).with("second", json!({"cancel": ["t"]}))];
    let outcome = run_local(&Config::new(keeper("probe")).then(keeper("second")), &sent);
    assert_eq!(fired(outcome.clean_outputs()), ["t"]);
}

#[test]
fn a_timer_that_always_sets_itself_again_lets_the_input_run_end() {
    let again = json!({"timers": [timer("t", HOUR_MS, json!({"timers": [timer("t", HOUR_MS, json!({}))]}))]});
    let outcome = run_local(
        &Config::new(keeper("probe")),
        &[turn("a", 0).ordering(again)],
    );
    assert_eq!(fired(outcome.clean_outputs()), ["t"]);
}

#[test]
fn a_failing_timer_is_retried_and_then_dead_lettered_once() {
    let stage = keeper("probe")
        .set("retry.attempts", 3)
        .back_off("1ms", "1ms");
    let outcome = run_local(
        &Config::new(stage),
        &[arming(0, json!({"transient": "busy"}))],
    );
    let letter = only(&outcome.dead_letters);
    assert_dead_letter(letter, 3, "busy");
    assert_eq!(letter.json(), json!({"probe": {"transient": "busy"}}));
    assert_eq!(letter.header("wasmill-timer"), "t");
    assert_eq!(letter.header("wasmill-session"), "a");
    assert_eq!(letter.header_bytes("wasmill-origin"), None);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_due_timer_waits_for_what_its_session_has_in_the_log() {
    let job = Job::new(1);
    // The buffer is full of the others, so the cancellation is still unread when the timer is due.
    let others = (0..200).map(|seq| {
        turn("other", seq)
            .padded(4_000)
            .ordering(json!({"sleep_ms": 5}))
    });
    let cancelling = turn("a", 1).ordering(json!({"cancel": ["cancelled"]}));
    job.send([setting("a", 0, &[("cancelled", 1), ("kept", 2)])]);
    job.send(others.chain([cancelling]));
    job.drain(&Config::new(keeper("probe")).pipeline("buffer", "64KiB"));

    let mut outputs = job.outputs();
    outputs.retain(|output| output.key.as_deref() == Some(b"a"));
    assert_eq!(field(&outputs, "timer"), json!([null, null, "kept"]));
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_short_timer_set_after_a_long_one_fires_on_time_and_then_all_is_idle() {
    let job = Job::new(1);
    let config = Config::new(counter()).dedup("json:/seq");
    job.send([
        setting("a", 0, &[("long", HOUR_MS)]),
        setting("b", 0, &[("long", HOUR_MS)]),
    ]);
    let mill = job.start(&config);
    job.wait_for_outputs(&mill, 2);
    job.send([setting("a", 1, &[("short", 700)])]);
    job.wait_for_outputs(&mill, 4);
    let calls = mill.calls();
    assert!(
        span(&calls[2..]) >= Duration::from_millis(699),
        "it fired early"
    );

    let end = job.state_end();
    wait_until_steady("no transaction", Duration::from_secs(3), || {
        assert_eq!(job.state_end(), end);
    });
    assert_eq!(fired(&job.outputs()), ["short"]);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn drain_fires_the_timers_that_are_due_and_leaves_the_others() {
    let (job, config) = (Job::new(1), Config::new(keeper("probe")));
    job.run(
        &config,
        &[setting("a", 0, &[("soon", 2_000), ("long", HOUR_MS)])],
    );
    wait_until_time(wall_clock_ms() + 2_000);
    for _ in 0..2 {
        job.drain(&config);
        assert_eq!(fired(&job.outputs()), ["soon"]);
    }
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_firing_cut_short_by_a_kill_is_repeated_with_the_same_id() {
    let job = Job::new(1);
    let config = |stage| Config::new(stage).quick_failover(Protocol::Classic);
    let sent = [arming(0, json!({"describe": true, "hold": "sleep"}))];
    job.run(&config(keeper("probe")), &sent);
    job.reset(&config(probe()), "--to earliest --clear-state")
        .exits_with(0);

    let killed = job.start(&config(keeper("probe").holding()));
    killed.wait_for_calls(2);
    job.wait_until_caught_up(&killed);
    killed.kill();
    job.delete_cache();
    assert_eq!(offsets(&job.drain(&config(keeper("probe"))).calls()), [-1]);

    let [setter, undisturbed, _, repeated]: [Record; 4] = job.outputs().try_into().unwrap();
    assert!(undisturbed.json()["id"].is_string());
    assert_eq!(repeated.json()["id"], undisturbed.json()["id"]);
    assert_eq!(
        repeated.header("wasmill-id"),
        undisturbed.header("wasmill-id")
    );
    assert_ne!(repeated.header("wasmill-id"), setter.header("wasmill-id"));
}

under_both_protocols!(a_frozen_process_does_not_commit_a_firing_that_another_took_over);
fn a_frozen_process_does_not_commit_a_firing_that_another_took_over(protocol: Protocol) {
    let job = Job::new(1);
    let config = Config::new(counter()).quick_failover(protocol);
    job.send([arming(0, json!({"sleep_ms": 2_000}))]);
    let sleeper = job.start(&config);
    sleeper.wait_for_calls(2);
    job.wait_until_caught_up(&sleeper);
    sleeper.signal(Signal::Freeze);
    assert_eq!(sleeper.calls()[1].end, None, "the freeze came too late");
    job.run(&config, &[turn("a", 1)]);

    sleeper.signal(Signal::Thaw);
    job.send([turn("a", 2)]);
    job.wait_until_caught_up(&sleeper);
    sleeper.stop();
    assert_eq!(fired(&job.outputs()), ["t"]);
    assert_eq!(field(&job.outputs(), "count"), json!([1, 2, 3, 4]));
}
