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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_short_source_is_refused_or_parsed_without_loss() {
        const LETTERS: [char; 5] = ['{', '}', '/', '~', 'é'];
        let (mut sources, mut fields) = (vec![String::new()], 0);
        for _ in 0..7 {
            sources = sources
                .iter()
                .flat_map(|source| LETTERS.map(|next| format!("{source}{next}")))
                .collect();
            for source in &sources {
                let Ok(Template(parts)) = Template::try_from(source.clone()) else {
                    assert!(source.contains(['{', '}']), "{source}");
                    continue;
                };
                let written = parts.iter().map(|part| match part {
                    Part::Text(text) => text.replace('{', "{{").replace('}', "}}"),
                    Part::Field(field) => {
                        fields += 1;
                        format!("{{{field}}}")
                    }
                });
                assert_eq!(written.collect::<String>(), *source);
            }
        }
        assert!(fields > 100);
    }
}
