//! The topics that a pipeline needs, and those that it owns.

use crate::support::*;

fn with_route() -> Config {
    Config::new(probe().set("routes.side", "{job}.side"))
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_missing_topic_is_named_and_not_created() {
    let needed = ["in", "out", "side"];
    for missing in needed {
        let job = Job::without_topics(Kafka::shared());
        for present in needed.iter().filter(|&&name| name != missing) {
            job.kafka.create_topic(&job.topic(present), 1, &[]);
        }
        let mill = job.command("run", &with_route()).soon_exits_with(1);
        mill.assert_says(&job.topic(missing));
        mill.assert_says("--create-topics");
        assert!(job.kafka.partitions(&job.topic(missing)).is_empty());
    }
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn create_topics_makes_the_input_the_output_and_the_routes() {
    let job = Job::without_topics(Kafka::shared());
    let run = job.command("run", &with_route());
    run.args(["--create-topics", "--drain"]).exits_with(0);

    let routed = turn("a", 1).ordering(json!({"route": "side"}));
    let outcome = job.run(&with_route(), &[turn("a", 0), routed]);
    assert_eq!(labels(outcome.clean_outputs()), ["a/0"]);
    assert_eq!(labels(&job.kafka.read(&job.topic("side"))), ["a/1"]);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn the_dead_letter_topic_is_made_to_keep_its_records() {
    let job = Job::new(1);
    job.drain(&Config::new(probe()));
    let dlq = job.topic("dlq");
    assert_eq!(job.kafka.topic_property(&dlq, "cleanup.policy"), "compact");
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn an_own_topic_that_would_expire_records_is_refused_and_not_altered() {
    let job = Job::new(1);
    let dlq = job.topic("dlq");
    job.kafka.create_topic(&dlq, 1, &[]);

    let mill = job.command("run", &Config::new(probe())).soon_exits_with(1);
    mill.assert_says(&dlq);
    mill.assert_says("compact");
    assert_eq!(job.kafka.topic_property(&dlq, "cleanup.policy"), "delete");
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn the_transactional_id_begins_with_the_group() {
    let job = Job::new(1);
    job.run(&Config::new(probe()), &[turn("a", 0)]);
    let ids = transactional_writers(&job.kafka, &job.output);
    assert!(only(&ids).starts_with(&job.topic("")), "{ids:?}");
}
