//! Durable timers that belong to this stage and the message's session.
//!
//! Changes stand only if the call succeeds. A timer fires once, after every record of its session
//! that was in the log when it fell due, and goes to the `on_timer` handler of [`stage!`](crate::stage).

use std::ops::Deref;
use std::time::Duration;

use serde::Serialize;

use crate::{Message, Result, host, json};

/// Sets a timer that carries `value` as JSON, in place of a pending one of that name.
pub fn set<T: Serialize + ?Sized>(name: &str, delay: Duration, value: &T) -> Result<()> {
    Ok(json::lend(value, |bytes| set_bytes(name, delay, bytes))?)
}

/// Like [`set`], with exactly these bytes.
pub fn set_bytes(name: &str, delay: Duration, value: &[u8]) {
    host::timers::set(name, host::whole_ms(delay), value);
}

/// Cancels the timer called `name`, if one is pending.
pub fn cancel(name: &str) {
    host::timers::cancel(name);
}

/// A timer that has fired. It is also a [`Message`], with the timer's value, the session and key
/// of the message that set it, and no headers or origin.
pub struct Timer {
    pub(crate) name: String,
    pub(crate) message: Message,
}

impl Timer {
    /// The name that it was set with.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl Deref for Timer {
    type Target = Message;

    fn deref(&self) -> &Message {
        &self.message
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Emitted, Stage};
    use crate::{Failure, Output};

    const SECOND: Duration = Duration::from_secs(1);

    /// The value is a timer's name, and its delay in seconds or null to cancel it.
    fn schedule(message: &Message) -> Result<()> {
        let (name, seconds): (&str, Option<u32>) = message.json()?;
        match seconds {
            Some(seconds) => set(name, SECOND * seconds, &seconds)?,
            None => cancel(name),
        }
        match name {
            "unset" => Err("told to".into()),
            _ => Ok(()),
        }
    }

    fn ring(timer: &Timer) -> Result<Output> {
        assert_eq!((timer.origin(), timer.headers()), (None, vec![]));
        match timer.name() {
            "flaky" if timer.attempt() == 1 => return Err(Failure::transient("told to")),
            "broken" => return Err("told to".into()),
            "repeat" => set("repeat", SECOND, &1)?,
            _ => {}
        }
        Ok(Output::keep())
    }

    fn scheduled(values: &[&str]) -> Stage {
        let stage = Stage::with_timers(schedule, ring, "{}").unwrap();
        for value in values {
            let message = Message::new(*value).with_session("ada").with_key("k");
            let outcome = stage.handle(&message.with_header("h", "1"));
            assert_eq!(outcome.is_err(), value.contains("unset"));
        }
        stage
    }

    fn delays_fired(stage: &Stage, seconds: u32) -> Vec<u32> {
        stage
            .advance(SECOND * seconds)
            .unwrap()
            .iter()
            .map(Emitted::json)
            .collect()
    }

    #[test]
    fn timers_fire_once_and_the_earliest_first() {
        let stage = scheduled(&[r#"["a",600]"#, r#"["b",40]"#, r#"["c",30]"#]);
        assert_eq!(delays_fired(&stage, 29), [0; 0]);
        assert_eq!(delays_fired(&stage, 11), [30, 40]);
        assert_eq!(stage.pending_timers("ada"), ["a"]);
        assert_eq!(delays_fired(&stage, 9000), [600]);
    }

    #[test]
    fn a_replaced_cancelled_or_uncommitted_timer_does_not_fire() {
        let stage = scheduled(&[
            r#"["a",1]"#,
            r#"["a",2]"#,
            r#"["b",3]"#,
            r#"["b",null]"#,
            r#"["unset",4]"#,
        ]);
        assert_eq!(delays_fired(&stage, 9), [2]);
    }

    #[test]
    fn a_timer_can_set_another_and_both_have_the_first_key() {
        let outputs = scheduled(&[r#"["repeat",2]"#]).advance(SECOND * 3).unwrap();
        let keys: Vec<_> = outputs
            .into_iter()
            .map(|output| output.key.unwrap())
            .collect();
        assert_eq!(keys, [b"k", b"k"]);
    }

    #[test]
    fn only_a_transient_failure_leaves_the_timer_pending() {
        let stage = scheduled(&[r#"["broken",1]"#, r#"["flaky",2]"#]);
        assert_eq!(
            stage.advance(SECOND * 5),
            Err(Failure::permanent("told to"))
        );
        assert_eq!(
            stage.advance(Duration::ZERO),
            Err(Failure::transient("told to"))
        );
        assert_eq!(delays_fired(&stage, 0), [2]);
    }

    #[test]
    fn a_timer_with_no_handler_fails_permanently() {
        let stage = Stage::new(schedule, "{}").unwrap();
        stage
            .handle(&Message::new(r#"["a",1]"#).with_session("ada"))
            .unwrap();
        let reason = r#"the timer "a" fired, but this plugin has no timer handler"#;
        assert_eq!(stage.advance(SECOND), Err(Failure::permanent(reason)));
    }
}
