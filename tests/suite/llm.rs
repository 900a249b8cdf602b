//! `builtin:llm` against a mock that answers in the shapes of OpenAI's API.

use crate::support::*;

pub fn completion(message: Value, finish_reason: &str) -> Reply {
    let body = json!({
        "object": "chat.completion",
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {"prompt_tokens": 9, "completion_tokens": 3, "total_tokens": 12},
    });
    Reply::new(200, body.to_string())
}

pub fn saying(text: &str) -> Reply {
    let message = json!({"role": "assistant", "content": text, "refusal": null});
    completion(message, "stop")
}

/// Each message of the request, as `ROLE: CONTENT`.
pub fn prompt(request: &Request) -> Vec<String> {
    let body = request.record().json();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let line = |m: &Value| format!("{}: {}", text(&m["role"]), text(&m["content"]));
    let messages = body["messages"].as_array().unwrap();
    messages.iter().map(line).collect()
}

fn error(status: u16, kind: &str, code: &str) -> Reply {
    let error = json!({"message": "it went wrong", "type": kind, "param": null, "code": code});
    Reply::new(status, json!({"error": error}).to_string())
}

fn asking(mock: &Mock) -> Config {
    let stage = Stage::new("reply", "builtin:llm").set("settings.upstream", "api");
    calling(mock, stage.set("settings.model", "small"))
}

fn conversation(texts: &[&str]) -> Vec<Record> {
    let said = |(seq, text): (usize, &&str)| turn("a", seq).with("text", *text);
    texts.iter().enumerate().map(said).collect()
}

fn field_of_each(outcome: &Outcome, field: &str) -> Vec<Value> {
    let outputs = outcome.clean_outputs().iter();
    outputs.map(|output| output.json()[field].clone()).collect()
}

#[test]
fn a_rate_limit_and_an_empty_reply_are_retried_and_leave_no_trace_in_the_history() {
    let mock = Mock::scripted([
        error(429, "requests", "rate_limit_exceeded").header("retry-after", "1"),
        saying(""),
        saying("one"),
        saying("two"),
    ]);
    let outcome = run_local(&asking(&mock), &conversation(&["1", "2"]));

    assert_eq!(field_of_each(&outcome, "reply"), ["one", "two"]);
    assert_eq!(outcome.outputs[0].json()["usage"]["total_tokens"], 12);
    let requests = mock.requests();
    assert_eq!(requests[0].target, "/v1/chat/completions");
    assert!(requests[1].at - requests[0].at >= Duration::from_secs(1));
    let history = ["user: 1", "assistant: one", "user: 2"];
    assert_eq!(prompt(&requests[3]), history);
}

#[test]
fn an_exhausted_quota_waits_a_minute_and_says_why() {
    let mock = Mock::new(|_| error(429, "insufficient_quota", "credit_balance_exhausted"));
    let mill = local(&asking(&mock)).records(&conversation(&["1"])).start();
    mill.wait_until("the retry", || mill.stderr().contains("retrying"));

    mill.assert_says("the account's quota is used up");
    mill.assert_says("wait=60s");
    assert_eq!(mock.count(), 1);
}

#[test]
fn a_prompt_that_overflows_loses_its_oldest_turns_until_it_fits() {
    let mock = Mock::new(|request| match prompt(request).concat().len() {
        ..40 => saying("ok"),
        _ => error(400, "invalid_request_error", "context_length_exceeded"),
    });
    let essay = "x".repeat(100);
    let outcome = run_local(&asking(&mock), &conversation(&["1", "2", "3", &essay, "4"]));

    assert_eq!(labels(&outcome.outputs), ["a/0", "a/1", "a/2", "a/4"]);
    assert_dead_letter(only(&outcome.dead_letters), 1, "even with no history");
    let last = prompt(&mock.requests().pop().unwrap());
    assert_eq!(last, ["user: 3", "assistant: ok", "user: 4"]);
}

#[test]
fn a_refusal_is_a_reply_that_stays_out_of_the_history() {
    let mock = Mock::scripted([
        completion(json!({"content": null, "refusal": "I will not."}), "stop"),
        completion(json!({"content": "Well, first"}), "content_filter"),
        saying("Hello."),
    ]);
    let outcome = run_local(&asking(&mock), &conversation(&["1", "2", "3"]));

    let replies = ["I will not.", "Sorry, I cannot help with that.", "Hello."];
    assert_eq!(field_of_each(&outcome, "reply"), replies);
    let reasons = ["refusal", "refusal", "stop"];
    assert_eq!(field_of_each(&outcome, "finish_reason"), reasons);
    assert_eq!(prompt(&mock.requests()[2]), ["user: 3"]);
}

#[test]
fn an_error_that_cannot_pass_is_a_dead_letter_at_once() {
    let mock = Mock::scripted([
        error(404, "invalid_request_error", "model_not_found"),
        completion(json!({"content": ""}), "length"),
    ]);
    let outcome = run_local(&asking(&mock), &conversation(&["1", "2"]));

    assert_dead_letter(&outcome.dead_letters[0], 1, "model_not_found");
    assert_dead_letter(&outcome.dead_letters[1], 1, "raise the limit");
    assert_eq!(mock.count(), 2);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_conversation_outlives_its_process() {
    let (job, mock) = (Job::new(1), Mock::new(|_| saying("ok")));
    for record in conversation(&["1", "2"]) {
        job.run(&asking(&mock), &[record]).clean_outputs();
    }
    let history = ["user: 1", "assistant: ok", "user: 2"];
    assert_eq!(prompt(&mock.requests()[1]), history);
}
