//! Reads a stage's settings, with errors worded for the author of a config file.

use serde::Deserialize;
use serde::de::DeserializeOwned;

/// The settings of a handler that takes none.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoSettings {}

pub(crate) fn parse<S: DeserializeOwned>(json: &str) -> Result<S, String> {
    let mut deserializer = serde_json::Deserializer::from_str(json);
    serde_path_to_error::deserialize(&mut deserializer).map_err(|error| {
        let problem = without_position(error.inner());
        match error.path().iter().next() {
            Some(_) => format!("setting `{}`: {problem}", error.path()),
            None => problem,
        }
    })
}

/// The user wrote TOML, so a line and column in the JSON would mislead.
fn without_position(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let position = format!(" at line {} column {}", error.line(), error.column());
    text.strip_suffix(&position).unwrap_or(&text).to_owned()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn an_error_names_the_setting_and_no_position() {
        let error = parse::<BTreeMap<String, Vec<u8>>>(r#"{"sizes":[1,"two"]}"#).unwrap_err();
        assert_eq!(
            error,
            r#"setting `sizes[1]`: invalid type: string "two", expected u8"#
        );
    }

    #[test]
    fn a_handler_without_settings_refuses_any() {
        assert!(parse::<NoSettings>("{}").is_ok());
        let error = parse::<NoSettings>(r#"{"rate":1}"#).err().unwrap();
        assert!(error.contains("unknown field `rate`"), "{error}");
    }
}
