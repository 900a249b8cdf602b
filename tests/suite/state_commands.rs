//! `wasmill state get` and `wasmill state forget`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::support::*;

fn state(job: &Job, action: &str, session: impl AsRef<OsStr>) -> Invocation {
    job.command(&format!("state {action}"), &Config::new(probe()))
        .args([session])
}

#[track_caller]
fn get(job: &Job, session: impl AsRef<OsStr>) -> Vec<Value> {
    let printed = state(job, "get", session).exits_with(0).stdout();
    printed
        .lines()
        .map(|line| Record::of(line).json())
        .collect()
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn get_prints_what_a_running_pipeline_has_committed() {
    let job = Job::new(3);
    state(&job, "get", "a")
        .exits_with(1)
        .assert_says("keeps nothing");
    let config = Config::new(counter())
        .then(keeper("second"))
        .dedup("json:/seq");
    let timers = [
        timer("a-late", 2 * HOUR_MS, json!({})),
        json!({"name": "soon", "delay_ms": HOUR_MS, "value": 7}),
    ];
    let orders = json!({"set": {"city": "Zürich"}, "timers": timers});
    let began = std::time::SystemTime::now() - Duration::from_millis(1);
    job.send(
        [
            turn("a", 0).with("second", orders),
            turn("a", 1),
            turn("ab", 0),
        ]
        .map(|turn| turn.on(2)),
    );
    let mill = job.start(&config);
    job.wait_until_caught_up(&mill);
    let erasure = Record {
        value: None,
        ..job.stored(Kind::Session).remove(0)
    };
    Producer::transactional(&job.kafka).abort(&job.topic("state"), &[erasure]);

    let printed = only(&get(&job, "a")).clone();
    let due = |at: usize| {
        printed["stages"]["second"]["timers"][at]["due"]
            .as_str()
            .unwrap()
    };
    let timers = json!([
        {"name": "soon", "due": due(0), "value": "7"},
        {"name": "a-late", "due": due(1), "value": r#"{"probe":{}}"#},
    ]);
    let stages = json!({
        "probe": {"values": {"count": "2"}, "timers": []},
        "second": {"values": {"city": "Zürich"}, "timers": timers},
    });
    assert_eq!(
        printed,
        json!({"session": "a", "partition": 2, "stages": stages, "dedup_marks": 2})
    );
    let delay = humantime::parse_rfc3339(due(0))
        .unwrap()
        .duration_since(began);
    assert!(delay.unwrap() - Duration::from_millis(HOUR_MS) < DEADLINE);
    assert_eq!(state(&job, "get", "b").exits_with(1).stdout(), "");
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_session_may_be_any_bytes_and_lie_in_several_partitions() {
    let job = Job::new(2);
    let sent = [0, 1].map(|partition| turn("a", 0).keyed(b"\xff").on(partition));
    job.run(&Config::new(probe()).dedup("json:/seq"), &sent);
    let session = OsStr::from_bytes(b"\xff");
    let on = |partition| json!({"session": {"base64": "/w=="}, "partition": partition, "stages": {}, "dedup_marks": 1});
    assert_eq!(get(&job, session), [on(0), on(1)]);
    state(&job, "forget", session).exits_with(0);
    assert_eq!(job.stored(Kind::Mark).len(), 0);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn forget_erases_one_sessions_state_timers_and_marks() {
    let (job, config) = (Job::new(1), Config::new(counter()).dedup("json:/seq"));
    let timed = turn("a", 0).ordering(json!({"timers": [timer("t", HOUR_MS, json!({}))]}));
    job.run(&config, &[timed, turn("a", 1), turn("ab", 0)]);

    let printed = state(&job, "forget", "a").exits_with(0).stdout();
    assert_eq!(printed, "partition 0: session forgotten (dedup marks: 2)\n");
    for action in ["get", "forget"] {
        state(&job, action, "a")
            .exits_with(1)
            .assert_says("keeps nothing");
    }
    let outputs = job
        .run(&config, &[turn("a", 1), turn("ab", 0), turn("ab", 1)])
        .outputs;
    assert_eq!(counts(&outputs[3..]), ["a/1=1", "ab/1=2"]);
    assert_eq!(get(&job, "a")[0]["stages"]["probe"]["timers"], json!([]));
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn forget_does_not_hide_that_an_offset_was_moved() {
    let (job, config) = (Job::new(1), Config::new(counter()));
    job.run(&config, &round_robin(2, 1));
    job.commit_from_outside(0, "");
    state(&job, "forget", "s0").exits_with(0);
    job.assert_refuses_to_run(&config, &["moved"]);
}
