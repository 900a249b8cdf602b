//! `send` and `tail`.

use crate::support::*;

fn on_input(job: &Job, subcommand: &str) -> Invocation {
    let config = Config::new(probe()).pipeline("session", "json:/session");
    job.command(subcommand, &config).args([&job.input])
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn send_keeps_each_session_on_one_partition_and_in_order() {
    let job = Job::new(4);
    let sent = round_robin(50, 400);
    let lines: String = sent.iter().map(|turn| turn.text() + "\n").collect();
    let send = on_input(&job, "send").file("lines.jsonl", lines);
    assert_eq!(send.args(["lines.jsonl"]).exits_with(0).stdout(), "");

    let written = job.kafka.read(&job.input);
    assert_once_in_order(&sent, &written);
    for record in written {
        assert_eq!(record.key, Some(record.session_and_seq().0.into()));
    }
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn send_partitions_the_key_option_as_the_java_client_does() {
    let job = Job::new(15);
    let send = on_input(&job, "send").args(["--key", "/ticket"]);
    send.stdin(r#"{"session": "a", "ticket": "TT0124"}"#)
        .exits_with(0);
    let written = job.kafka.read(&job.input);
    assert_eq!(only(&written).key, Some("TT0124".into()));
    assert_eq!(only(&written).partition, Some(10));
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn records_pass_through_send_and_tail_byte_for_byte() {
    let job = Job::new(1);
    let mut binary = Record::of([0xff, b'\n']).keyed([0xfe]);
    binary.headers = vec![header([0xff], Some("")), header("b", None)];
    let sent = [
        binary,
        Record::of("").keyed(""),
        Record::default().keyed("k"),
    ];
    on_input(&job, "send").records(&sent).exits_with(0);

    let lines = |records: &[Record]| records.iter().map(Record::to_line).collect::<Vec<_>>();
    assert_eq!(lines(&job.kafka.read(&job.input)), lines(&sent));
    let printed = on_input(&job, "tail").exits_with(0).printed();
    assert_eq!(lines(&printed), lines(&sent));
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_missing_topic_is_an_error_unless_send_may_create_it() {
    let job = Job::without_topics(Kafka::shared());
    let send = || on_input(&job, "send").stdin(turn("a", 0).text());
    for command in [send(), on_input(&job, "tail")] {
        command.soon_exits_with(1).assert_says(&job.input);
    }
    assert!(job.kafka.partitions(&job.input).is_empty());

    send().args(["--create-topics"]).exits_with(0);
    assert_eq!(labels(&job.kafka.read(&job.input)), ["a/0"]);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn send_fails_when_the_broker_refuses_a_record() {
    let job = Job::without_topics(Kafka::shared());
    let limit = [("max.message.bytes", "1000")];
    job.kafka.create_topic(&job.input, 1, &limit);
    let send = on_input(&job, "send").stdin(turn("a", 0).padded(5000).text());
    send.soon_exits_with(1).assert_says("large");
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn tail_prints_committed_records_of_every_partition_and_exits() {
    let job = Job::new(3);
    let producer = Producer::transactional(&job.kafka);
    producer.commit(&job.input, &[turn("a", 0).on(0), turn("b", 0).on(2)]);
    producer.abort(&job.input, &[turn("aborted", 0).on(0)]);
    assert_eq!(job.kafka.read(&job.input).len(), 2);

    let printed = on_input(&job, "tail").exits_with(0).printed();
    assert_eq!(sorted_labels(&printed), ["a/0", "b/0"]);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn tail_follow_prints_records_as_they_come() {
    let job = Job::new(1);
    let tail = on_input(&job, "tail").args(["--follow"]).start();
    for seq in 0..2 {
        job.send([turn("a", seq)]);
        tail.wait_until("the new record", || tail.printed().len() > seq);
    }
    assert_eq!(labels(&tail.printed()), ["a/0", "a/1"]);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn the_brokers_option_wins_over_the_config() {
    let job = Job::new(1);
    job.send([turn("a", 0)]);
    let config = Config::new(probe()).brokers(&closed_address());
    let command = |name| {
        job.command(name, &config)
            .args(["--brokers", &job.kafka.bootstrap])
    };
    command("run").args(["--drain"]).exits_with(0);
    let tail = command("tail").args([&job.output]).exits_with(0);
    assert_eq!(labels(&tail.printed()), ["a/0"]);
}
