//! Keys, values and headers keep their exact form in the handler, the output and the dead letter.

use crate::support::*;

/// What became of a record: what a handler saw, the output that kept it, and its dead letter.
struct Views {
    handler: Value,
    output: Record,
    dead_letter: Record,
}

fn views_of(run: Runner, sent: &[Record]) -> Vec<Views> {
    // Different sessions finish in any order, so each record is found again by a header.
    let numbered: Vec<_> = (0..)
        .zip(sent)
        .map(|(index, record): (u32, _)| record.clone().with_header("case", &index.to_string()))
        .collect();
    let through = |stage| run(&Config::new(stage), &numbered);
    let described = through(probe().always("describe", true));
    let kept = through(probe());
    let failed = through(probe().always("permanent", "no"));

    let find = |records: &[Record], case: &str| {
        let mut records = records.to_vec();
        records.retain(|record| record.header("case") == case);
        only(&records).clone()
    };
    let cases = numbered.iter().map(|record| record.header("case"));
    cases
        .map(|case| Views {
            handler: find(described.clean_outputs(), case).json(),
            output: find(kept.clean_outputs(), case),
            dead_letter: find(&failed.dead_letters, case),
        })
        .collect()
}

on_both_logs!(null_empty_and_binary_keys_and_values_stay_distinct);
fn null_empty_and_binary_keys_and_values_stay_distinct(run: Runner) {
    let forms = [None, Some(vec![]), Some(vec![0xff, 0, b'\n'])];
    let pair = |key: &Option<_>, value: &Option<_>| Record {
        key: key.clone(),
        value: value.clone(),
        ..Record::default()
    };
    let sent: Vec<_> = forms
        .iter()
        .flat_map(|key| forms.iter().map(|value| pair(key, value)))
        .collect();

    for (sent, seen) in sent.iter().zip(views_of(run, &sent)) {
        assert_eq!(seen.handler["key"], json!(sent.key.as_ref().map(hex)));
        assert_eq!(seen.handler["value"], json!(sent.value.as_ref().map(hex)));
        assert_eq!(seen.output.key, sent.key);
        assert_eq!(seen.output.value, sent.value);
        let letter = seen.dead_letter;
        assert_eq!(letter.header_bytes("wasmill-key"), sent.key.as_deref());
        // A null value would be a tombstone, which compaction erases.
        assert!(letter.value.is_some());
        let was_null = letter.header_bytes("wasmill-null-value").is_some();
        assert_eq!(letter.value.filter(|_| !was_null), sent.value);
    }
}

on_both_logs!(headers_keep_their_order_their_repeats_and_their_nulls);
fn headers_keep_their_order_their_repeats_and_their_nulls(run: Runner) {
    let mut sent = turn("a", 0);
    sent.headers = vec![
        header("a", Some("1")),
        header("b", None),
        header("a", Some("2")),
        header("c", Some("")),
    ];
    let seen = views_of(run, &[sent.clone()]).remove(0);

    let in_hex = json!([
        ["a", "31"],
        ["b", null],
        ["a", "32"],
        ["c", ""],
        ["case", "30"]
    ]);
    assert_eq!(seen.handler["headers"], in_hex);
    assert_eq!(seen.output.headers[..4], sent.headers);
    assert_eq!(seen.dead_letter.headers[..4], sent.headers);
}

on_both_logs!(a_header_name_that_is_not_utf8_passes_through);
fn a_header_name_that_is_not_utf8_passes_through(run: Runner) {
    let sent = turn("a", 0).with_header([0xff], "v");
    let seen = views_of(run, std::slice::from_ref(&sent)).remove(0);

    assert_eq!(seen.handler["headers"][0][1], hex("v"));
    assert_eq!(seen.output.headers[0], sent.headers[0]);
    assert_eq!(seen.dead_letter.headers[0], sent.headers[0]);
}

on_both_logs!(keys_that_differ_only_in_invalid_utf8_are_two_sessions);
fn keys_that_differ_only_in_invalid_utf8_are_two_sessions(run: Runner) {
    let sent = [[0xff, 0xfe], [0xff, 0xfd]].map(|key| Record::of("").keyed(key));
    let outcome = run(&Config::new(probe().always("sleep_ms", 2000)), &sent);

    let calls = outcome.mill.calls();
    let mut sessions: Vec<_> = calls.iter().map(|call| &call.session).collect();
    sessions.sort();
    assert_eq!(sessions, ["fffd", "fffe"]);
    assert_eq!(most_at_once(&calls), 2);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_handler_sees_where_and_when_its_record_was_written() {
    let job = Job::new(2);
    let time = wall_clock_ms() - 60_000;
    let sent = [turn("a", 0).on(1), turn("a", 1).on(1).at(time)];
    let outcome = job.run(&Config::new(probe().always("describe", true)), &sent);

    let seen = outcome.clean_outputs()[1].json();
    let origin = json!({"topic": job.input, "partition": 1, "offset": 1});
    assert_eq!(seen["origin"], origin);
    assert_eq!(seen["timestamp_ms"], time);
}
