//! `wasmill dlq`, under `on_dead_letter = "continue"`.

use std::collections::HashSet;
use std::fs;

use crate::support::*;

fn broken() -> Stage {
    probe().always("permanent", "a bug")
}

fn ids(listed: &[Value]) -> Vec<&str> {
    listed
        .iter()
        .map(|letter| letter["id"].as_str().unwrap())
        .collect()
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_mended_delivery_gets_each_message_once_and_the_model_is_not_asked_again() {
    let model = Mock::new(|_| {
        Reply::new(
            200,
            r#"{"choices":[{"message":{"content":"Hi"},"finish_reason":"stop"}]}"#,
        )
    });
    let app = Mock::ok();
    let llm = Stage::new("reply", "builtin:llm")
        .set("settings.model", "m")
        .granted("llm");
    let config = |delivery: Stage| {
        Config::new(llm.clone())
            .then(delivery.set("name", "deliver"))
            .upstream("llm", "url", model.url("/"))
            .upstream("app", "url", app.url("/"))
    };
    let (buggy, mended) = (
        config(broken()),
        config(Stage::new("", "builtin:deliver").granted("app")),
    );

    let job = Job::new(3);
    let sent: Vec<_> = round_robin(10, 5)
        .into_iter()
        .map(|turn| turn.with("text", "hello"))
        .collect();
    job.send(&sent);
    let mill = job.start(&buggy);
    job.wait_until_caught_up(&mill);
    let letters = job.listed(&buggy, "list --stage deliver");
    assert_eq!((letters.len(), model.requests().len()), (50, 50));

    mill.applies(
        "wasmill.toml",
        mended.text(&job.group, &job.kafka.bootstrap),
    );
    let input_end = job.kafka.read(&job.input).len();
    assert_eq!(job.listed(&mended, "redrive --all").len(), 50);
    assert_eq!(job.listed(&mended, "redrive --all").len(), 0);
    mill.wait_until("the deliveries", || app.requests().len() >= 50);
    mill.stop();
    job.drain(&mended);

    let deliveries = app.requests();
    assert_once_in_order(
        &sent,
        &deliveries.iter().map(Request::record).collect::<Vec<_>>(),
    );
    let keys: HashSet<_> = deliveries
        .iter()
        .map(|request| request.header("idempotency-key"))
        .collect();
    assert_eq!(keys, ids(&letters).into_iter().map(String::from).collect());
    assert_eq!(
        (model.requests().len(), job.kafka.read(&job.input).len()),
        (50, input_end)
    );
    assert_eq!(job.listed(&mended, "list").len(), 0);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn filters_choose_and_a_dry_run_changes_nothing() {
    let (job, config) = (
        Job::new(2),
        Config::new(probe()).then(probe_named("second")),
    );
    let failing =
        |session, seq, stage: &str, why| turn(session, seq).with(stage, json!({"permanent": why}));
    job.run(
        &config,
        &[
            failing("a", 0, "probe", "no stock"),
            failing("a", 1, "second", "no address"),
            failing("b", 0, "second", "no stock"),
        ],
    );

    let count = |arguments: &str| job.listed(&config, arguments).len();
    let all = job.listed(&config, "list");
    assert!(all.iter().all(|letter| letter.get("value").is_none()));
    for (filter, expected) in [
        ("--stage second", 2),
        ("--session a", 2),
        ("--error stock --session a", 1),
        ("--limit 2", 2),
        ("--since 1h", 3),
        ("--until 1h", 0),
        (ids(&all)[0], 1),
    ] {
        assert_eq!(
            count(&format!("drop --dry-run {filter}")),
            expected,
            "{filter}"
        );
    }
    job.dlq(&config, "drop").exits_with(2).assert_says("--all");
    job.dlq(&config, &format!("show {}", "0".repeat(32)))
        .exits_with(1)
        .assert_says("dlq list");
    assert_eq!(count("list"), 3);

    assert_eq!(count("drop --session a"), 2);
    job.drain(&config);
    assert_eq!(only(&job.listed(&config, "show"))["key"], "b");
    assert!(job.outputs().is_empty());
    let orders = job.kafka.read(&job.topic("redrive"));
    assert!(
        orders
            .iter()
            .all(|order| order.value.as_ref().is_none_or(Vec::is_empty)),
        "a dropped value was copied"
    );
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_redrive_keeps_the_message_bypasses_dedup_and_may_fail_again() {
    let job = Job::new(1);
    let config = |stage| Config::new(stage).dedup("header:id");
    let sent = Record::default()
        .keyed(b"\xff")
        .with_header("id", "1")
        .with_header("wasmill-format", "9");
    let first = job.run(&config(broken()), &[sent]).dead_letters;

    job.dlq(&config(broken()), "redrive --all").exits_with(0);
    job.drain(&config(broken()));
    assert_eq!(
        ids(&job.listed(&config(broken()), "list")),
        [only(&first).header("wasmill-id")]
    );

    job.dlq(&config(probe()), "redrive --all").exits_with(0);
    assert_eq!(job.drain(&config(probe())).total("redriven"), 1);
    let outputs = job.outputs();
    let output = only(&outputs);
    assert_eq!(
        (output.key.as_deref(), &output.value),
        (Some(&b"\xff"[..]), &None)
    );
    assert_eq!(
        output.headers[..3],
        [
            header("id", Some("1")),
            header("wasmill-format", Some("9")),
            header("wasmill-out-of-turn", Some("true"))
        ]
    );
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_redriven_timer_fires_with_its_sessions_state() {
    let job = Job::new(2);
    let timed = turn("a", 0)
        .on(1)
        .ordering(json!({"timers": [timer("t", 0, json!({"hold": "fail"}))]}));
    let failing = counter()
        .set("settings.hold", true)
        .set("retry.attempts", 1);
    assert_eq!(
        job.run(&Config::new(failing), &[timed]).dead_letters.len(),
        1
    );

    let config = Config::new(counter());
    job.dlq(&config, "redrive --all").exits_with(0);
    job.drain(&config);
    assert_eq!(
        (fired(&job.outputs()), field(&job.outputs(), "count")),
        (vec!["t".into()], json!([1, 2]))
    );
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_letter_of_a_renamed_stage_comes_back_until_it_is_given_another() {
    let job = Job::new(1);
    job.run(&Config::new(broken()), &[turn("a", 0)]);
    let renamed = Config::new(probe_named("new"));
    job.dlq(&renamed, "redrive --all").exits_with(0);
    job.drain(&renamed);
    assert_eq!(job.listed(&renamed, "list --error no").len(), 1);

    job.dlq(&renamed, "redrive --all --to-stage gone")
        .exits_with(2);
    job.dlq(&renamed, "redrive --all --to-stage new")
        .exits_with(0);
    job.drain(&renamed);
    assert_eq!(labels(&job.outputs()), ["a/0"]);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_record_that_had_no_session_gets_one_from_the_mended_config() {
    let job = Job::new(1);
    let config = |pointer| Config::new(counter()).pipeline("session", pointer);
    assert_eq!(
        job.run(&config("json:/typo"), &turns("a", 0..2))
            .dead_letters
            .len(),
        2
    );
    job.dlq(&config("json:/session"), "redrive --all")
        .exits_with(0);
    job.drain(&config("json:/session"));
    assert_eq!(counts(&job.outputs()), ["a/0=1", "a/1=2"]);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn redrives_that_race_run_each_letter_once() {
    let (job, sent) = (Job::new(2), round_robin(50, 40));
    job.run(&Config::new(broken().untraced()), &sent);
    let config = Config::new(probe().untraced());
    let mill = job.start(&config);
    let racers = [(); 3].map(|()| job.dlq(&config, "redrive --all").start());
    for racer in &racers {
        racer.wait_until("its end", || {
            ["go back to", "error: "]
                .iter()
                .any(|end| racer.stderr().contains(end))
        });
    }
    job.dlq(&config, "redrive --all").exits_with(0);
    job.wait_for_outputs(&mill, sent.len());
    mill.stop();
    job.drain(&config);
    assert_once_in_order(&sent, &job.outputs());
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn as_test_fails_until_the_stage_is_mended() {
    let job = Job::new(1);
    let config = |second| {
        Config::new(stamp())
            .then(second)
            .pipeline("session", "header:who")
    };
    let sent = [
        turn("a", 0)
            .with("note", "'\"${HOME}\n")
            .with_header("who", "ada"),
        turn("a", 1),
    ];
    job.run(&config(broken()), &sent);
    let tests = job
        .dlq(&config(broken()), "show --as-test --stage probe")
        .exits_with(0)
        .stdout();

    let test = |config: Config, more: &str| {
        let invocation = job.command("test", &config);
        let path = invocation.folder().join("wasmill.toml");
        fs::write(&path, fs::read_to_string(&path).unwrap() + &tests + more).unwrap();
        invocation
    };
    assert!(
        test(config(broken()), "")
            .exits_with(1)
            .stdout()
            .contains("a bug")
    );
    let expected = json!("'\"${HOME}\n");
    let more = format!(
        "expect.outputs = [{{ value.has = {{ stamped = true, note = {expected} }} }}]\nexpect.state = [{{ session = 'ada', stage = 'probe', values.count = '1' }}]"
    );
    test(config(counter()), &more).exits_with(0);
}
