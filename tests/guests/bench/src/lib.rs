//! The benchmarks' stage, written as a user would write it: parse, maybe wait, add a field.

use std::borrow::Cow;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use wasmill_sdk::{Message, Output, Result};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    wait_ms: u64,
}

#[derive(Deserialize, Serialize)]
struct Chat<'a> {
    #[serde(borrow)]
    session: Cow<'a, str>,
    seq: u64,
    sent: u64,
    #[serde(borrow)]
    text: Cow<'a, str>,
    #[serde(skip_deserializing)]
    length: usize,
}

wasmill_sdk::stage!(measure);

fn measure(message: &Message, settings: &Settings) -> Result<Output> {
    let mut chat: Chat = message.json()?;
    if settings.wait_ms > 0 {
        std::thread::sleep(Duration::from_millis(settings.wait_ms));
    }
    chat.length = chat.text.len();
    Output::json(&chat)
}

#[cfg(test)]
mod tests {
    use wasmill_sdk::testing::Stage;

    use super::*;

    #[test]
    fn the_length_counts_bytes() {
        let message = Message::new(r#"{"session":"a","seq":1,"sent":2,"text":"é\n"}"#);
        let outputs = Stage::new(measure, "{}").unwrap().handle(&message).unwrap();
        assert_eq!(
            outputs[0].text(),
            r#"{"session":"a","seq":1,"sent":2,"text":"é\n","length":3}"#
        );
    }
}
