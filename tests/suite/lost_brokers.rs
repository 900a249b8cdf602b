//! What Kafka's clients do when connections and brokers go away.

use wasmill::topics::kafka::client::{Outgoing, Writer};
use wasmill::topics::kafka::settings::Settings;
use wasmill_cluster::{Cluster, Options};

use crate::support::*;

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn clients_that_were_told_of_no_brokers_find_the_cluster_when_it_is_back() {
    let mut cluster = private_cluster();
    let job = Job::on(Kafka::at(cluster.bootstrap()), 1);
    let config = Config::new(stamp())
        .top("gateway.listen", "127.0.0.1:0")
        .top("gateway.topics", ["{job}.in"])
        .client("topic.metadata.refresh.interval.ms", "200")
        .client("debug", "metadata");
    let command = job.command("run", &config);
    let mill = command.env("WASMILL_LOG", "info,wasmill=debug").start();
    let request = format!("POST /topics/{}?session=a", job.input);
    let post = |seq| {
        ask(
            &mill.address_of("gateway"),
            &request,
            &[],
            &turn("a", seq).text(),
        )
    };
    assert_eq!(post(0).status, 200);
    mill.wait_until("the first output", || job.outputs().len() == 1);

    unregister_only_broker(&job.kafka);
    // The group's member, the fetcher, the pipeline's writer and the gateway's.
    mill.wait_until("four clients to hear of it", || {
        mill.stderr().matches(": 0 brokers, ").count() >= 4
    });
    cluster.broker(0).kill().unwrap();
    cluster.broker(0).restart().unwrap();

    assert_eq!(post(1).status, 200);
    mill.wait_until("the second output", || job.outputs().len() == 2);
    assert_eq!(labels(&job.outputs()), ["a/0", "a/1"]);
}

/// That is what has a transactional writer replaced, before a delayed request can end its next
/// transaction.
#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_writer_notices_a_cut_connection_though_it_reconnects_at_once() {
    let cluster = Cluster::start(Options {
        proxied: true,
        ..Options::for_tests()
    })
    .unwrap();
    let job = Job::on(Kafka::at(cluster.bootstrap()), 1);
    let settings = Settings::new(&wasmill::config::Kafka {
        brokers: cluster.bootstrap(),
        client: Vec::new(),
    });
    let writer = Writer::new(&settings.writer(&[]), [job.input.as_str()]).unwrap();
    let write = || {
        writer.send(0, Outgoing::default()).unwrap();
        writer.flush(DEADLINE).unwrap();
        writer.observer().disruptions()
    };

    let before = write();
    cluster.network.cut_next_sends(1);
    wait_until("the cut to be counted", || write() > before);
    assert_eq!(cluster.network.cut_sends(), 1);
}
