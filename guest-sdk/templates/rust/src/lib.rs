use serde::Deserialize;
use wasmill_sdk::{Message, Object, Output, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    greeting: String,
}

wasmill_sdk::stage!(greet);

fn greet(message: &Message, settings: &Settings) -> Result<Output> {
    let mut chat: Object = message.json()?;
    let name: String = chat.get("session").ok_or("it has no session")?.parse()?;
    chat.set("text", &format!("{}, {name}!", settings.greeting))?;
    Output::json(&chat)
}
