//! What a guest may be, what it can reach, and the limits that stop it.

use crate::support::*;

/// Returns the dead letter, having checked that the host stayed small and served the next record.
#[track_caller]
fn dead_letter_for(stage: Stage, orders: Value) -> Record {
    let sent = [turn("a", 0).ordering(orders), turn("a", 1)];
    let outcome = run_local(&Config::new(stage), &sent);
    assert_eq!(labels(&outcome.outputs), ["a/1"]);
    let peak = outcome.mill.peak_memory() / MIB;
    assert!(peak < 1024, "{peak} MiB resident");
    only(&outcome.dead_letters).clone()
}

/// Has room to build an answer that only the host can refuse.
fn roomy() -> Stage {
    probe().set("memory", "512MiB")
}

#[test]
fn core_modules_run_as_stages() {
    for module in ["module-wasip1", "module-bare"] {
        let config = Config::new(Stage::new("module", guest(module)));
        let outcome = run_local(&config, &[turn("a", 0)]);
        let stamped = turn("a", 0).with("stamped", true).json();
        assert_eq!(only(outcome.clean_outputs()).json(), stamped, "{module}");
    }
}

#[test]
fn a_guest_has_no_files_sockets_or_environment() {
    let config = Config::new(probe().always("reach", true));
    let outcome = run_local(&config, &[turn("a", 0)]);
    let nothing = json!({"file": false, "env": 0, "socket": false});
    assert_eq!(only(outcome.clean_outputs()).json(), nothing);
}

#[test]
fn what_a_guest_prints_goes_to_the_log_and_not_among_the_data() {
    let config = Config::new(probe().always("print", "hello from the guest"));
    let mill = run_local(&config, &[turn("a", 0)]).mill;
    mill.assert_says("hello from the guest");
    assert_eq!(labels(&mill.printed()), ["a/0"]);
}

#[test]
fn the_memory_limit_stops_a_guest_after_a_second_try() {
    let stage = probe().set("memory", "32MiB").always("allocate_mib", 16);
    let letter = dead_letter_for(stage, json!({"allocate_mib": 48}));
    assert_dead_letter(&letter, 2, "limit");
}

#[test]
fn a_call_may_return_ten_thousand_outputs() {
    let config = Config::new(probe().always("copies", 10_000));
    let outcome = run_local(&config, &[turn("a", 0)]);
    assert_eq!(outcome.clean_outputs().len(), 10_000);
}

#[test]
fn more_outputs_than_the_limit_fail_the_whole_call() {
    for copies in [10_001, 1_000_000] {
        let letter = dead_letter_for(roomy(), json!({"copies": copies}));
        assert_dead_letter(&letter, 1, "limit");
    }
}

#[test]
fn more_output_bytes_than_the_limit_fail_the_whole_call() {
    let letter = dead_letter_for(roomy(), json!({"copies": 150, "value_bytes": 500_000}));
    assert_dead_letter(&letter, 1, "limit");
}

#[test]
fn endless_logging_or_printing_is_stopped_by_a_limit() {
    for orders in [json!({"log_forever": true}), json!({"print_forever": true})] {
        assert_dead_letter(&dead_letter_for(probe(), orders), 1, "limit");
    }
}

#[test]
fn a_guest_cannot_exhaust_the_hosts_stack_handles_or_memory() {
    for orders in [
        json!({"recurse": true}),
        json!({"open_resources": true}),
        json!({"random_bytes": 2_u64 << 30}),
    ] {
        assert_dead_letter(&dead_letter_for(probe(), orders), 2, "trap");
    }
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn more_spinning_guests_than_workers_stop_no_other_session_and_no_commit() {
    let job = Job::new(1);
    let spinner = |n| turn(&format!("spinner{n}"), 0).ordering(json!({"spin": true}));
    job.send((0..4).map(spinner));
    let mill = job.start(&Config::new(probe().set("timeout", "1h")).runtime("workers", 1));
    mill.wait_for_calls(4);

    let sent = round_robin(10, 5);
    job.send(&sent);
    mill.wait_until("the others to commit", || job.outputs().len() >= sent.len());
    assert_once_in_order(&sent, &job.outputs());
    assert_eq!(mill.calls_where(|call| call.end.is_none()).len(), 4);
}
