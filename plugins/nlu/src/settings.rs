//! The settings as they are written, and their checks.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use wasmill_sdk::Pointer;

use crate::slots::Slots;
use crate::words::Words;

const DEFAULT_OUT_OF_SCOPE: &str = "oos";
/// The model numbers its classes in 16 bits, and training time grows with their square.
const MAX_INTENTS: usize = 10_000;

const INTENT_SHAPE: &str = r#"an intent is written as `greet.examples = ["hello", "hi"]`"#;
const SLOT_SHAPE: &str = r#"a slot is written as `size.values = ["small", "large"]`"#;

/// `intents` and `slots` stay unparsed here, since only the instance that trains needs them.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    intents: Value,
    slots: Option<Value>,
    out_of_scope: Option<String>,
    #[serde(default = "cross_validated_threshold")]
    threshold: f32,
    #[serde(default = "text_field")]
    pub field: Pointer,
}

fn cross_validated_threshold() -> f32 {
    0.22
}

fn text_field() -> Pointer {
    Pointer::field("text")
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct Intent {
    pub examples: Vec<String>,
    #[serde(default)]
    pub slots: Slots,
}

impl Settings {
    pub fn threshold(&self) -> Result<f32, String> {
        if !(0.0..=1.0).contains(&self.threshold) {
            return Err("setting `threshold`: it must be from 0 to 1".into());
        }
        Ok(self.threshold)
    }

    pub fn slots(&self) -> Result<Slots, String> {
        match &self.slots {
            Some(slots) => {
                table_or_toml(slots, SLOT_SHAPE).map_err(|why| format!("setting `slots`: {why}"))
            }
            None => Ok(Slots::new()),
        }
    }

    /// The intents by name, and the examples that are out of scope.
    pub fn intents(&self) -> Result<(BTreeMap<String, Intent>, Vec<String>), String> {
        let refuse = |why: String| format!("setting `intents`: {why}");
        let mut intents: BTreeMap<String, Intent> =
            table_or_toml(&self.intents, INTENT_SHAPE).map_err(refuse)?;
        for (name, intent) in &intents {
            check_examples(name, &intent.examples).map_err(refuse)?;
        }

        let name = self.out_of_scope.as_deref().unwrap_or(DEFAULT_OUT_OF_SCOPE);
        let out_of_scope = match intents.remove(name) {
            Some(intent) if intent.slots.is_empty() => intent.examples,
            Some(_) => {
                return Err(refuse(format!(
                    "`{name}` is out of scope, so it can have no slots; put them in `settings.slots`"
                )));
            }
            None if self.out_of_scope.is_none() => Vec::new(),
            None => {
                return Err(format!(
                    "setting `out_of_scope`: no intent is named `{name}`"
                ));
            }
        };
        if !(1..=MAX_INTENTS).contains(&intents.len()) {
            return Err(refuse(format!(
                "it needs 1 to {MAX_INTENTS} intents, each a table that holds `examples`, and has {}",
                intents.len()
            )));
        }
        Ok((intents, out_of_scope))
    }
}

fn check_examples(intent: &str, examples: &[String]) -> Result<(), String> {
    if examples.is_empty() {
        return Err(format!("`{intent}` has no examples"));
    }
    match examples.iter().find(|text| Words::new(text).is_empty()) {
        Some(text) => Err(format!("the example {text:?} of `{intent}` has no word")),
        None => Ok(()),
    }
}

fn table_or_toml<T: DeserializeOwned>(setting: &Value, shape: &str) -> Result<T, String> {
    let parsed = match setting {
        Value::String(path) if path.ends_with(".toml") && !path.contains('\n') => {
            Err(format!("to read a file, write \"${{file:{path}}}\""))
        }
        Value::String(text) => parse_toml(text),
        Value::Object(_) => serde_path_to_error::deserialize(setting).map_err(|e| e.to_string()),
        _ => Err("it must be a table, or a string of TOML".into()),
    };
    // serde's "expected a sequence" does not show what to write instead.
    parsed.map_err(|why| match why.contains("invalid type") {
        true => format!("{why}; {shape}"),
        false => why,
    })
}

fn parse_toml<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    // `${file:}` drops a final "\n", which leaves half of a CRLF.
    toml::from_str(text.trim_end()).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        let line = 1 + text.bytes().take(offset).filter(|&b| b == b'\n').count();
        format!("line {line}: {}", error.message())
    })
}
