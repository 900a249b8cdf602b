//! Dedup marks and idle state are erased, from the topic too.

use crate::support::*;

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_mark_is_erased_after_its_window_and_the_id_is_new_again() {
    let job = Job::new(1);
    let config = Config::new(probe())
        .dedup("json:/seq")
        .pipeline("dedup.window", "1s");
    job.send([turn("a", 0), turn("a", 0)]);
    let mill = job.start(&config);
    job.wait_for_outputs(&mill, 1);
    mill.wait_until("the mark's tombstone", || job.stored(Kind::Mark).is_empty());
    let log = job.kafka.read(&job.topic("state"));
    assert_eq!(log.iter().filter(|record| record.is(Kind::Mark)).count(), 2);

    job.send([turn("a", 0)]);
    job.wait_until_caught_up(&mill);
    assert_eq!(labels(&job.outputs()), ["a/0", "a/0"]);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_repeat_that_came_within_the_window_is_dropped_however_late_it_is_read() {
    let job = Job::new(1);
    let config = Config::new(probe()).dedup("json:/seq");
    job.run(&config, &[turn("a", 0)]);
    job.send([turn("a", 0)]);
    wait_until_time(wall_clock_ms() + 1_000);

    let mill = job.start(&config.pipeline("dedup.window", "1s"));
    mill.wait_until("the mark's tombstone", || job.stored(Kind::Mark).is_empty());
    job.wait_until_caught_up(&mill);
    assert_eq!(labels(&job.outputs()), ["a/0"]);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn idle_state_is_erased_unless_a_timer_is_pending_or_its_stage_has_no_ttl() {
    let job = Job::new(1);
    let config = Config::new(counter().set("state_ttl", "1s"))
        .then(keeper("lasting").always("show_state", true));
    job.send([
        turn("both", 0).with("lasting", json!({"set": {"city": "Rome"}})),
        turn("timed", 0).ordering(json!({"timers": [timer("t", HOUR_MS, json!({}))]})),
    ]);
    let mill = job.start(&config);
    job.wait_for_outputs(&mill, 2);
    job.send([turn("idle", 0)]);
    job.wait_for_outputs(&mill, 3);
    mill.wait_until("the idle session's tombstone", || {
        job.stored(Kind::Session).len() == 2
    });

    job.send(["both", "idle", "timed"].map(|session| turn(session, 1)));
    job.wait_until_caught_up(&mill);
    let later = &job.outputs()[3..];
    assert_eq!(counts(later), ["both/1=1", "idle/1=1", "timed/1=2"]);
    let both = later.iter().find(|output| output.label() == "both/1");
    assert_eq!(both.unwrap().json()["state"], json!({"city": "Rome"}));
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn messages_that_only_read_keep_state_alive() {
    let job = Job::new(1);
    let stage = keeper("probe")
        .always("show_state", true)
        .set("state_ttl", "3s");
    job.send([turn("a", 0).ordering(json!({"set": {"city": "Rome"}}))]);
    let mill = job.start(&Config::new(stage));
    mill.wait_for_calls(1);
    for seq in 1..=8 {
        wait_until_time(wall_clock_ms() + 500);
        job.send([turn("a", seq)]);
    }
    job.wait_until_caught_up(&mill);
    assert_eq!(job.outputs()[8].json()["state"], json!({"city": "Rome"}));
}
