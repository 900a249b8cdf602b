//! Hot loading on Kafka: nothing is lost, repeated or reordered, and the group never notices.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use crate::support::*;

fn text(job: &Job, config: &Config) -> String {
    config.text(&job.group, &job.kafka.bootstrap)
}

#[track_caller]
fn assert_never_rebalanced(mill: &Mill, partitions: usize) {
    let log = mill.stderr();
    let count = |event: &str| {
        log.matches(&format!("partition {event} pipeline=main "))
            .count()
    };
    assert_eq!((count("assigned"), count("released")), (partitions, 0));
}

/// Ends the load even if the test fails.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn fifty_swaps_under_load_lose_repeat_and_reorder_nothing_and_no_session_goes_back() {
    const SESSIONS: usize = 100;
    // Each swap changes the code of one stage and the settings of another, and every fifth the chain.
    let config = |version: usize| {
        let counting = counter()
            .untraced()
            .always("headers", json!([["version", version.to_string()]]));
        let config = Config::new(Stage::new("stamp", format!("stage-{}.wasm", version % 3)));
        let config = if version % 10 < 5 {
            config
        } else {
            config.then(probe_named("extra").untraced())
        };
        config.then(counting.back_off("30ms", "30ms"))
    };
    let job = Job::new(4);
    let mut invocation = job.command("run", &config(0));
    for plugin in 0..3 {
        invocation = invocation.file(&format!("stage-{plugin}.wasm"), stamp_plugin(plugin));
    }
    let mill = invocation.start();
    mill.wait_for_partitions(4);

    let (stop, producer, input) = (
        AtomicBool::new(false),
        Producer::new(&job.kafka, &[]),
        &job.input,
    );
    let sent = thread::scope(|scope| {
        let load = scope.spawn(|| {
            let mut sent = Vec::new();
            for seq in (0..5_000).take_while(|_| !stop.load(Relaxed)) {
                // So that each swap finds records in a call, in back-off and in line.
                let round = (0..SESSIONS).map(|session| match (seq + session) % 10 {
                    0 => {
                        turn(&format!("s{session}"), seq).ordering(json!({"fail_until_attempt": 2}))
                    }
                    5 => turn(&format!("s{session}"), seq).ordering(json!({"sleep_ms": 30})),
                    _ => turn(&format!("s{session}"), seq),
                });
                sent.extend(round);
                producer.send(input, &sent[seq * SESSIONS..]);
                thread::sleep(Duration::from_millis(40));
            }
            sent
        });
        let stopper = StopOnDrop(&stop);
        for version in 1..=50 {
            mill.applies("wasmill.toml", text(&job, &config(version)));
        }
        let lag_ends = job.kafka.end_offset(input, 0);
        mill.wait_until("more load", || job.kafka.end_offset(input, 0) > lag_ends);
        drop(stopper);
        load.join().unwrap()
    });
    job.wait_until_caught_up(&mill);
    assert_never_rebalanced(&mill, 4);
    mill.stop();

    let outputs = job.outputs();
    assert_once_in_order(&sent, &outputs);
    assert!(job.dead_letters().is_empty());
    let (mut latest, mut seen, mut straddling) = (HashMap::new(), BTreeSet::new(), 0);
    for output in &outputs {
        let (session, seq) = output.session_and_seq();
        let version: usize = output.header("version").parse().unwrap();
        assert_eq!(output.json()["count"], seq + 1, "{output:?}");
        assert!(
            latest.insert(session, version) <= Some(version),
            "went back: {output:?}"
        );
        straddling += usize::from(stamp_of(output) != version % 3);
        seen.insert(version);
    }
    assert!(
        seen.len() > 25 && seen.contains(&50),
        "the load met only {seen:?}"
    );
    assert!(straddling > 0, "no swap came in the middle of a record");
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn pipelines_and_topics_come_and_go_while_the_others_keep_their_partitions() {
    let job = Job::new(1);
    let alone = Config::new(probe());
    let linked = alone.clone().linked_to("second", counter());
    let mill = job.start(&alone);
    job.send([turn("a", 0)]);
    job.wait_until_caught_up(&mill);

    let link = job.topic("second");
    mill.refuses(
        "wasmill.toml",
        text(&job, &linked),
        &format!("topic {link} does not exist"),
    );
    job.kafka.create_topic(&link, 1, &[]);
    mill.applies("wasmill.toml", text(&job, &linked));
    job.send([turn("a", 1)]);
    mill.wait_until("the added pipeline", || job.outputs().len() == 2);

    mill.applies(
        "wasmill.toml",
        text(&job, &alone.clone().pipeline("output", &link)),
    );
    mill.wait_until("the removed pipeline", || {
        mill.stderr().contains("stopped pipeline=second")
    });
    job.send([turn("a", 2)]);
    job.wait_until_caught_up(&mill);
    assert_eq!(job.outputs().len(), 2);

    // It has left its state behind, which it must come back to.
    mill.applies(
        "wasmill.toml",
        text(&job, &alone.linked_to("second", keeper("renamed"))),
    );
    mill.wait_until("its refusal", || {
        mill.has_error("pipeline second is not running")
    });
    mill.applies("wasmill.toml", text(&job, &linked));
    mill.wait_until("the pipeline to be back", || job.outputs().len() == 3);
    let counts: Vec<_> = job
        .outputs()
        .iter()
        .map(|output| output.json()["count"].clone())
        .collect();
    assert_eq!(counts, [Value::Null, json!(1), json!(2)]);
    assert_never_rebalanced(&mill, 1);
    mill.stop();
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn other_brokers_client_settings_and_pipeline_names_need_a_restart() {
    let job = Job::new(1);
    let config = Config::new(probe());
    let mill = job
        .command("run", &config)
        .file("password", "hunter2-hunter2")
        .start();
    mill.wait_for_partitions(1);
    let changed = config
        .brokers(&closed_address())
        .client("sasl.password", "${file:password}")
        .pipeline("name", "other");
    mill.refuses(
        "wasmill.toml",
        text(&job, &changed),
        "brokers in [kafka] needs a restart",
    );
    mill.assert_says(r#"client."sasl.password" in [kafka] needs a restart"#);
    mill.assert_says(r#"renaming pipeline "main" to "other" needs a restart"#);
    mill.assert_never_prints("hunter2");

    fs::remove_file(mill.folder().join("wasmill.toml")).unwrap();
    mill.wait_until("its refusal", || {
        mill.stderr().contains("cannot read the config")
    });
    job.send([turn("a", 0)]);
    job.wait_until_caught_up(&mill);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn the_state_of_a_stage_that_a_reload_added_survives_a_rebalance_and_guards_its_name() {
    let job = Job::new(2);
    let before = Config::new(keeper("first")).quick_failover(Protocol::Classic);
    let after = before.clone().then(counter());
    let mill = job.start(&before);
    mill.wait_for_partitions(2);
    mill.applies("wasmill.toml", text(&job, &after));
    let round = |seq| [turn("a", seq).on(0), turn("b", seq).on(1)];
    job.send(round(0));
    job.wait_until_caught_up(&mill);

    let other = job.start(&after);
    other.wait_for_partitions(1);
    other.stop();
    job.send(round(1));
    job.wait_until_caught_up(&mill);
    mill.stop();
    let outputs = job.outputs();
    assert_eq!(outputs.len(), 4);
    assert!(
        outputs
            .iter()
            .all(|output| output.json()["count"] == output.session_and_seq().1 + 1)
    );
    job.command("run", &before)
        .soon_exits_with(1)
        .assert_says("--forget-stage probe");
}
