//! The host adds an upstream's secrets, and neither a plugin nor the log ever shows them.

use crate::support::*;

const KEY: &str = "sk-live/4f9a8b7c6d5e";
const URL_TOKEN: &str = "T0123456789abcdefghij";

/// Quotes the whole request, as error pages do, in a header and in small pieces of body.
fn echo(status: u16) -> Mock {
    Mock::new(move |request| {
        let values = request.headers.values().map(|v| v.to_str().unwrap());
        let quoted = format!("{} {}", request.target, Vec::from_iter(values).join(" "));
        let reply = Reply::new(status, quoted.clone()).header("x-echo", &quoted);
        reply.streamed(StreamEnd::Finish)
    })
}

fn run_with_secrets(mock: &Mock, stage: Stage, request: Value) -> Outcome {
    let config = calling(mock, stage)
        .upstream("api", "url", "${API_URL}")
        .upstream("api", "headers.authorization", "Bearer ${API_KEY}")
        .upstream("api", "headers.x-api-key", "written-in-the-config")
        .upstream("api", "headers.accept", "application/json");
    let command = local(&config)
        .env("API_URL", mock.url(&format!("/hooks/{URL_TOKEN}")))
        .env("API_KEY", KEY)
        .env(
            "WASMILL_LOG",
            "trace,cranelift=off,wasmtime=off,regalloc2=off",
        );
    let outcome = Outcome::of_local(command.records(&[requesting("a", request)]));
    for secret in [KEY, URL_TOKEN, "written-in-the-config"] {
        outcome.mill.assert_never_prints(secret);
    }
    outcome
}

through_both_interfaces!(the_upstream_gets_its_secrets_and_an_echo_of_them_is_masked);
fn the_upstream_gets_its_secrets_and_an_echo_of_them_is_masked(interface: Interface) {
    let mock = echo(200);
    let own = json!([["authorization", "Bearer mine"], ["range", "bytes=0-3"]]);
    let request = json!({"url": "http://api/", "headers": own});
    let outcome = run_with_secrets(&mock, interface(), request);

    let requests = mock.requests();
    let sent = only(&requests);
    assert_eq!(sent.target, format!("/hooks/{URL_TOKEN}"));
    assert_eq!(sent.header("authorization"), format!("Bearer {KEY}"));
    assert_eq!(sent.header("x-api-key"), "written-in-the-config");
    assert_eq!(sent.header("range"), "");

    // The output is all that the plugin saw.
    let seen = only(outcome.clean_outputs()).json();
    let masked = format!("Bearer {}", "*".repeat(KEY.len()));
    for part in [&seen["body"], &seen["headers"]].map(Value::to_string) {
        assert!(part.contains(&masked), "{part}");
        assert!(part.contains("application/json"), "{part}");
    }
}

#[test]
fn a_dead_letter_that_quotes_the_upstream_holds_no_secret() {
    let request = json!({"url": "http://api/", "fail_on_status": true});
    let outcome = run_with_secrets(&echo(403), probe(), request);
    assert_dead_letter(only(&outcome.dead_letters), 1, "HTTP 403: /hooks/****");
}

through_both_interfaces!(a_compressed_response_in_which_a_secret_could_hide_is_withheld);
fn a_compressed_response_in_which_a_secret_could_hide_is_withheld(interface: Interface) {
    let mock = Mock::new(|_| Reply::new(200, "opaque").header("content-encoding", "gzip"));
    let request = json!({"url": "http://api/", "headers": [["accept-encoding", "gzip"]]});
    let outcome = run_with_secrets(&mock, interface(), request);

    assert_eq!(only(&mock.requests()).header("accept-encoding"), "identity");
    assert_dead_letter(only(&outcome.dead_letters), 1, "compressed its response");
}

#[test]
fn one_upstreams_secrets_never_go_to_another() {
    let (mock, other) = (Mock::ok(), Mock::ok());
    let config = Config::new(probe().set("upstreams", ["api", "other"]))
        .upstream("api", "url", mock.url(""))
        .upstream("api", "headers.authorization", KEY)
        .upstream("other", "url", other.url(""));
    let records = ["http://api/", "http://other/"].map(|url| requesting("a", json!({"url": url})));
    run_local(&config, &records).clean_outputs();

    assert_eq!(only(&mock.requests()).header("authorization"), KEY);
    assert_eq!(only(&other.requests()).header("authorization"), "");
}
