//! The config's JSON Schema, for editors. The loader stays the judge: the schema knows keys and
//! types, but no ranges, since a variable may stand for any value.

mod keys;
mod test_keys;
#[cfg(test)]
mod tests;

use serde_json::{Map, Value, json};

struct Key {
    name: &'static str,
    kind: Kind,
    description: &'static str,
    is_required: bool,
}

#[derive(Clone, Copy)]
enum Kind {
    Text,
    Duration,
    Size,
    /// From 1, or a string that holds such a number.
    Count,
    /// From 0, and never a string.
    Number,
    Flag,
    /// A string, a number or a boolean.
    Scalar,
    Anything,
    Choice(&'static [&'static str]),
    List(&'static Kind),
    /// A table whose keys the user chooses.
    Named(&'static Kind),
    /// A table with the keys of all these lists.
    Table(&'static [&'static [Key]]),
    Either(&'static Kind, &'static Kind),
}

const fn key(name: &'static str, kind: Kind, description: &'static str) -> Key {
    Key {
        name,
        kind,
        description,
        is_required: false,
    }
}

const fn required(name: &'static str, kind: Kind, description: &'static str) -> Key {
    Key {
        is_required: true,
        ..key(name, kind, description)
    }
}

/// In draft 7, the newest that every TOML editor reads.
pub fn json_schema() -> Value {
    let mut schema = keys::CONFIG.schema();
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "A wasmill config".into();
    schema
}

impl Kind {
    fn schema(self) -> Value {
        let placeholder = json!({"type": "string", "pattern": r"\$\{"});
        match self {
            Self::Text => json!({"type": "string"}),
            Self::Duration => json!({"anyOf": [{"type": "string"}, {"const": 0}]}),
            Self::Size => json!({"type": ["string", "number"]}),
            Self::Count => json!({"type": ["integer", "string"], "minimum": 1}),
            Self::Number => json!({"type": "integer", "minimum": 0}),
            Self::Flag => json!({"type": ["boolean", "string"]}),
            Self::Scalar => json!({"type": ["string", "number", "boolean"]}),
            Self::Anything => json!({}),
            Self::Choice(words) => json!({"anyOf": [{"enum": words}, placeholder]}),
            Self::List(item) => json!({"type": "array", "items": item.schema()}),
            Self::Named(value) => json!({"type": "object", "additionalProperties": value.schema()}),
            Self::Either(first, second) => json!({"anyOf": [first.schema(), second.schema()]}),
            Self::Table(lists) => {
                let keys = || lists.iter().copied().flatten();
                let properties: Map<_, _> =
                    keys().map(|key| (key.name.into(), key.schema())).collect();
                let required: Vec<_> = keys()
                    .filter(|key| key.is_required)
                    .map(|key| key.name)
                    .collect();
                json!({
                    "type": "object",
                    "properties": properties,
                    "required": required,
                    "additionalProperties": false,
                })
            }
        }
    }
}

impl Key {
    fn schema(&self) -> Value {
        let mut schema = self.kind.schema();
        schema["description"] = self.description.into();
        schema
    }
}
