//! Dead-letters a message that lacks a required field, and passes any other on unchanged.

use serde::Deserialize;
use wasmill_sdk::{Failure, Message, Object, Output, Pointer, RawJson, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    #[serde(default)]
    required: Vec<Pointer>,
}

wasmill_sdk::stage!(validate);

fn validate(message: &Message, settings: &Settings) -> Result<Output> {
    let object: Object = message.json()?;
    let is_missing = |field: &&Pointer| object.get_at(field).is_none_or(RawJson::is_null);
    match settings.required.iter().find(is_missing) {
        Some(field) => Err(Failure::permanent(format!(
            "the required field {field} is missing or null"
        ))),
        None => Ok(Output::keep()),
    }
}

#[cfg(test)]
mod tests {
    use wasmill_sdk::testing::Stage;

    use super::*;

    fn stage() -> Stage {
        Stage::new(validate, r#"{"required":["/text","/user/id"]}"#).unwrap()
    }

    #[test]
    fn a_complete_value_passes_byte_for_byte() {
        let value = r#"{ "user": {"id": 0}, "text": "" }"#;
        assert_eq!(
            stage().handle(&Message::new(value)).unwrap()[0].text(),
            value
        );
    }

    #[test]
    fn a_missing_or_null_field_is_named() {
        for value in [r#"{"text":"hi"}"#, r#"{"text":"hi","user":{"id":null}}"#] {
            let expected = Failure::permanent("the required field /user/id is missing or null");
            assert_eq!(stage().handle(&Message::new(value)), Err(expected));
        }
    }

    #[test]
    fn a_value_that_is_no_object_fails_permanently() {
        for message in [Message::new("[]"), Message::new("{"), Message::null()] {
            assert!(matches!(
                stage().handle(&message),
                Err(Failure::Permanent { .. })
            ));
        }
    }

    #[test]
    fn bad_settings_are_refused() {
        let refusal = |settings| Stage::new(validate, settings).unwrap_err();
        assert!(
            refusal(r#"{"require":[]}"#).contains("unknown field `require`, expected `required`")
        );
        assert_eq!(
            refusal(r#"{"required":["text"]}"#),
            r#"setting `required[0]`: "text" is not a JSON pointer; write "/text""#
        );
    }
}
