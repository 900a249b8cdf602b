//! Writes a text field from a template, which another field chooses.

mod template;

use std::collections::BTreeMap;

use serde::Deserialize;
use template::Template;
use wasmill_sdk::{Message, Object, Output, Pointer, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    #[serde(default = "label_field")]
    by: Pointer,
    #[serde(default = "reply_field")]
    into: Pointer,
    #[serde(default)]
    templates: BTreeMap<String, Template>,
    default: Option<Template>,
}

fn label_field() -> Pointer {
    Pointer::field("label")
}

fn reply_field() -> Pointer {
    Pointer::field("reply")
}

wasmill_sdk::stage!(render);

fn render(message: &Message, settings: &Settings) -> Result<Output> {
    let mut object: Object = message.json()?;
    let choice = object.get_at(&settings.by);
    let chosen = choice.and_then(|choice| settings.templates.get(&*choice.to_text()));
    let template = chosen.or(settings.default.as_ref()).ok_or_else(|| {
        let found = choice.map_or("missing", |choice| choice.source());
        format!(
            "{} is {found}, which has no template, and there is no default",
            settings.by
        )
    })?;
    let text = template.render(&object)?;
    object.set_at(&settings.into, &text)?;
    Output::json(&object)
}

#[cfg(test)]
mod tests {
    use wasmill_sdk::Failure;
    use wasmill_sdk::testing::Stage;

    use super::*;

    fn handle(settings: &str, value: &str) -> Result<String> {
        let outputs = Stage::new(render, settings)
            .unwrap()
            .handle(&Message::new(value))?;
        Ok(outputs[0].text().into())
    }

    #[test]
    fn the_chosen_template_is_filled_and_the_rest_stay_intact() {
        let settings = r#"{"templates":{"order":"{/user/name}: {{{/n}}}"},"default":"?"}"#;
        let fields = r#""n":18446744073709551616,"label":"order","user":{"name":"\"Ada\" {/n}"}"#;
        assert_eq!(
            handle(settings, &format!("{{{fields}}}")).unwrap(),
            format!(r#"{{{fields},"reply":"\"Ada\" {{/n}}: {{18446744073709551616}}"}}"#)
        );
    }

    #[test]
    fn the_default_serves_any_other_choice() {
        let settings = r#"{"by":"/code","into":"/text","templates":{"404":"lost"},"default":"?"}"#;
        assert_eq!(
            handle(settings, r#"{"code":404}"#).unwrap(),
            r#"{"code":404,"text":"lost"}"#
        );
        assert_eq!(
            handle(settings, r#"{"code":500}"#).unwrap(),
            r#"{"code":500,"text":"?"}"#
        );
        assert_eq!(handle(settings, "{}").unwrap(), r#"{"text":"?"}"#);
    }

    #[test]
    fn a_missing_template_or_field_fails_permanently() {
        let settings = r#"{"templates":{"a":"{/name}"}}"#;
        let no_template = r#"/label is "b", which has no template, and there is no default"#;
        assert_eq!(
            handle(settings, r#"{"label":"b"}"#),
            Err(Failure::permanent(no_template))
        );
        let no_field = "the template's field /name is missing";
        assert_eq!(
            handle(settings, r#"{"label":"a"}"#),
            Err(Failure::permanent(no_field))
        );
    }

    #[test]
    fn bad_settings_are_refused() {
        let refusal = |settings| Stage::new(render, settings).unwrap_err();
        assert!(refusal(r#"{"template":{}}"#).contains("unknown field `template`"));
        assert!(refusal(r#"{"default":"{/a"}"#).contains("a brace has no partner"));
        assert!(refusal(r#"{"default":"a}"}"#).contains("a brace has no partner"));
        assert_eq!(
            refusal(r#"{"templates":{"a":"{name}"}}"#),
            r#"setting `templates.a`: "name" is not a JSON pointer; write "/name""#
        );
    }
}
