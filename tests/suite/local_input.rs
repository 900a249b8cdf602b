//! `run --input`: lines in, records out, and no Kafka.

use std::io::ErrorKind;
use std::net::TcpListener;

use crate::support::*;

fn pass_through() -> Config {
    Config::new(probe())
}

fn values(invocation: Invocation) -> Vec<String> {
    let outcome = Outcome::of_local(invocation);
    outcome.clean_outputs().iter().map(Record::text).collect()
}

#[test]
fn the_chat_sample_has_one_retry_and_one_dead_letter() {
    let configs = repository().join("configs");
    let outcome = Outcome::of_local(
        Invocation::new()
            .args(["run".into(), configs.join("chat.toml")])
            .args(["--input".into(), configs.join("chat.jsonl")])
            .args(["--brokers", &closed_address()]),
    );
    assert_eq!(outcome.mill.total("retries"), 1);
    assert_eq!(only(&outcome.dead_letters).topic, "chat.dlq");
    let printed = outcome.mill.printed();
    let count = |topic| printed.iter().filter(|r| r.topic == topic).count();
    assert_eq!(["chat.sent", "chat.handoff"].map(count), [9, 1]);
}

#[test]
fn lines_come_from_a_file_or_from_stdin() {
    let from_file = offline("run", &pass_through())
        .file("lines.txt", "one\ntwo\n")
        .args(["--input", "lines.txt"]);
    let from_stdin = local(&pass_through()).stdin("one\ntwo\n");
    for invocation in [from_file, from_stdin] {
        assert_eq!(values(invocation), ["one", "two"]);
    }
}

#[test]
fn a_byte_order_mark_line_endings_and_blank_lines_are_not_data() {
    let run = local(&pass_through()).stdin("\u{feff}one\r\n\r\n\n two \r\nlast");
    assert_eq!(values(run), ["one", " two ", "last"]);
}

#[test]
fn empty_input_prints_nothing() {
    let mill = local(&pass_through()).exits_with(0);
    assert_eq!(mill.total("read"), 0);
    assert_eq!(mill.stdout(), "");
}

#[test]
fn records_print_with_text_as_strings_and_other_bytes_in_base64() {
    let sent = [Record::of("é"), Record::of([0xff])];
    let stdout = run_local(&pass_through(), &sent).mill.stdout();
    let fields = |line| {
        let record: Value = serde_json::from_str(line).unwrap();
        json!(["topic", "partition", "offset", "key", "value"].map(|field| &record[field]))
    };
    let expected = json!([
        ["local.out", 0, 0, null, "é"],
        ["local.out", 0, 1, null, {"base64": "/w=="}],
    ]);
    assert_eq!(stdout.lines().map(fields).collect::<Value>(), expected);
}

#[test]
fn lines_are_keyed_by_the_key_option_or_else_by_the_json_session() {
    let config = pass_through().pipeline("session", "json:/session");
    let key_seen = |args: &[&str]| {
        let line = r#"{"session": "s", "user": {"id": 7}, "probe": {"describe": true}}"#;
        let outcome = Outcome::of_local(local(&config).args(args).stdin(line));
        only(outcome.clean_outputs()).json()["key"].take()
    };
    assert_eq!(key_seen(&["--key", "/user/id"]), hex("7"));
    assert_eq!(key_seen(&[]), hex("s"));
}

#[test]
fn every_field_of_a_record_is_optional() {
    let run = local(&pass_through()).args(["--format", "records"]);
    let outcome = Outcome::of_local(run.stdin("{}\n{\"value\": \"v\"}\n"));
    let outputs = outcome.clean_outputs().iter();
    let pairs: Vec<_> = outputs.map(|r| (r.key.clone(), r.value.clone())).collect();
    assert_eq!(pairs, [(None, None), (None, Some("v".into()))]);
}

#[test]
fn printed_records_can_be_read_back() {
    let sent = Record::of([0xff]).keyed([0xfe]).with_header("h", "1");
    let printed = run_local(&pass_through(), std::slice::from_ref(&sent));
    let again = local(&pass_through()).args(["--format", "records"]);
    let outcome = Outcome::of_local(again.stdin(printed.mill.stdout()));
    let output = only(outcome.clean_outputs());
    assert_eq!((&output.key, &output.value), (&sent.key, &sent.value));
    assert_eq!(output.headers[0], sent.headers[0]);
}

#[test]
fn a_malformed_record_is_reported_with_its_line() {
    let run = local(&pass_through()).args(["--format", "records"]);
    let mill = run.stdin("{}\n\n{}\nnot a record\n").exits_with(1);
    mill.assert_says("stdin:4");
}

#[test]
fn a_line_that_is_not_utf8_is_reported_with_the_way_to_send_bytes() {
    let mill = local(&pass_through()).stdin(b"one\n\xff\n").exits_with(1);
    mill.assert_says("stdin:2");
    mill.assert_says("--format records");
}

#[test]
fn a_missing_input_file_is_bad_usage() {
    let run = offline("run", &pass_through()).args(["--input", "absent.jsonl"]);
    run.exits_with(2).assert_says("absent.jsonl");
}

#[test]
fn the_configured_broker_is_never_contacted() {
    let broker = TcpListener::bind("127.0.0.1:0").unwrap();
    broker.set_nonblocking(true).unwrap();
    let config = pass_through().brokers(&broker.local_addr().unwrap().to_string());
    assert_eq!(values(local(&config).stdin("one\n")), ["one"]);
    assert_eq!(broker.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_line_that_is_not_utf8_is_refused_by_number_after_the_earlier_ones_have_run() {
    let mill = local(&pass_through())
        .stdin(b"fine\ncaf\xe9\n")
        .exits_with(1);
    mill.assert_says("stdin:2: the line is not UTF-8");
    assert_eq!(mill.total("committed"), 1);
}
