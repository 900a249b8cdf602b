//! The stage's settings.

use serde::Deserialize;
use serde_json::{Map, Value};
use wasmill_sdk::Pointer;

use crate::history::Budget;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub model: String,
    pub system: Option<String>,
    #[serde(default)]
    pub options: Options,
    #[serde(default)]
    pub history_bytes: Budget,
    #[serde(default = "llm")]
    pub upstream: String,
    #[serde(default = "text_field")]
    pub field: Pointer,
    #[serde(default = "reply_field")]
    pub into: Pointer,
    #[serde(default = "apology")]
    pub refusal_reply: String,
}

fn llm() -> String {
    "llm".into()
}

fn text_field() -> Pointer {
    Pointer::field("text")
}

fn reply_field() -> Pointer {
    Pointer::field("reply")
}

fn apology() -> String {
    "Sorry, I cannot help with that.".into()
}

/// Further fields of the request, passed on as they are, since each server has its own.
#[derive(Default, Deserialize)]
#[serde(try_from = "Map<String, Value>")]
pub struct Options(pub Map<String, Value>);

impl TryFrom<Map<String, Value>> for Options {
    type Error = String;

    fn try_from(options: Map<String, Value>) -> Result<Self, String> {
        let reserved = ["model", "messages", "stream", "tools"];
        match reserved.iter().find(|name| options.contains_key(**name)) {
            Some(name) => Err(format!("`{name}` cannot be an option; remove it")),
            None => Ok(Self(options)),
        }
    }
}
