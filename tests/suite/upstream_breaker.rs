//! The breaker tells an upstream's trouble, for which messages wait, from a message's own.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;

use parking_lot::Mutex;

use crate::support::*;

const HOUR: Duration = Duration::from_secs(3600);

/// Any failure that stands is a dead letter at once.
fn unforgiving(stage: Stage) -> Stage {
    stage.set("retry.attempts", 1).set("timeout", "1s")
}

fn poisoned(record: Record) -> Record {
    record.with("poison", true)
}

fn refusing_poison(status: u16) -> Mock {
    Mock::new(move |request| match request.record().json().get("poison") {
        Some(_) => Reply::status(status),
        None => Reply::status(200).after(Duration::from_millis(5)),
    })
}

fn wait_for_breaker(mill: &Mill) {
    mill.wait_until("the breaker", || mill.stderr().contains("breaker opened"));
}

through_both_interfaces!(a_refused_connection_spends_no_attempt_and_no_timeout);
fn a_refused_connection_spends_no_attempt_and_no_timeout(interface: Interface) {
    let mut mock = Mock::ok();
    mock.shut();
    let stage = unforgiving(interface()).always("http.url", "http://api/");
    let mill = local(&calling(&mock, stage));
    let mill = mill.records(&turns("a", 0..2)).start();
    // The third probe comes after more than the timeout.
    mill.wait_for_calls(4);
    mill.assert_says("connection refused");
    mock.listen();

    mill.exits_within(DEADLINE, 0);
    mill.assert_says("breaker closed");
    assert_eq!((mill.total("dead_letters"), mock.count()), (0, 2));
    assert!(mill.calls().iter().all(|call| call.attempt == 1));
}

fn sessions_wait_out(trouble: Reply) {
    let is_back = Arc::new(AtomicBool::new(false));
    let mock = Mock::new({
        let is_back = is_back.clone();
        move |_| match is_back.load(SeqCst) {
            true => Reply::status(200),
            false => trouble.clone(),
        }
    });
    let stage = deliverer().set("retry.attempts", 2).set("timeout", "1s");
    let mill = local(&calling(&mock, stage.back_off("1ms", "1ms")));
    let mill = mill.records(&round_robin(20, 3)).start();
    wait_for_breaker(&mill);
    mill.wait_until("some probes", || mock.count() >= 22);
    let during = mock.count();
    is_back.store(true, SeqCst);

    mill.exits_within(DEADLINE, 0);
    assert!(during <= 30, "{during} requests");
    assert_eq!(
        (mill.total("dead_letters"), mill.total("finished")),
        (0, 60)
    );
}

#[test]
fn sessions_wait_out_an_expired_key() {
    sessions_wait_out(Reply::status(401));
}

#[test]
fn sessions_wait_out_a_rate_limit() {
    sessions_wait_out(Reply::status(429));
}

#[test]
fn sessions_wait_out_a_gateway_error() {
    sessions_wait_out(Reply::status(502));
}

#[test]
fn sessions_wait_out_an_upstream_that_hangs() {
    sessions_wait_out(Reply::status(200).after(HOUR));
}

#[test]
fn an_open_breaker_holds_no_instance_and_no_call_to_another_upstream() {
    let (mut down, up) = (Mock::ok(), Mock::ok());
    down.shut();
    let stage = probe().set("upstreams", ["down", "up"]);
    let config = Config::new(stage.set("concurrency", 1))
        .upstream("down", "url", down.url(""))
        .upstream("up", "url", up.url(""));
    let to = |name: &'static str| {
        move |n| {
            requesting(
                &format!("{name}{n}"),
                json!({"url": format!("http://{name}/")}),
            )
        }
    };
    let records: Vec<_> = (0..20)
        .map(to("down"))
        .chain((0..20).map(to("up")))
        .collect();
    let mill = local(&config).records(&records).start();
    mill.wait_until("the other upstream's calls", || up.count() == 20);
    mill.assert_says("breaker opened");
}

#[test]
fn a_lone_message_that_always_fails_spends_its_attempts() {
    for status in [500, 503] {
        let mock = refusing_poison(status);
        let config = calling(&mock, deliverer().set("retry.attempts", 3));
        let outcome = run_local(&config, &[poisoned(turn("a", 0)), turn("a", 1)]);

        assert_dead_letter(only(&outcome.dead_letters), 3, &format!("HTTP {status}"));
        assert_eq!(mock.count(), 4);
        outcome.mill.assert_never_prints("breaker opened");
    }
}

#[test]
fn bad_messages_with_no_other_traffic_are_dead_lettered_once_patience_ends() {
    let mock = refusing_poison(500);
    let stage = deliverer().set("retry.attempts", 2);
    let config = calling(&mock, stage).upstream("api", "patience", "1s");
    let records: Vec<_> = round_robin(4, 1).into_iter().map(poisoned).collect();
    let outcome = run_local(&config, &records);

    assert_eq!(outcome.dead_letters.len(), 4);
    outcome.mill.assert_says("only the same few messages fail");
}

#[test]
fn a_bad_message_in_every_session_is_no_outage() {
    const SESSIONS: usize = 120;
    let mock = refusing_poison(500);
    // Each session meets its own a little after the one before, so that at last all are retrying.
    let session = |n: usize| {
        let name = format!("s{n}");
        let mut records = turns(&name, 0..n + 1);
        records[n] = poisoned(turn(&name, n));
        records
    };
    let records: Vec<_> = (0..SESSIONS).flat_map(session).collect();
    let stage = deliverer().back_off("500ms", "500ms");
    let config = calling(&mock, stage).upstream("api", "patience", "1s");
    assert_eq!(run_local(&config, &records).dead_letters.len(), SESSIONS);
}

#[test]
fn an_upstream_that_sheds_load_causes_no_dead_letters() {
    let second = Mutex::new((Instant::now(), 0));
    let mock = Mock::new(move |_| {
        let (start, served) = &mut *second.lock();
        if start.elapsed() >= Duration::from_secs(1) {
            (*start, *served) = (Instant::now(), 0);
        }
        *served += 1;
        Reply::status(if *served <= 200 { 200 } else { 429 })
    });
    let outcome = run_local(&calling(&mock, deliverer()), &round_robin(200, 4));

    outcome.clean_outputs();
    assert!((801..2400).contains(&mock.count()), "{}", mock.count());
}
