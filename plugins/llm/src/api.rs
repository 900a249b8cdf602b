//! The request for a chat completion.

use serde::Serialize;
use serde_json::{Map, Value};
use wasmill_sdk::Result;
use wasmill_sdk::http::Request;

use crate::history::History;
use crate::settings::Settings;

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    messages: Vec<Turn<'a>>,
    #[serde(flatten)]
    options: &'a Map<String, Value>,
}

#[derive(Serialize)]
#[serde(tag = "role", content = "content", rename_all = "lowercase")]
enum Turn<'a> {
    System(&'a str),
    User(&'a str),
    Assistant(&'a str),
}

pub fn request(settings: &Settings, history: &History, text: &str) -> Result<Request> {
    let mut messages = Vec::from_iter(settings.system.as_deref().map(Turn::System));
    for exchange in history.exchanges() {
        messages.extend([
            Turn::User(&exchange.user),
            Turn::Assistant(&exchange.assistant),
        ]);
    }
    messages.push(Turn::User(text));
    Request::post(format!("http://{}/chat/completions", settings.upstream)).json(&Body {
        model: &settings.model,
        messages,
        options: &settings.options.0,
    })
}
