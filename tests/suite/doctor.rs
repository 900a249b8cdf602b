//! `wasmill doctor`.

use rdkafka::consumer::{BaseConsumer, Consumer};
use wasmill_cluster::{Cluster, Listener, Options, output_of, tool};

use crate::support::*;

#[track_caller]
fn assert_finds(job: &Job, config: &Config, code: i32, findings: &[&str]) {
    let report = job.command("doctor", config).exits_with(code).stdout();
    for finding in findings {
        assert!(report.contains(finding), "{finding:?} is not in:\n{report}");
    }
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn the_acls_that_it_prints_are_enough_to_run_and_to_operate() {
    let mut options = Options {
        secure: true,
        ..Options::for_tests()
    };
    let acls = [
        (
            "authorizer.class.name",
            "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        ),
        ("super.users", "User:ANONYMOUS"),
    ];
    options
        .properties
        .extend(acls.map(|(name, value)| (name.into(), value.into())));
    let cluster = Cluster::start(options).unwrap();
    let (job, login) = (
        Job::on(Kafka::at(cluster.bootstrap()), 2),
        cluster.credentials().unwrap(),
    );
    let config = |stage| {
        Config::new(stage)
            .pipeline("on_dead_letter", "hold")
            .brokers(&cluster.bootstrap_for(Listener::Sasl))
            .client("security.protocol", "SASL_SSL")
            .client(
                "ssl.ca.location",
                login.broker_certificate.to_str().unwrap(),
            )
            .client("sasl.mechanism", "PLAIN")
            .client("sasl.username", &login.username)
            .client("sasl.password", &login.password)
    };
    let (buggy, mended) = (
        config(
            counter()
                .set("settings.hold", true)
                .set("retry.attempts", 1),
        ),
        config(counter()),
    );

    let report = job.command("doctor", &buggy).exits_with(1).stdout();
    assert!(
        report.contains("lets us in") && report.to_lowercase().contains("authorization failed"),
        "{report}"
    );
    for arguments in report
        .lines()
        .filter_map(|line| line.trim().strip_prefix("kafka-acls "))
    {
        let mut command = tool("org.apache.kafka.tools.AclCommand").unwrap();
        output_of(
            command
                .args(["--bootstrap-server", &cluster.bootstrap()])
                .args(arguments.replace('\'', "").split(' ')),
        )
        .unwrap();
    }

    assert_finds(
        &job,
        &buggy,
        0,
        &["will be created", "can start transactions"],
    );
    let sent = [
        turn("a", 0),
        turn("a", 1).ordering(json!({"hold": "fail"})),
        turn("a", 2),
    ];
    let first = job.run(&buggy, &sent).mill;
    job.dlq(&mended, "redrive --all").exits_with(0);
    job.delete_cache();
    let second = job.drain(&mended);
    assert_eq!(counts(&job.outputs()), ["a/0=1", "a/1=2", "a/2=3"]);
    [first, second]
        .iter()
        .for_each(|mill| mill.assert_never_prints("uthoriz"));
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn it_names_missing_topics_and_bad_settings_and_changes_nothing() {
    let (job, config) = (Job::without_topics(Kafka::shared()), Config::new(probe()));
    job.kafka
        .create_topic(&job.input, 1, &[("min.insync.replicas", "2")]);
    job.kafka.create_topic(&job.topic("state"), 1, &[]);
    let missing = format!("FAIL  topic {} does not exist", job.output);
    assert_finds(
        &job,
        &config,
        1,
        &[&missing, "can never be met", "cleanup.policy=compact"],
    );
    assert!(job.kafka.partitions(&job.topic("dlq")).is_empty());
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn it_finds_sessions_that_span_partitions() {
    let (job, config) = (Job::new(2), Config::new(probe()));
    job.send([turn("ada", 0).on(0), turn("bo", 0).on(1)]);
    assert_finds(
        &job,
        &config,
        0,
        &["each of 2 sessions keeps to one partition", "warn  topic"],
    );
    job.send([turn("ada", 1).on(1)]);
    assert_finds(&job, &config, 1, &[r#""ada" is in 0 and 1"#]);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn it_tells_its_own_members_from_foreign_ones() {
    let (job, config) = (Job::new(1), Config::new(probe()));
    let mill = job.start(&config);
    mill.wait_for_partitions(1);
    assert_finds(&job, &config, 0, &["1 member(s), and no foreign one"]);
    mill.stop();

    let mut settings = rdkafka::ClientConfig::new();
    settings
        .set("bootstrap.servers", &job.kafka.bootstrap)
        .set("group.id", &job.group)
        .set("client.id", "old-service");
    let foreign: BaseConsumer = settings.create().unwrap();
    foreign.subscribe(&[&job.input]).unwrap();
    wait_until("it to join", || {
        drop(foreign.poll(Duration::from_millis(50)));
        foreign.assignment().unwrap().count() == 1
    });
    assert_finds(&job, &config, 1, &["old-service"]);
}

#[test]
fn with_no_broker_it_says_so_and_still_prints_the_acls() {
    let mill = offline("doctor", &Config::new(probe()))
        .args(["--principal", "User:o'neil"])
        .soon_exits_with(1);
    assert!(mill.stdout().contains("FAIL  cannot reach Kafka"));
    assert!(
        mill.stdout()
            .contains(r"'User:o'\''neil' --operation Read --group local")
    );
}
