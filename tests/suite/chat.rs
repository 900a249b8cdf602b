//! The chat examples in `configs/` do what their comments say.

use crate::deliver::expected_signature;
use crate::llm::{prompt, saying};
use crate::support::*;

fn sample(config: &str) -> Invocation {
    let [config, input] =
        [config, "chat.jsonl"].map(|name| repository().join("configs").join(name));
    Invocation::new()
        .args(["run".into(), config, "--input".into(), input])
        .args(["--brokers", &closed_address()])
}

#[track_caller]
fn assert_nine_sent_one_handed_off_and_one_dead(mill: &Mill) {
    let printed = mill.printed();
    let count = |topic| printed.iter().filter(|r| r.topic == topic).count();
    let counts = ["chat.sent", "chat.handoff", "chat.dlq"].map(count);
    assert_eq!((counts, printed.len()), ([9, 1, 1], 11), "{printed:#?}");
}

#[test]
fn the_template_chat_answers_with_no_network() {
    let mill = sample("chat.toml").exits_with(0);

    assert_nine_sent_one_handed_off_and_one_dead(&mill);
    assert_eq!(mill.total("retries"), 1);
    let values = mill.printed().into_iter().map(|record| record.json());
    let to_bo = values.filter(|value| value["session"] == "bo");
    assert_eq!(
        to_bo.map(|v| v["reply"].clone()).collect::<Vec<_>>(),
        [
            "Hello, bo! How can I help?",
            "I have started your refund.",
            "Your order is on its way.",
            "You are welcome, bo.",
        ]
    );
}

#[test]
fn the_llm_chat_prompts_with_each_sessions_own_turns_and_delivers_signed_replies() {
    const SECRET: &str = "whsec_YSBzZWNyZXQgZm9yIHRoaXMgdGVzdCBhbG9uZQ==";
    let model = Mock::new(|request| saying(&format!("reply {}", prompt(request).len() / 2)));
    let hook = Mock::scripted([500, 200].map(Reply::status));
    let mill = sample("chat-llm.toml")
        .env("LLM_URL", model.url("/v1"))
        .env("LLM_KEY", "sk-of-this-test")
        .env("WEBHOOK_URL", hook.url("/hooks"))
        .env("WEBHOOK_SECRET", SECRET)
        .exits_with(0);

    assert_nine_sent_one_handed_off_and_one_dead(&mill);
    let asked = model.requests();
    assert_eq!(asked.len(), 9, "a failed delivery does not ask again");
    assert_eq!(asked[0].header("authorization"), "Bearer sk-of-this-test");
    let is_adas_last = |lines: &Vec<String>| lines.last().unwrap().ends_with("Great, thanks!");
    let lines = asked.iter().map(prompt).find(is_adas_last).unwrap();
    assert!(lines[0].starts_with("system: You are the support assistant"));
    assert_eq!(
        lines[1..],
        [
            "user: Hello there",
            "assistant: reply 1",
            "user: Where is my parcel?",
            "assistant: reply 2",
            "user: Great, thanks!",
        ]
    );

    assert_eq!(hook.count(), 10);
    for delivery in hook.requests() {
        assert_eq!(delivery.target, "/hooks");
        assert!(delivery.record().json()["reply"].is_string());
        let expected = expected_signature(SECRET, &delivery);
        assert_eq!(delivery.header("webhook-signature"), expected);
    }
}
