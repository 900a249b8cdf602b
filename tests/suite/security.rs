//! TLS and SASL, and what users are told when they cannot connect.

use std::path::Path;
use std::sync::LazyLock;

use wasmill_cluster::{Cluster, Credentials, Listener, Options};

use crate::support::*;

/// Never dropped: it ends with the test process.
static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
    let options = Options {
        secure: true,
        ..Options::for_tests()
    };
    Cluster::start(options).unwrap()
});

fn credentials() -> &'static Credentials {
    CLUSTER.credentials().unwrap()
}

fn job() -> Job {
    Job::on(Kafka::at(CLUSTER.bootstrap()), 1)
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

fn tls(listener: Listener) -> Config {
    Config::new(probe())
        .brokers(&CLUSTER.bootstrap_for(listener))
        .client("security.protocol", "SSL")
        .client("ssl.ca.location", text(&credentials().broker_certificate))
}

fn sasl(mechanism: &str) -> Config {
    tls(Listener::Sasl)
        .client("security.protocol", "SASL_SSL")
        .client("sasl.mechanism", mechanism)
        .client("sasl.username", &credentials().username)
        .client("sasl.password", "${PASSWORD}")
}

fn assert_every_command_connects(config: &Config) {
    let job = job();
    let password = &credentials().password;
    let command = |name| job.command(name, config).env("PASSWORD", password);
    let send = command("send").args([&job.input]).stdin("hello\n");
    let send = send.exits_with(0);
    let run = command("run").args(["--drain"]).exits_with(0);
    let tail = command("tail").args([&job.output]).exits_with(0);

    assert_eq!(only(&tail.printed()).text(), "hello");
    for mill in [send, run, tail] {
        mill.assert_never_prints(password);
    }
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn connects_with_tls() {
    assert_every_command_connects(&tls(Listener::Tls));
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn connects_with_mutual_tls() {
    let keystore = text(&credentials().client_keystore);
    let config = tls(Listener::MutualTls)
        .client("ssl.keystore.location", keystore)
        .client("ssl.keystore.password", "${PASSWORD}");
    assert_every_command_connects(&config);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn connects_with_sasl_plain() {
    assert_every_command_connects(&sasl("PLAIN"));
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn connects_with_scram_sha_256() {
    assert_every_command_connects(&sasl("SCRAM-SHA-256"));
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn connects_with_scram_sha_512() {
    assert_every_command_connects(&sasl("SCRAM-SHA-512"));
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_wrong_password_is_named_as_the_cause_and_never_printed() {
    const WRONG: &str = "not-the-real-one-4711";
    let job = job();
    for mechanism in ["PLAIN", "SCRAM-SHA-512"] {
        let run = job.command("run", &sasl(mechanism)).env("PASSWORD", WRONG);
        let mill = run.soon_exits_with(1);
        mill.assert_says("authentication");
        mill.assert_never_prints(WRONG);
    }
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn an_untrusted_certificate_is_named_as_the_cause() {
    let unrelated = text(&credentials().client_certificate);
    let config = tls(Listener::Tls).client("ssl.ca.location", unrelated);
    let mill = job().command("run", &config).soon_exits_with(1);
    mill.assert_says("certificate");
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_missing_client_certificate_is_refused() {
    let run = job().command("run", &tls(Listener::MutualTls));
    let listener = CLUSTER.bootstrap_for(Listener::MutualTls);
    run.soon_exits_with(1).assert_says(&listener);
}

#[test]
fn an_unreachable_broker_is_named_by_every_command() {
    let address = closed_address();
    let config = Config::new(probe()).brokers(&address);
    let commands = [
        offline("run", &config),
        offline("send", &config).args(["topic"]).stdin("hello\n"),
        offline("tail", &config).args(["topic"]),
    ];
    for mill in commands.map(Invocation::start) {
        mill.exits_within(SOON, 1);
        mill.assert_says(&address);
        mill.assert_says("refused");
    }
}
