use std::time::Duration;

use serde_json::{Value, json};
use wasmill_sdk::http::{Request, Response};
use wasmill_sdk::testing::Stage;
use wasmill_sdk::{Failure, Message, Result};

use super::answer;

const MODEL: &str = r#"{"model":"m"}"#;

fn completion(message: Value, finish_reason: &str) -> Response {
    let usage =
        json!({"prompt_tokens": 5, "completion_tokens": 2, "total_tokens": 7, "details": {}});
    let body =
        json!({"choices": [{"message": message, "finish_reason": finish_reason}], "usage": usage});
    Response::new(200, body.to_string())
}

fn error(status: u16, error: Value) -> Response {
    Response::new(status, json!({ "error": error }).to_string())
}

fn body(request: &Request) -> Value {
    serde_json::from_slice(&request.body).unwrap()
}

fn prompt(request: &Request) -> Vec<String> {
    let turns = body(request)["messages"].as_array().unwrap().clone();
    turns
        .iter()
        .map(|turn| turn["content"].as_str().unwrap().into())
        .collect()
}

fn last_prompt(stage: &Stage) -> Vec<String> {
    prompt(stage.requests().last().unwrap())
}

/// A model that repeats the message in capitals.
fn shout(request: &Request) -> Result<Response> {
    let content = prompt(request).pop().unwrap().to_uppercase();
    Ok(completion(
        json!({ "content": content, "refusal": null }),
        "stop",
    ))
}

fn shouting(settings: &str) -> Stage {
    Stage::new(answer, settings).unwrap().mock_http(shout)
}

fn always(response: Response) -> Stage {
    Stage::new(answer, MODEL)
        .unwrap()
        .mock_http(move |_| Ok(response.clone()))
}

fn chat(text: &str) -> Message {
    Message::new(json!({ "text": text }).to_string())
}

fn say(stage: &Stage, text: &str) -> Result<Value> {
    Ok(stage.handle(&chat(text).with_session("ada"))?[0].json())
}

#[test]
fn the_reply_and_its_token_counts_are_added() {
    let outputs = shouting(MODEL)
        .handle(&chat("context_length_exceeded"))
        .unwrap();
    assert_eq!(
        outputs[0].json::<Value>(),
        json!({
            "text": "context_length_exceeded",
            "reply": "CONTEXT_LENGTH_EXCEEDED",
            "finish_reason": "stop",
            "usage": {"prompt_tokens": 5, "completion_tokens": 2, "total_tokens": 7},
        })
    );
}

#[test]
fn the_request_has_the_system_prompt_the_sessions_own_turns_and_the_options() {
    let stage =
        shouting(r#"{"model":"m","system":"Be loud.","options":{"max_tokens":9},"upstream":"ai"}"#);
    say(&stage, "a").unwrap();
    stage.handle(&chat("other").with_session("bo")).unwrap();
    say(&stage, "b").unwrap();
    let sent = &stage.requests()[2];
    assert_eq!(sent.url, "http://ai/chat/completions");
    let turns = [
        ("system", "Be loud."),
        ("user", "a"),
        ("assistant", "A"),
        ("user", "b"),
    ];
    let messages = turns.map(|(role, content)| json!({"role": role, "content": content}));
    assert_eq!(
        body(sent),
        json!({"model": "m", "messages": messages, "max_tokens": 9})
    );
}

#[test]
fn the_oldest_exchanges_leave_when_the_budget_is_passed() {
    for (bytes, expected) in [(68, "bBcCd"), (67, "cCd"), (0, "d")] {
        let stage = shouting(&format!(r#"{{"model":"m","history_bytes":{bytes}}}"#));
        for text in ["a", "b", "c", "d"] {
            say(&stage, text).unwrap();
        }
        assert_eq!(last_prompt(&stage).concat(), expected);
    }
}

#[test]
fn the_largest_history_fits_in_state() {
    let stage = shouting(r#"{"model":"m","history_bytes":160000}"#);
    let text = "\u{1}".repeat(79_984);
    say(&stage, &text).unwrap();
    assert_eq!(
        stage.state::<Value>("ada", "history").unwrap()[0]["user"],
        text
    );
}

#[test]
fn each_servers_overflow_shortens_the_history() {
    let vllm = |message| {
        Response::new(
            400,
            json!({"object": "error", "message": message, "code": 400}).to_string(),
        )
    };
    for overflow in [
        error(400, json!({"code": "context_length_exceeded"})),
        error(
            429,
            json!({"code": "rate_limit_exceeded", "message": "Request too large for m"}),
        ),
        error(
            400,
            json!({"code": 400, "type": "exceed_context_size_error"}),
        ),
        error(
            500,
            json!({"code": 500, "type": "exceed_context_size_error"}),
        ),
        vllm("This model's maximum context length is 64 tokens."),
        vllm("max_tokens must be at least 1, got -186."),
        Response::new(413, ""),
    ] {
        let stage = Stage::new(answer, MODEL)
            .unwrap()
            .mock_http(move |request| {
                if prompt(request).concat().len() > 7 {
                    Ok(overflow.clone())
                } else {
                    shout(request)
                }
            });
        for text in ["a", "b", "c", "d", "e"] {
            say(&stage, text).unwrap();
        }
        assert_eq!(last_prompt(&stage).concat(), "cCdDe");

        let outcome = say(&stage, "too long alone");
        assert!(
            matches!(outcome, Err(Failure::Permanent { reason }) if reason.contains("even with no history"))
        );
        assert_eq!(last_prompt(&stage), ["too long alone"]);
        say(&stage, "f").unwrap();
        assert_eq!(last_prompt(&stage).concat(), "cCdDeEf");
    }
}

#[test]
fn a_rate_limit_waits_as_told() {
    let limited =
        error(429, json!({"code": "rate_limit_exceeded"})).with_header("retry-after", "3");
    let outcome = say(&always(limited), "a");
    assert!(
        matches!(outcome, Err(Failure::Transient { after, .. }) if after == Some(Duration::from_secs(3)))
    );
}

#[test]
fn an_exhausted_quota_spreads_the_attempts_over_hours() {
    for exhausted in [
        error(429, json!({"type": "insufficient_quota", "code": null})),
        Response::new(402, ""),
    ] {
        let stage = always(exhausted);
        let minutes = |attempt| match stage.handle(&chat("a").with_attempt(attempt)) {
            Err(Failure::Transient {
                after: Some(wait), ..
            }) => wait.as_secs() / 60,
            other => panic!("{other:?}"),
        };
        assert_eq!([1, 2, 6, 7, u32::MAX].map(minutes), [1, 2, 32, 60, 60]);
    }
}

#[test]
fn a_refusal_is_an_answer_that_is_not_remembered() {
    for (response, reply) in [
        (
            completion(json!({"content": null, "refusal": "No."}), "stop"),
            "No.",
        ),
        (
            completion(json!({"content": "First, you"}), "content_filter"),
            "Sorry, I cannot help with that.",
        ),
    ] {
        let stage = always(response);
        say(&stage, "a").unwrap();
        let output = say(&stage, "b").unwrap();
        assert_eq!(
            [&output["reply"], &output["finish_reason"]],
            [reply, "refusal"]
        );
        assert_eq!(last_prompt(&stage), ["b"]);
    }
}

#[test]
fn a_reply_that_was_cut_short_says_so_and_one_that_never_began_fails_permanently() {
    let cut = |content| {
        say(
            &always(completion(json!({ "content": content }), "length")),
            "a",
        )
    };
    assert_eq!(cut("Once upon").unwrap()["finish_reason"], "length");
    assert!(
        matches!(cut(""), Err(Failure::Permanent { reason }) if reason.contains("token limit"))
    );
}

#[test]
fn an_empty_or_garbled_reply_is_tried_again() {
    for response in [
        completion(json!({"content": " \n"}), "stop"),
        completion(json!({"content": null}), "stop"),
        Response::new(200, r#"{"choices":[]}"#),
        Response::new(200, "<html>"),
    ] {
        assert!(matches!(
            say(&always(response), "a"),
            Err(Failure::Transient { .. })
        ));
    }
}

#[test]
fn an_unknown_model_fails_permanently_in_the_servers_words() {
    let outcome = say(&always(error(404, json!("model 'm' not found"))), "a");
    assert_eq!(
        outcome,
        Err(Failure::permanent(
            r#"HTTP 404: {"error":"model 'm' not found"}"#
        ))
    );
}

#[test]
fn a_value_without_text_is_not_sent() {
    let stage = shouting(MODEL);
    let outcome = stage.handle(&Message::new(r#"{"text":5}"#));
    assert_eq!(
        outcome,
        Err(Failure::permanent("the field /text is missing or not text"))
    );
    assert_eq!(stage.requests(), []);
}

#[test]
fn bad_settings_are_refused() {
    let refusal = |settings| Stage::new(answer, settings).unwrap_err();
    assert_eq!(refusal("{}"), "missing field `model`");
    assert_eq!(
        refusal(r#"{"model":"m","options":{"stream":true}}"#),
        "setting `options`: `stream` cannot be an option; remove it"
    );
    assert_eq!(
        refusal(r#"{"model":"m","history_bytes":160001}"#),
        "setting `history_bytes`: 160001 is more than the limit of 160000"
    );
}
