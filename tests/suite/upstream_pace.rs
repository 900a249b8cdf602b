//! When a request may start: rate limits, `Retry-After`, and owning the partition.

use std::time::Instant;

use wasmill_cluster::Signal;

use crate::support::*;

fn from_first_to_last(requests: &[Request]) -> Duration {
    requests.last().unwrap().at - requests[0].at
}

#[test]
fn a_rate_limit_spans_stages_and_interfaces_and_its_wait_is_no_timeout() {
    let mock = Mock::ok();
    let stage = |stage: Stage| stage.always("http.url", "http://api/").set("timeout", "1s");
    let config = calling(&mock, stage(probe()))
        .then(stage(wasi_probe()).set("name", "second").granted("api"))
        .upstream("api", "rate_per_process", "20/s");
    let start = Instant::now();
    let outcome = run_local(&config, &round_robin(30, 1));

    assert_eq!(outcome.clean_outputs().len(), 30);
    assert_eq!(outcome.mill.total("retries"), 0);
    let requests = mock.requests();
    assert_eq!(requests.len(), 60);
    for request in &requests[1..] {
        let earliest = Duration::from_millis(50 * request.number as u64 - 5);
        assert!(request.at - start >= earliest, "{request:?}");
    }
    assert!(from_first_to_last(&requests) > Duration::from_millis(2500));
}

#[test]
fn a_burst_starts_at_once_and_the_rest_wait() {
    let mock = Mock::ok();
    let config = calling(&mock, deliverer())
        .upstream("api", "rate_per_process", "1/h")
        .upstream("api", "burst", 5);
    let mill = local(&config).records(&round_robin(20, 1)).start();
    mill.wait_until("the burst", || mock.count() >= 5);
    wait_until_steady("a pause", Duration::from_millis(500), || mock.count());
    assert_eq!(mock.count(), 5);
}

#[test]
fn retry_after_is_kept_even_by_a_plugin_that_does_not_read_it() {
    let mock = Mock::scripted([
        Reply::status(429).header("retry-after", "2"),
        Reply::status(200),
    ]);
    let orders = json!({"http": {"url": "http://api/"}, "fail_until_attempt": 2});
    let outcome = run_local(&calling(&mock, probe()), &[turn("a", 0).ordering(orders)]);

    assert_eq!(only(outcome.clean_outputs()).json()["status"], 200);
    assert!(from_first_to_last(&mock.requests()) >= Duration::from_secs(2));
}

#[test]
fn a_retry_after_that_several_are_given_holds_back_every_session() {
    let mock = Mock::new(|request| match request.number {
        0..3 => Reply::status(429).header("retry-after", "3"),
        _ => Reply::status(200),
    });
    let stage = deliverer().set("concurrency", 1);
    let outcome = run_local(&calling(&mock, stage), &round_robin(10, 1));

    outcome.clean_outputs();
    let requests = mock.requests();
    assert_eq!(requests.len(), 13);
    assert!(from_first_to_last(&requests[2..4]) >= Duration::from_secs(3));
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_call_that_wakes_after_its_partition_was_lost_sends_no_request() {
    let (job, mock) = (Job::new(1), Mock::ok());
    job.send([turn("a", 0)]);
    let calling_as = |name: &str, sleep_ms: u64| {
        let stage = probe().always("http.url", format!("http://api/{name}"));
        calling(&mock, stage.always("sleep_ms", sleep_ms)).quick_failover(Protocol::Classic)
    };

    let sleeper = job.start(&calling_as("sleeper", 1500));
    sleeper.wait_for_calls(1);
    sleeper.signal(Signal::Freeze);
    assert_eq!(mock.count(), 0, "the freeze came too late");
    job.drain(&calling_as("successor", 0));

    // Once it has committed a new record, it has done all that it will with the old one.
    sleeper.signal(Signal::Thaw);
    job.send([turn("a", 1)]);
    job.wait_until_caught_up(&sleeper);

    let callers: Vec<_> = mock.requests().into_iter().map(|r| r.target).collect();
    assert_eq!(callers, ["/v1/successor", "/v1/sleeper"]);
}
