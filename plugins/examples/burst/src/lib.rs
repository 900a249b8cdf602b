//! Merges a burst of quick chat messages into one turn, so that a bot answers once.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use wasmill_sdk::{Message, Output, Result, Timer, state, timers};

const TURN: &str = "turn";
const QUIET: &str = "quiet";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    /// The pause that ends a turn.
    #[serde(with = "humantime_serde")]
    quiet: Duration,
    /// Ends the turn of someone who never pauses, which also bounds the state.
    max_messages: u32,
}

#[derive(Deserialize)]
struct Chat {
    session: String,
    text: String,
}

#[derive(Default, Deserialize, Serialize)]
struct Turn {
    session: String,
    text: String,
    messages: u32,
}

wasmill_sdk::stage!(collect, on_timer = fall_quiet);

fn collect(message: &Message, settings: &Settings) -> Result<Option<Output>> {
    let chat: Chat = message.json()?;
    let turn = state::update(TURN, |turn: &mut Turn| {
        if turn.messages > 0 {
            turn.text.push('\n');
        }
        turn.session = chat.session;
        turn.text.push_str(&chat.text);
        turn.messages += 1;
    })?;
    if turn.messages >= settings.max_messages {
        timers::cancel(QUIET);
        return end_turn();
    }
    // This replaces the pending timer, so each message starts the pause afresh.
    timers::set(QUIET, settings.quiet, &())?;
    Ok(None)
}

fn fall_quiet(_: &Timer) -> Result<Option<Output>> {
    end_turn()
}

fn end_turn() -> Result<Option<Output>> {
    state::take::<Turn>(TURN)?
        .as_ref()
        .map(Output::json)
        .transpose()
}

#[cfg(test)]
mod tests {
    use wasmill_sdk::testing::{Emitted, Stage};

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn stage() -> Stage {
        Stage::with_timers(collect, fall_quiet, r#"{"quiet":"2s","max_messages":3}"#).unwrap()
    }

    fn texts(outputs: Result<Vec<Emitted>>) -> Vec<String> {
        outputs
            .unwrap()
            .iter()
            .map(|output| output.json::<Turn>().text)
            .collect()
    }

    fn say(stage: &Stage, session: &str, text: &str) -> Vec<String> {
        let chat = format!(r#"{{"session":"{session}","text":"{text}"}}"#);
        texts(stage.handle(&Message::new(chat).with_session(session)))
    }

    #[test]
    fn each_message_restarts_its_own_sessions_pause() {
        let stage = stage();
        say(&stage, "ada", "hi");
        say(&stage, "bo", "hello");
        assert_eq!(texts(stage.advance(SECOND)), [""; 0]);
        assert_eq!(say(&stage, "ada", "anyone?"), [""; 0]);
        assert_eq!(texts(stage.advance(SECOND)), ["hello"]);
        assert_eq!(texts(stage.advance(SECOND)), ["hi\nanyone?"]);
    }

    #[test]
    fn a_full_turn_ends_at_once_and_the_next_starts_empty() {
        let stage = stage();
        let turns = ["a", "b", "c", "d"].map(|text| say(&stage, "ada", text));
        assert_eq!(turns.concat(), ["a\nb\nc"]);
        assert_eq!(texts(stage.advance(2 * SECOND)), ["d"]);
    }
}
