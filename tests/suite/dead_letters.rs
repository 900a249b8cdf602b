//! What a dead letter holds, and what happens when it cannot be written.

use crate::support::*;

const ADDED_HEADERS: [&str; 12] = [
    "wasmill-format",
    "wasmill-id",
    "wasmill-stage",
    "wasmill-session",
    "wasmill-key",
    "wasmill-timestamp",
    "wasmill-partition",
    "wasmill-origin",
    "wasmill-timer",
    "wasmill-null-value",
    "wasmill-attempts",
    "wasmill-error",
];

on_both_logs!(a_dead_letter_holds_the_failed_stages_input_and_says_where_and_why);
fn a_dead_letter_holds_the_failed_stages_input_and_says_where_and_why(run: Runner) {
    let first = probe_named("first")
        .always("value_bytes", 5)
        .always("key", "new-key")
        .always("timestamp_ms", 1234);
    let second = probe_named("second").always("permanent", "no such order");
    let sent = [
        turn("a", 0).with("first", json!({"drop": true})),
        turn("a", 1).with_header("own", "kept"),
    ];
    let outcome = run(&Config::new(first).then(second), &sent);

    let letter = only(&outcome.dead_letters);
    assert_eq!(letter.text(), "xxxxx");
    assert_eq!(letter.key.as_deref(), letter.header_bytes("wasmill-id"));
    assert_eq!(letter.headers[0], header("own", Some("kept")));
    let added = letter.headers[1..].iter();
    let names: Vec<_> = added
        .map(|(name, _)| String::from_utf8_lossy(name))
        .collect();
    assert_eq!(names, ADDED_HEADERS);
    assert_eq!(letter.header("wasmill-format"), "1");
    assert_eq!(letter.header("wasmill-stage"), "second");
    assert_eq!(letter.header("wasmill-session"), "a");
    assert_eq!(letter.header("wasmill-key"), "new-key");
    assert_eq!(letter.header("wasmill-timestamp"), "1234");
    let origin = format!("{}/0/1", outcome.input_topic);
    assert_eq!(letter.header("wasmill-origin"), origin);
    assert_dead_letter(letter, 1, "no such order");
}

#[test]
fn each_failed_copy_of_a_fan_out_has_a_dead_letter_of_its_own() {
    let first = probe_named("first").always("copies", 2);
    let config = Config::new(first).then(probe().always("permanent", "no"));
    let letters = run_local(&config, &[turn("a", 0)]).dead_letters;
    assert_eq!(labels(&letters), ["a/0", "a/0"]);
    // With one key, compaction would keep only the last.
    assert_ne!(letters[0].key, letters[1].key);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_record_at_its_topics_limit_gets_a_whole_dead_letter_with_a_bounded_reason() {
    // Kafka's default, and one above what clients send by default.
    for limit in [1_048_588, 3 * MIB] {
        let job = Job::without_topics(Kafka::shared());
        let limited = [("max.message.bytes", &*limit.to_string())];
        job.kafka.create_topic(&job.input, 1, &limited);
        job.kafka.create_topic(&job.output, 1, &[]);
        let orders = json!({"permanent": "long-winded", "reason_bytes": 100_000});
        let sent = [turn("a", 0).ordering(orders).padded(limit - 250)];

        let outcome = job.run(&Config::new(probe()), &sent);
        let letter = only(&outcome.dead_letters);
        assert!(letter.value == sent[0].value, "the value was changed");
        assert_dead_letter(letter, 1, "long-winded");
        assert!(letter.header("wasmill-error").len() <= 4096);
    }
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_record_whose_dead_letter_cannot_be_written_is_not_committed() {
    let job = Job::new(1);
    let dlq = job.topic("dlq");
    let config = Config::new(probe()).quick_failover(Protocol::Classic);
    let mill = job.start(&config);
    mill.wait_until("the starting offset", || job.committed(0) == Some(0));
    let set_limit = |bytes: &str| {
        job.kafka
            .set_topic_property(&dlq, "max.message.bytes", bytes)
    };
    let proper_limit = job.kafka.topic_property(&dlq, "max.message.bytes");
    set_limit("100");

    job.send([turn("a", 0).ordering(json!({"permanent": "no"}))]);
    mill.wait_until("an error that names the topic", || mill.has_error(&dlq));
    // It may exit or keep trying. Either way it is given time to commit wrongly.
    wait_until_steady("the offset to stay", Duration::from_secs(3), || {
        assert_eq!(job.committed(0), Some(0));
    });
    mill.kill();

    set_limit(&proper_limit);
    job.drain(&config);
    assert_eq!(labels(&job.dead_letters()), ["a/0"]);
}

/// What topics already hold, and `docs/formats.md` describes. Never change it: add a version.
#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn format_1_is_written_as_documented() {
    let job = Job::new(1);
    job.kafka
        .set_topic_property(&job.input, "retention.ms", "-1");
    let sent = Record::default()
        .keyed("ada")
        .at(1_767_268_800_000)
        .with_header("own", "kept");
    let letters = job
        .run(&Config::new(probe().always("permanent", "no")), &[sent])
        .dead_letters;

    // Only the id and the origin vary, with the topic.
    let letter = only(&letters);
    let (id, origin) = (letter.header("wasmill-id"), format!("{}/0/0", job.input));
    assert_eq!(
        format!("{:032x}", u128::from_str_radix(id, 16).unwrap()),
        id
    );
    assert_eq!(letter.key.as_deref(), Some(id.as_bytes()));
    assert_eq!(letter.value, Some(Vec::new()));
    let sample = [
        ("own", Some("kept")),
        ("wasmill-format", Some("1")),
        ("wasmill-id", Some(id)),
        ("wasmill-stage", Some("probe")),
        ("wasmill-session", Some("ada")),
        ("wasmill-key", Some("ada")),
        ("wasmill-timestamp", Some("1767268800000")),
        ("wasmill-partition", Some("0")),
        ("wasmill-origin", Some(&origin)),
        ("wasmill-timer", None),
        ("wasmill-null-value", Some("true")),
        ("wasmill-attempts", Some("1")),
        ("wasmill-error", Some("no")),
    ];
    assert_eq!(
        letter.headers,
        sample.map(|(name, value)| header(name, value))
    );
}
