//! Text with `{/pointer}` placeholders.

use serde::Deserialize;
use wasmill_sdk::{Object, Pointer, Result};

/// Parsed along with the settings, so a mistake stops the stage from starting.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Template(Vec<Part>);

enum Part {
    Text(String),
    Field(Pointer),
}

impl Template {
    pub fn render(&self, object: &Object) -> Result<String> {
        let mut rendered = String::new();
        for part in &self.0 {
            match part {
                Part::Text(text) => rendered.push_str(text),
                Part::Field(field) => {
                    let value = object
                        .get_at(field)
                        .ok_or_else(|| format!("the template's field {field} is missing"))?;
                    rendered.push_str(&value.to_text());
                }
            }
        }
        Ok(rendered)
    }
}

impl TryFrom<String> for Template {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        let mut parts = Vec::new();
        let mut rest = source.as_str();
        while let Some(brace) = rest.find(['{', '}']) {
            let (text, braced) = rest.split_at(brace);
            if braced.starts_with("{{") || braced.starts_with("}}") {
                parts.push(Part::Text(rest[..=brace].into()));
                rest = &braced[2..];
                continue;
            }
            let placeholder = braced
                .strip_prefix('{')
                .and_then(|open| open.split_once('}'));
            let (field, after) =
                placeholder.ok_or("a brace has no partner; write {{ or }} for the brace itself")?;
            parts.extend([Part::Text(text.into()), Part::Field(field.parse()?)]);
            rest = after;
        }
        parts.push(Part::Text(rest.into()));
        Ok(Self(parts))
    }
}
