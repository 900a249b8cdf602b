//! The benchmarks' stage, written as a user would write it.

mod chat;

use chat::Chat;
use serde::Deserialize;
use wasmill_sdk::{Failure, Message, Output, Result};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    wait_ms: u64,
    /// One first attempt in so many fails. 0 for none.
    fail_every: u64,
}

wasmill_sdk::stage!(measure);

fn measure(message: &Message, settings: &Settings) -> Result<Output> {
    let chat = Chat::measure(message, settings.wait_ms)?;
    if chat.seq.checked_rem(settings.fail_every) == Some(0) && message.attempt() == 1 {
        return Err(Failure::transient("a first attempt"));
    }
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
