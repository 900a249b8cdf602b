//! The benchmarks' stage, with a counter per session in durable state.

#[path = "../../bench/src/chat.rs"]
mod chat;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use chat::Chat;
use serde::{Deserialize, Serialize};
use wasmill_sdk::{Message, Output, Result, Timer, state, timers};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    wait_ms: u64,
    pad_bytes: usize,
    timer_ms: Option<u64>,
}

#[derive(Default, Deserialize, Serialize)]
struct Counter {
    count: u64,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pad: String,
}

/// The JSON of a padded counter, less the padding.
const COUNTER_BYTES: usize = r#"{"count":1,"pad":""}"#.len();

#[derive(Serialize)]
struct Counted<'a> {
    #[serde(flatten)]
    chat: Chat<'a>,
    count: u64,
}

wasmill_sdk::stage!(count, on_timer = ignore);

fn count(message: &Message, settings: &Settings) -> Result<Output> {
    let chat = Chat::measure(message, settings.wait_ms)?;
    let Counter { count, .. } = state::update("counter", |counter: &mut Counter| {
        counter.count += 1;
        if counter.pad.is_empty() && settings.pad_bytes > COUNTER_BYTES {
            counter.pad = noise(message.value(), settings.pad_bytes - COUNTER_BYTES);
        }
    })?;
    if let Some(delay_ms) = settings.timer_ms {
        timers::set_bytes("t", Duration::from_millis(delay_ms), &[]);
    }
    Output::json(&Counted { chat, count })
}

fn ignore(_: &Timer) -> Result<()> {
    Ok(())
}

/// Letters with no pattern, since padding that compresses to nothing would flatter the store.
fn noise(seed: impl Hash, length: usize) -> String {
    let mut hasher = DefaultHasher::new();
    seed.hash(&mut hasher);
    let words = std::iter::repeat_with(|| {
        hasher.write_u8(0);
        hasher.finish().to_le_bytes()
    });
    words
        .flatten()
        .take(length)
        .map(|byte| char::from(b'a' + byte % 26))
        .collect()
}

#[cfg(test)]
mod tests {
    use wasmill_sdk::testing::Stage;

    use super::*;

    #[test]
    fn a_session_is_counted_padded_and_timed() {
        let stage = Stage::with_timers(count, ignore, r#"{"pad_bytes":200,"timer_ms":5}"#).unwrap();
        let message =
            Message::new(r#"{"session":"a","seq":1,"sent":2,"text":"hi"}"#).with_session("a");
        stage.handle(&message).unwrap();
        assert_eq!(
            stage.handle(&message).unwrap()[0].text(),
            r#"{"session":"a","seq":1,"sent":2,"text":"hi","length":2,"count":2}"#
        );
        assert_eq!(
            stage.state::<Counter>("a", "counter").unwrap().pad.len(),
            180
        );
        assert_eq!(stage.pending_timers("a"), ["t"]);
        assert_eq!(stage.advance(Duration::from_millis(5)), Ok(vec![]));
    }
}
