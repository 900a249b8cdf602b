//! Labels a message by the first rule with a keyword in its text, and may route or drop it.

mod words;

use serde::Deserialize;
use wasmill_sdk::{Message, Object, Output, Pointer, Result};
use words::{Keyword, Words};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    #[serde(default = "text_field")]
    field: Pointer,
    #[serde(default = "label_field")]
    into: Pointer,
    rules: Vec<Rule>,
    #[serde(default = "other")]
    default: String,
}

fn text_field() -> Pointer {
    Pointer::field("text")
}

fn label_field() -> Pointer {
    Pointer::field("label")
}

fn other() -> String {
    "other".into()
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    label: String,
    keywords: Vec<Keyword>,
    route: Option<String>,
    #[serde(default)]
    drop: bool,
}

wasmill_sdk::stage!(label);

fn label(message: &Message, settings: &Settings) -> Result<Option<Output>> {
    let mut object: Object = message.json()?;
    // Null is how a classifier says "none of these", so it matches no rule.
    let text = object.get_at(&settings.field).and_then(|field| {
        if field.is_null() {
            Some("".into())
        } else {
            field.as_str()
        }
    });
    let words = Words::new(
        &text.ok_or_else(|| format!("the field {} is missing or not text", settings.field))?,
    );

    let rule = settings
        .rules
        .iter()
        .find(|rule| rule.keywords.iter().any(|keyword| words.contain(keyword)));
    if rule.is_some_and(|rule| rule.drop) {
        return Ok(None);
    }
    object.set_at(
        &settings.into,
        rule.map_or(&settings.default, |rule| &rule.label),
    )?;
    let output = Output::json(&object)?;
    Ok(Some(match rule.and_then(|rule| rule.route.as_ref()) {
        Some(route) => output.route(route),
        None => output,
    }))
}

#[cfg(test)]
mod tests {
    use wasmill_sdk::Failure;
    use wasmill_sdk::testing::{Emitted, Stage};

    use super::*;

    const SETTINGS: &str = r#"{"rules": [
        {"label": "spam", "keywords": ["prize"], "drop": true},
        {"label": "handoff", "keywords": ["Real Person"], "route": "people"},
        {"label": "greeting", "keywords": ["hi", "grüezi"]}
    ]}"#;

    fn handle(value: &str) -> Result<Vec<Emitted>> {
        Stage::new(label, SETTINGS)
            .unwrap()
            .handle(&Message::new(value))
    }

    #[test]
    fn the_first_rule_with_a_whole_keyword_wins() {
        for (text, label, route) in [
            ("Oh, HI!", "greeting", None),
            ("GRÜEZI", "greeting", None),
            ("hi, a real   person please", "handoff", Some("people")),
            ("this real personality", "other", None),
            ("", "other", None),
        ] {
            let outputs = handle(&format!(r#"{{"text":"{text}"}}"#)).unwrap();
            assert_eq!(
                outputs[0].text(),
                format!(r#"{{"text":"{text}","label":"{label}"}}"#)
            );
            assert_eq!(outputs[0].route.as_deref(), route);
        }
    }

    #[test]
    fn a_rule_can_drop_the_message() {
        assert_eq!(handle(r#"{"text":"hi, claim a prize"}"#), Ok(vec![]));
    }

    #[test]
    fn fields_can_be_chosen_and_the_rest_stay_intact() {
        let stage = Stage::new(
            label,
            r#"{"field":"/m/body","into":"/m/kind","default":"?","rules":[]}"#,
        )
        .unwrap();
        let outputs = stage
            .handle(&Message::new(
                r#"{"z":18446744073709551616,"m":{"body":"x"},"a":1.0}"#,
            ))
            .unwrap();
        assert_eq!(
            outputs[0].text(),
            r#"{"z":18446744073709551616,"m":{"body":"x","kind":"?"},"a":1.0}"#
        );
    }

    #[test]
    fn null_gets_the_default_label() {
        let outputs = handle(r#"{"text":null}"#).unwrap();
        assert_eq!(outputs[0].text(), r#"{"text":null,"label":"other"}"#);
    }

    #[test]
    fn a_value_without_text_fails_permanently() {
        assert_eq!(
            handle(r#"{"text":5}"#),
            Err(Failure::permanent("the field /text is missing or not text"))
        );
    }

    #[test]
    fn bad_settings_are_refused() {
        let refusal = |settings| Stage::new(label, settings).unwrap_err();
        assert!(refusal(r#"{"rules":[],"feild":"/a"}"#).contains("unknown field `feild`"));
        assert!(refusal(r#"{"rules":[{"words":[]}]}"#).contains("unknown field `words`"));
        assert_eq!(
            refusal(r#"{"rules":[{"label":"a","keywords":["?!"]}]}"#),
            r#"setting `rules[0].keywords[0]`: the keyword "?!" has no letter or digit"#
        );
    }
}
