//! The whole stage, from its settings to its output.

use serde_json::{Value, json};
use wasmill_sdk::Failure;
use wasmill_sdk::testing::Stage;

use super::*;
use crate::model::MAX_TEXT_BYTES;

const SHOP: &str = r#"
[greeting]
examples = ["hello", "hi there", "good morning", "hey, how are you", "good evening"]

[order_status]
examples = [
    "where is my order",
    "has my package shipped yet",
    "track my delivery",
    "when will my parcel arrive",
    "what is the status of order 1234",
]
slots.order = { pattern = 'order #?(\d+)' }

[refund]
examples = [
    "I want my money back",
    "please refund my purchase",
    "how do I return this item",
    "can I get a refund",
    "it came broken and I would like to send it back",
]

[opening_hours]
examples = [
    "when do you open",
    "what are your opening hours",
    "are you open on Sunday",
    "what time does the shop close",
    "how late is the store open today",
]

[handoff]
examples = [
    "let me talk to a human",
    "I need a real person",
    "connect me to customer service",
    "can I speak with someone",
    "get me your manager",
]
"#;

fn stage(settings: Value) -> Stage {
    Stage::new(understand, &settings.to_string()).unwrap()
}

fn ask(stage: &Stage, text: &str) -> Value {
    let message = Message::new(json!({ "text": text }).to_string());
    stage.handle(&message).unwrap()[0].json()
}

#[track_caller]
fn assert_intents(stage: &Stage, cases: &[(&str, Option<&str>)]) {
    let answers = cases.iter().map(|&(text, want)| (ask(stage, text), want));
    let wrong: Vec<_> = answers
        .filter(|(answer, want)| answer["intent"].as_str() != *want)
        .map(|(answer, _)| answer.to_string())
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn five_examples_are_enough_for_paraphrases() {
    assert_intents(
        &stage(json!({ "intents": SHOP })),
        &[
            ("Hello there!", Some("greeting")),
            ("hi", Some("greeting")),
            ("morning", Some("greeting")),
            ("where's my package?", Some("order_status")),
            ("my delivery has not arrived", Some("order_status")),
            ("I'd like to be refunded", Some("refund")),
            ("give me back my money", Some("refund")),
            ("refnd please", Some("refund")),
            ("is the shop open tomorrow", Some("opening_hours")),
            ("when do you close", Some("opening_hours")),
            ("I want to speak to a person", Some("handoff")),
            ("human please", Some("handoff")),
        ],
    );
}

#[test]
fn nonsense_is_out_of_scope_with_no_examples_of_it() {
    let texts = [
        "",
        "?!",
        "asdf qwerty zxcv",
        "purple elephants dance quietly",
        "who won the world cup in 1998",
        "what is the capital of France",
        "tell me a joke about penguins",
        "今天天气怎么样",
        &"the ".repeat(500),
    ];
    let stage = stage(json!({ "intents": SHOP }));
    assert_intents(&stage, &texts.map(|text| (text, None)));
}

#[test]
fn out_of_scope_examples_turn_away_near_misses() {
    let near_miss = "when does the museum open";
    let without = stage(json!({ "intents": SHOP }));
    assert_intents(&without, &[(near_miss, Some("opening_hours"))]);

    let examples = r#"examples = ["when does the museum close", "is the museum open"]"#;
    for settings in [
        json!({ "intents": format!("{SHOP}[oos]\n{examples}") }),
        json!({ "intents": format!("{SHOP}[other]\n{examples}"), "out_of_scope": "other" }),
    ] {
        let in_scope = ("when does the shop open", Some("opening_hours"));
        assert_intents(&stage(settings), &[(near_miss, None), in_scope]);
    }
}

#[test]
fn a_lone_intent_does_not_match_everything() {
    let stage = stage(json!({ "intents": { "stop": { "examples": ["unsubscribe me"] } } }));
    assert_intents(&stage, &[("unsubscribe", Some("stop")), ("hello", None)]);
}

#[test]
fn an_intent_may_consist_of_filler_words() {
    let help = r#"examples = ["what can you do", "tell me about you", "how do I use you"]"#;
    let stage = stage(json!({ "intents": format!("{SHOP}[help]\n{help}") }));
    assert_intents(&stage, &[("tell me what you can do", Some("help"))]);
}

#[test]
fn the_threshold_is_compared_with_the_confidence() {
    let with = |threshold: f64| {
        let stage = stage(json!({ "intents": SHOP, "threshold": threshold }));
        ask(&stage, "track my parcel")
    };
    let confidence = with(0.0)["confidence"].as_f64().unwrap();
    assert_eq!(with(confidence)["intent"], "order_status");
    let rejected = with(confidence + 0.001);
    assert_eq!(rejected["intent"], Value::Null);
    assert_eq!(rejected["confidence"], confidence);
}

#[test]
fn other_languages_are_understood() {
    let stage = stage(json!({ "intents": {
        "de": { "examples": ["Ich möchte meine Bestellung stornieren", "Bestellung abbrechen"] },
        "ru": { "examples": ["где мой заказ", "когда придёт посылка"] },
        "zh_weather": { "examples": ["今天天气怎么样", "明天会下雨吗", "外面冷不冷"] },
        "zh_ticket": { "examples": ["我想订一张机票", "帮我买火车票", "预订去上海的航班"] },
        "ja": { "examples": ["パスワードを忘れました", "ログインできません"] },
        "ko": { "examples": ["환불하고 싶어요", "돈을 돌려주세요"] },
        "th_price": { "examples": ["อันนี้ราคาเท่าไหร่", "ขอทราบราคาหน่อย"] },
        "th_thanks": { "examples": ["ขอบคุณมากครับ", "ขอบคุณค่ะ"] },
        "yes": { "examples": ["👍", "sure"] },
    }}));
    assert_intents(
        &stage,
        &[
            ("BESTELLUNGEN STORNIEREN", Some("de")),
            ("Где моя посылка?", Some("ru")),
            ("明天天气好吗", Some("zh_weather")),
            ("请帮我订机票", Some("zh_ticket")),
            ("ﾊﾟｽﾜｰﾄﾞがわからない", Some("ja")),
            ("환불해 주세요", Some("ko")),
            ("เสื้อราคาเท่าไร", Some("th_price")),
            ("ขอบคุณนะ", Some("th_thanks")),
            ("👍🏽", Some("yes")),
            ("他的猫喜欢吃鱼", None),
            ("แมวชอบกินปลา", None),
            ("ねこがすきです", None),
        ],
    );
}

#[test]
fn list_slots_take_the_first_and_longest_whole_phrase() {
    let stage = stage(json!({ "intents": SHOP, "slots": { "city": {
        "values": ["York", "New York Mills", "Zürich", "北京"],
        "synonyms": { "NYC": ["New York", "the big apple"] },
    }}}));
    for (text, city) in [
        ("to new york, not York", Some("NYC")),
        ("New York Mills", Some("New York Mills")),
        ("the big york", Some("York")),
        ("nyc", Some("NYC")),
        ("ZURICH", Some("Zürich")),
        ("我要去北京玩", Some("北京")),
        ("Yorkshire", None),
    ] {
        assert_eq!(ask(&stage, text)["slots"]["city"].as_str(), city, "{text}");
    }
}

#[test]
fn an_intents_slot_replaces_the_global_one() {
    let slots = "order.pattern = '\\d+'\nemail.pattern = '\\S+@\\S+'";
    let stage = stage(json!({ "intents": SHOP, "slots": slots }));
    for (text, slots) in [
        (
            "where is my 2nd order #７７, asks Al@x.org",
            json!({ "order": "77", "email": "Al@x.org" }),
        ),
        ("where is my 2nd parcel", json!({})),
        ("refund 2 of order 77", json!({ "order": "2" })),
    ] {
        assert_eq!(ask(&stage, text)["slots"], slots, "{text}");
    }
}

#[test]
fn only_the_beginning_of_a_huge_text_is_read() {
    let stage = stage(json!({ "intents": SHOP, "slots": "n.pattern = '\\d'" }));
    let padding = "…".repeat(MAX_TEXT_BYTES);
    let answer = ask(&stage, &format!("hello{padding} refund 7"));
    assert_eq!(answer["intent"], "greeting");
    assert_eq!(answer["slots"], json!({}));
}

#[test]
fn other_fields_stay_intact() {
    let stage = stage(json!({ "intents": SHOP, "field": "/m/body" }));
    let value = r#"{"z":18446744073709551616,"intent":1,"m":{"body":"zzz"}}"#;
    assert_eq!(
        stage.handle(&Message::new(value)).unwrap()[0].text(),
        r#"{"z":18446744073709551616,"intent":null,"m":{"body":"zzz"},"confidence":0.0,"slots":{}}"#
    );
    assert_eq!(
        stage.handle(&Message::new(r#"{"text":"hi"}"#)),
        Err(Failure::permanent(
            "the field /m/body is missing or not text"
        ))
    );
}

#[test]
fn the_model_is_the_same_however_the_intents_are_written() {
    let model = |intents: Value| {
        let settings = serde_json::from_value(json!({ "intents": intents })).unwrap();
        borsh::to_vec(&Model::train(&settings).unwrap()).unwrap()
    };
    let windows = format!("\u{feff}{}", SHOP.replace('\n', "\r\n"));
    let expected = model(SHOP.into());
    assert!(model(windows.trim_end_matches('\n').into()) == expected);
    assert!(model(toml::from_str(SHOP).unwrap()) == expected);
}

#[test]
fn bad_settings_are_explained() {
    let intents = |intents: Value| json!({ "intents": intents });
    let with = |name: &str, value: Value| json!({ "intents": SHOP, name: value });
    let slot = |slot: Value| with("slots", json!({ "s": slot }));
    for (settings, expected) in [
        (json!({}), "missing field `intents`"),
        (intents(json!(7)), "a table, or a string of TOML"),
        (intents(json!("")), "needs 1 to 10000 intents"),
        (intents(json!("a.toml")), r#"write "${file:a.toml}""#),
        (intents(json!("[a]\n[b")), "`intents`: line 2: unclosed"),
        (
            intents(json!("[a]\nexample = []")),
            "line 2: unknown field `example`",
        ),
        (intents(json!("a = 'hi'")), "an intent is written as"),
        (intents(json!("a = ['hi']")), "an intent is written as"),
        (intents(json!("a.examples = []")), "`a` has no examples"),
        (intents(json!("a.examples = ['?']")), "of `a` has no word"),
        (
            intents(json!({ "a": { "examples": ["hi", 1] } })),
            "a.examples[1]: invalid type",
        ),
        (
            intents(json!("[oos]\nexamples = ['a']\nslots.s.values = ['a']")),
            "can have no slots",
        ),
        (with("treshold", json!(1)), "unknown field `treshold`"),
        (with("threshold", json!(20)), "from 0 to 1"),
        (with("out_of_scope", json!("x")), "no intent is named `x`"),
        (slot(json!(["a"])), "a slot is written as"),
        (slot(json!({})), "`slots`: s: a slot needs"),
        (slot(json!({ "values": ["-"] })), r#""-" has no word"#),
        (slot(json!({ "pattern": "(" })), "`(` is not valid"),
        (slot(json!({ "pattern": "a*" })), "matches empty text"),
        (
            slot(json!({ "values": ["a"], "synonyms": { "b": ["A"] } })),
            r#""A" stands for both "a" and "b""#,
        ),
    ] {
        let refusal = Stage::new(understand, &settings.to_string()).unwrap_err();
        assert!(refusal.contains(expected), "{refusal}");
    }
}
