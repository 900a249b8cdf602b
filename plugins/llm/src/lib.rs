//! Answers a message with an OpenAI-compatible chat model, which also sees the session's earlier turns.

mod api;
mod errors;
mod history;
mod reply;
mod settings;
#[cfg(test)]
mod tests;

use history::History;
use reply::Reply;
use settings::Settings;
use wasmill_sdk::{Message, Object, Output, RawJson, Result};

wasmill_sdk::stage!(answer);

fn answer(message: &Message, settings: &Settings) -> Result<Output> {
    let mut object: Object = message.json()?;
    let text = object.get_at(&settings.field).and_then(RawJson::as_str);
    let text =
        text.ok_or_else(|| format!("the field {} is missing or not text", settings.field))?;

    let mut history = History::load(message, settings.history_bytes)?;
    let reply = ask(&text, &mut history, settings, message.attempt())?;
    // A refused message would taint every later prompt of its session.
    if !reply.is_refusal() {
        history.push(&text, &reply.text);
    }
    history.save()?;

    object.set_at(&settings.into, &reply.text)?;
    object.set("finish_reason", &reply.finish_reason)?;
    object.set("usage", &reply.usage)?;
    Output::json(&object)
}

/// Only the server can count tokens, so the history shrinks until it accepts the prompt.
fn ask(text: &str, history: &mut History, settings: &Settings, attempt: u32) -> Result<Reply> {
    loop {
        let response = api::request(settings, history, text)?.send_unchecked()?;
        if !errors::is_overflow(&response) {
            return Reply::read(&errors::check(response, attempt)?, &settings.refusal_reply);
        }
        if history.is_empty() {
            let cause = response.failure();
            return Err(format!(
                "the message is too long for the model, even with no history: {}",
                cause.reason()
            )
            .into());
        }
        history.forget_older_half();
    }
}
