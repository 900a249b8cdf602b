//! The promises about state at once, while things break.

use std::collections::BTreeSet;
use std::thread;

use crate::support::*;

const PARTITIONS: usize = 4;
const SESSIONS: usize = 10_000;
const RECORDS: usize = 1_000_000;
/// The input comes in slices, so that there is work at every fault.
const SLICE: usize = RECORDS / 8;
const STEP: usize = SLICE / 5;
/// It shares no factor with the number of sessions, so that they all set some.
const TIMER_EVERY: usize = 49;

/// Record `id` is turn `id / SESSIONS` of session `id % SESSIONS`.
fn numbered(id: usize) -> Record {
    let timers = if id.is_multiple_of(TIMER_EVERY) {
        format!(
            r#","timers":[{{"name":"{id}","delay_ms":{},"value":{{}}}}]"#,
            id % 3_000
        )
    } else {
        String::new()
    };
    Record::of(format!(r#"{{"id":{id},"probe":{{"count":true{timers}}}}}"#))
        .keyed((id % SESSIONS).to_string())
}

/// After every twentieth record comes an earlier one again: a recent one, or one of any age.
fn slice(number: usize) -> impl Iterator<Item = Record> {
    let mut random = fastrand::Rng::with_seed(number as u64);
    let ids = (number * SLICE..(number + 1) * SLICE).flat_map(move |id| {
        let oldest = if random.bool() {
            0
        } else {
            id.saturating_sub(100)
        };
        [
            Some(id),
            id.is_multiple_of(20).then(|| random.usize(oldest..=id)),
        ]
    });
    ids.flatten().map(numbered)
}

/// Parsing a million values as JSON would take an unoptimised build too long.
fn number_after(text: &str, field: &str) -> Option<usize> {
    let (_, rest) = text.rsplit_once(field)?;
    rest.split(['"', ',', '}']).next()?.parse().ok()
}

fn assert_counted_and_fired_exactly(outputs: &[Record]) {
    let (mut counts, mut fired) = (vec![0; SESSIONS], BTreeSet::new());
    for text in outputs.iter().map(Record::text) {
        if let Some(id) = number_after(&text, r#""timer":""#) {
            assert!(fired.insert(id), "timer {id} fired twice");
            continue;
        }
        let id = number_after(&text, r#""id":"#).expect(&text);
        let count = &mut counts[id % SESSIONS];
        assert_eq!(id / SESSIONS, *count, "out of turn: {text}");
        *count += 1;
        assert_eq!(number_after(&text, r#""count":"#), Some(*count), "{text}");
    }
    assert!(counts.iter().all(|count| *count == RECORDS / SESSIONS));
    assert!(
        fired.into_iter().eq((0..RECORDS).step_by(TIMER_EVERY)),
        "a timer is missing"
    );
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_million_records_are_counted_exactly_through_kills_rebalances_and_lost_caches() {
    let job = Job::new(PARTITIONS as i32);
    let config = Config::new(keeper("probe").untraced())
        .dedup("json:/id")
        .quick_failover(Protocol::Classic);
    // By the output, since a watermark can leap. Each step has its own deadline, for slow machines.
    let wait_for_outputs = |mill: &Mill, count: usize| {
        for step in (0..=count).step_by(STEP) {
            mill.wait_until("more outputs", || {
                job.kafka.used_offsets(&job.output) >= step as i64
            });
        }
    };
    let mut slices = 0..RECORDS / SLICE;
    // The kill does not wait for the sending to end, or a quick mill would have finished the slice.
    let mut work_on = |mill: &Mill, victim: Option<&Mill>| {
        let number = slices.next().unwrap();
        thread::scope(|scope| {
            scope.spawn(|| job.send(slice(number)));
            wait_for_outputs(mill, number * SLICE + STEP);
            victim.inspect(|victim| victim.kill());
        });
        assert!(
            victim.is_none() || job.lag() > 0,
            "there was no work at the kill"
        );
    };

    let first = job.start(&config);
    work_on(&first, Some(&first));
    job.delete_cache();
    let second = job.start(&config);
    work_on(&second, None);
    let third = job.start(&config);
    third.wait_for_partitions(PARTITIONS / 2);
    work_on(&third, None);
    job.delete_cache();
    work_on(&third, Some(&second));
    work_on(&third, None);
    let fourth = job.start(&config);
    fourth.wait_for_partitions(PARTITIONS / 2);
    work_on(&fourth, None);
    third.stop();
    work_on(&fourth, Some(&fourth));
    let last = job.start(&config);
    work_on(&last, None);
    wait_for_outputs(&last, RECORDS);
    job.wait_until_caught_up(&last);
    wait_until_time(wall_clock_ms() + 3_000);
    last.stop();
    job.drain(&config);

    assert_counted_and_fired_exactly(&job.outputs());
    assert_eq!(job.dead_letters().len(), 0);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn after_an_outage_no_order_whose_payment_was_in_the_log_is_cancelled() {
    const ORDERS: usize = 1_000;
    const PAY_WITHIN_MS: i64 = 8_000;
    let event = |kind: &str, order: usize| {
        let (id, customer) = (format!("{kind}-{order}"), format!("c{}", order % 301));
        let value = json!({"id": id, "customer": customer, "type": kind, "order": order.to_string(), "cents": 100});
        Record::of(value.to_string()).keyed(customer)
    };
    let job = Job::new(2);
    let stage = Stage::new(
        "orders",
        repository().join("plugins/examples/built/orders.wasm"),
    )
    .set("settings.pay_within", format!("{PAY_WITHIN_MS}ms"));
    let config = Config::new(stage)
        .pipeline("session", "json:/customer")
        .pipeline("buffer", "64KiB")
        .dedup("json:/id")
        .quick_failover(Protocol::Classic);
    let created: Vec<_> = (0..ORDERS).map(|order| event("created", order)).collect();
    let mill = job.start(&config);
    mill.wait_for_partitions(2);
    let first_due_ms = wall_clock_ms() + PAY_WITHIN_MS;
    job.send(&created);
    job.wait_until_caught_up(&mill);
    mill.kill();
    let last_due_ms = wall_clock_ms() + PAY_WITHIN_MS;

    // Resent events come first, so the payments lie many buffers deep in the backlog.
    job.send(created.iter().cycle().take(10 * ORDERS));
    job.send((0..ORDERS).step_by(2).map(|order| event("paid", order)));
    assert!(wall_clock_ms() < first_due_ms, "the payments came too late");
    wait_until_time(last_due_ms);
    job.drain(&config);

    let mut statuses = vec![Vec::new(); ORDERS];
    for update in job.outputs().iter().map(Record::json) {
        let order: usize = update["order"].as_str().unwrap().parse().unwrap();
        statuses[order].push(update["status"].clone());
    }
    for (order, statuses) in statuses.iter().enumerate() {
        assert_eq!(
            statuses,
            &["open", ["paid", "cancelled"][order % 2]],
            "order {order}"
        );
    }
    assert_eq!(job.dead_letters().len(), 0);
}
