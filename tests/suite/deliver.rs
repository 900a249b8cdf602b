//! `builtin:deliver`, and the signature that the host adds for it.

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::hmac;

use crate::support::*;

/// The secret of the Standard Webhooks test vector.
const SECRET: &str = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";

fn signature(secret: &str, id: &str, timestamp: &str, body: &[u8]) -> String {
    let key = BASE64_STANDARD.decode(&secret["whsec_".len()..]).unwrap();
    let signed = [format!("{id}.{timestamp}.").as_bytes(), body].concat();
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), &signed);
    format!("v1,{}", BASE64_STANDARD.encode(tag))
}

/// What a receiver that holds `secret` expects.
pub fn expected_signature(secret: &str, request: &Request) -> String {
    let [id, timestamp] = ["webhook-id", "webhook-timestamp"].map(|name| request.header(name));
    signature(secret, &id, &timestamp, &request.body)
}

#[test]
fn the_value_goes_byte_for_byte_to_exactly_the_upstreams_url() {
    for path in ["/hooks", "/hooks/", "/", "/hooks?team=7"] {
        let mock = Mock::ok();
        let stage = Stage::new("deliver", "builtin:deliver").granted("app");
        let config = Config::new(stage).upstream("app", "url", mock.url(path));
        let outcome = run_local(&config.without_output(), &[Record::of(*b"{ \xff")]);

        assert!(outcome.mill.printed().is_empty());
        let requests = mock.requests();
        let sent = only(&requests);
        assert_eq!((&*sent.method, &*sent.target), ("POST", path));
        assert_eq!(sent.body, &b"{ \xff"[..]);
        assert_eq!(sent.header("content-type"), "application/json");
        assert_eq!(sent.header("webhook-signature"), "");
    }
}

#[test]
fn each_attempt_is_signed_as_the_standard_says_and_keeps_its_idempotency_key() {
    let (id, body) = ("msg_p5jXN8AQM9LWM0D4loKWxJek", br#"{"test": 2432232314}"#);
    let vector = "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=";
    assert_eq!(signature(SECRET, id, "1614265330", body), vector);

    let mock = Mock::scripted([500, 408, 204].map(Reply::status));
    let stage = deliverer().set("settings.receipt", true);
    let config = calling(&mock, stage).upstream("api", "sign", SECRET);
    let outcome = run_local(&config, &turns("a", 0..2));

    let requests = mock.requests();
    for request in &requests {
        let expected = expected_signature(SECRET, request);
        assert_eq!(request.header("webhook-signature"), expected);
        let signed_at: u64 = request.header("webhook-timestamp").parse().unwrap();
        assert!(wall_clock().as_secs().abs_diff(signed_at) < DEADLINE.as_secs());
    }
    let receipts = outcome.clean_outputs();
    let [first, second] = [0, 1].map(|n| receipts[n].json()["id"].as_str().unwrap().to_owned());
    assert_ne!(first, second);
    for name in ["idempotency-key", "webhook-id"] {
        let keys: Vec<_> = requests.iter().map(|r| r.header(name)).collect();
        assert_eq!(keys, [&*first, &first, &first, &second]);
    }
    outcome.mill.assert_never_prints(&SECRET["whsec_".len()..]);
}

through_both_interfaces!(any_plugins_request_is_signed_with_each_secret);
fn any_plugins_request_is_signed_with_each_secret(interface: Interface) {
    let (mock, secrets) = (
        Mock::ok(),
        [SECRET, "whsec_dGhlIG5leHQgc2VjcmV0IGluIGxpbmUh"],
    );
    let config = calling(&mock, interface()).upstream("api", "sign", secrets);
    let own = json!([["webhook-signature", "v1,AAAA"], ["webhook-timestamp", "1"]]);
    let body = "x".repeat(5000);
    let request = json!({"method": "POST", "url": "http://api/", "headers": own, "body": body});
    run_local(&config, &[requesting("a", request)]).clean_outputs();

    let requests = mock.requests();
    let sent = only(&requests);
    let expected = secrets.map(|secret| expected_signature(secret, sent));
    assert_eq!(sent.header("webhook-signature"), expected.join(" "));
    assert!(sent.body == body && !sent.header("webhook-id").is_empty());
    assert_ne!(sent.header("webhook-timestamp"), "1");
}

#[test]
fn a_receivers_refusal_is_a_dead_letter_with_its_words() {
    let mock = Mock::new(|_| Reply::new(422, "no such\ncustomer"));
    let outcome = run_local(&calling(&mock, deliverer()), &[turn("a", 0)]);
    assert_dead_letter(only(&outcome.dead_letters), 1, "HTTP 422: no such customer");
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_delivery_that_a_crash_cuts_short_is_repeated_with_the_same_key() {
    let hang = Reply::status(200).after(Duration::from_secs(3600));
    let (job, mock) = (Job::new(1), Mock::scripted([hang, Reply::status(200)]));
    job.send(turns("a", 0..2));
    let config = calling(&mock, deliverer()).quick_failover(Protocol::Classic);
    let crashing = job.start(&config);
    crashing.wait_until("the first delivery", || mock.count() == 1);
    crashing.kill();
    job.drain(&config);

    let requests = mock.requests();
    let delivered: Vec<_> = requests.iter().map(Request::record).collect();
    assert_eq!(labels(&delivered), ["a/0", "a/0", "a/1"]);
    let key = |n: usize| requests[n].header("idempotency-key");
    assert!(key(0) == key(1) && key(1) != key(2));
}
