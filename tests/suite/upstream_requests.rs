//! A granted request and its response, through `http.send` and `wasi:http` alike.

use crate::support::*;

fn get() -> Record {
    requesting("a", json!({"url": "http://api/"}))
}

through_both_interfaces!(a_request_and_its_response_pass_whole);
fn a_request_and_its_response_pass_whole(interface: Interface) {
    let mock = Mock::new(|request| {
        let echo = Reply::new(201, request.body.clone()).header("x-answer", "42");
        echo.streamed(StreamEnd::Finish)
    });
    let body = "héllo ".repeat(20_000);
    let request = json!({
        "method": "PUT",
        "url": "http://api/notes/7?lang=de",
        "headers": [["X-Tag", "a"], ["x-tag", "b"]],
        "body": body,
    });
    let outcome = run_local(&calling(&mock, interface()), &[requesting("a", request)]);

    let requests = mock.requests();
    let sent = only(&requests);
    assert_eq!(
        (&*sent.method, &*sent.target),
        ("PUT", "/v1/notes/7?lang=de")
    );
    assert_eq!(sent.header("x-tag"), "a,b");
    assert_eq!(sent.header("host"), mock.address.to_string());
    assert!(sent.header("user-agent").starts_with("wasmill/"));
    assert!(sent.body == body);
    let response = only(outcome.clean_outputs()).json();
    assert_eq!(response["status"], 201);
    let headers = response["headers"].as_array().unwrap();
    assert!(headers.contains(&json!(["x-answer", "42"])), "{headers:?}");
    assert!(response["body"] == body);
}

through_both_interfaces!(the_path_and_query_are_added_to_the_upstreams);
fn the_path_and_query_are_added_to_the_upstreams(interface: Interface) {
    let mock = Mock::ok();
    let config = calling(&mock, interface()).upstream("api", "url", mock.url("/v1/?version=2"));
    let cases = [
        ("http://api/", "/v1/?version=2"),
        ("https://API/a.b/c%20d/", "/v1/a.b/c%20d/?version=2"),
        ("http://api/a?q=../1", "/v1/a?version=2&q=../1"),
        ("http://api/a?Version=3&q=1", "/v1/a?version=2&q=1"),
    ];
    let records = cases.map(|(url, _)| requesting("a", json!({"url": url})));
    run_local(&config, &records).clean_outputs();

    let targets: Vec<_> = mock.requests().into_iter().map(|r| r.target).collect();
    assert_eq!(targets, cases.map(|(_, target)| target));
}

through_both_interfaces!(calls_in_turn_share_an_instance_and_a_connection);
fn calls_in_turn_share_an_instance_and_a_connection(interface: Interface) {
    let mock = Mock::ok();
    let stage = interface().always("describe", true);
    let request = |method| json!({"method": method, "url": "http://api/"});
    let records = ["GET", "POST"].repeat(10).into_iter();
    let records: Vec<_> = records.map(|m| requesting("a", request(m))).collect();
    let outcome = run_local(&calling(&mock, stage), &records);

    assert_eq!(outcome.clean_outputs()[19].json()["instance_calls"], 20);
    let mut connections: Vec<_> = mock.requests().iter().map(|r| r.connection).collect();
    connections.sort();
    connections.dedup();
    // A request can be made a moment before the last one's connection is back in the pool.
    assert!(connections.len() <= 3, "{connections:?}");
}

through_both_interfaces!(hundreds_of_slow_calls_wait_at_once);
fn hundreds_of_slow_calls_wait_at_once(interface: Interface) {
    let mock = Mock::new(|_| Reply::status(200).after(Duration::from_secs(3600)));
    let stage = interface().untraced().set("timeout", "1h");
    let config = calling(&mock, stage.always("http.url", "http://api/"));
    let mill = local(&config).records(&round_robin(300, 1)).start();
    mill.wait_until("300 open requests", || mock.count() == 300);
}

#[test]
fn wasi_http_streams_both_bodies() {
    let mock = Mock::new(|_| Reply::new(200, vec![b'x'; 8 * MIB]).streamed(StreamEnd::Stall));
    let stage = wasi_probe().set("memory", "4MiB");
    let request = json!({"method": "POST", "url": "http://api/", "body": "y".repeat(5000)});
    let outcome = run_local(&calling(&mock, stage), &[requesting("a", request)]);

    let sent = &mock.requests()[0];
    assert_eq!(sent.header("transfer-encoding"), "chunked");
    assert_eq!(sent.body.len(), 5000);
    // The response never ends, so the plugin can only have run out of room by reading it as it came.
    assert_dead_letter(only(&outcome.dead_letters), 2, "memory limit");
}

through_both_interfaces!(a_response_over_the_limit_fails_permanently);
fn a_response_over_the_limit_fails_permanently(interface: Interface) {
    let body = |bytes| Reply::new(200, "x".repeat(bytes));
    let mock = Mock::scripted([
        body(2049),
        body(2049).streamed(StreamEnd::Stall),
        body(2048),
    ]);
    let config = calling(&mock, interface()).upstream("api", "max_response", "2KiB");
    let outcome = run_local(&config, &[get(), get(), get()]);

    assert_eq!(outcome.dead_letters.len(), 2);
    for letter in &outcome.dead_letters {
        assert_dead_letter(letter, 1, "2.0 KiB; raise its max_response");
    }
    assert_eq!(only(&outcome.outputs).json()["body"], "x".repeat(2048));
}

through_both_interfaces!(a_response_that_breaks_off_is_retried_and_never_taken_for_whole);
fn a_response_that_breaks_off_is_retried_and_never_taken_for_whole(interface: Interface) {
    let cut = Reply::new(200, "the first half").streamed(StreamEnd::Break);
    let mock = Mock::scripted([cut, Reply::new(200, "all of it")]);
    let outcome = run_local(&calling(&mock, interface()), &[get()]);

    assert_eq!(only(outcome.clean_outputs()).json()["body"], "all of it");
    assert_eq!(attempts(&outcome.mill.calls()), [1, 2]);
    outcome.mill.assert_says("the upstream \"api\" broke off");
}

through_both_interfaces!(the_stages_timeout_ends_a_wait_for_the_head_or_the_body);
fn the_stages_timeout_ends_a_wait_for_the_head_or_the_body(interface: Interface) {
    let mock = Mock::scripted([
        Reply::status(200).after(Duration::from_secs(3600)),
        Reply::new(200, "and then").streamed(StreamEnd::Stall),
    ]);
    let stage = interface().set("timeout", "1s").set("retry.attempts", 2);
    let outcome = run_local(&calling(&mock, stage), &[get()]);

    assert_dead_letter(only(&outcome.dead_letters), 2, "timed out after 1s");
    assert_eq!(mock.count(), 2);
}

through_both_interfaces!(a_request_over_a_limit_is_refused_unsent);
fn a_request_over_a_limit_is_refused_unsent(interface: Interface) {
    let mock = Mock::ok();
    let long = json!({"url": format!("http://api/{}", "x".repeat(17_000))});
    let heavy = json!({"url": "http://api/", "headers": [["x-a", "x".repeat(40_000)]]});
    let records = [long, heavy].map(|request| requesting("a", request));
    let outcome = run_local(&calling(&mock, interface()), &records);

    assert_eq!(outcome.dead_letters.len(), 2);
    assert_dead_letter(&outcome.dead_letters[0], 1, "limit of 16384 bytes");
    assert_eq!(mock.count(), 0);
}

#[test]
fn a_call_cannot_send_requests_without_end() {
    let mock = Mock::ok();
    let endless = requesting("a", json!({"url": "http://api/", "times": 20_000}));
    let outcome = run_local(&calling(&mock, probe().set("timeout", "1h")), &[endless]);

    assert_dead_letter(only(&outcome.dead_letters), 1, "limit of 10000 requests");
    assert_eq!(mock.count(), 10_000);
}
