//! Durable values that belong to this stage and the message's session.
//!
//! A call sees its own writes at once, and they stand only if it succeeds. Using state with no
//! session fails the call permanently, as does a name over 256 bytes, a value over 1 MiB or a
//! session over 4 MiB.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Failure, Result, host, json};

/// The value called `name`, read as JSON. One that is not a `T` is a permanent failure.
pub fn get<T: DeserializeOwned>(name: &str) -> Result<Option<T>> {
    let value = get_bytes(name).map(|bytes| serde_json::from_slice(&bytes));
    value.transpose().map_err(|error| {
        Failure::permanent(format!(
            "the state {name:?} is not the expected JSON: {error}"
        ))
    })
}

/// Stores `value` as JSON.
pub fn set<T: Serialize + ?Sized>(name: &str, value: &T) -> Result<()> {
    Ok(json::lend(value, |bytes| set_bytes(name, bytes))?)
}

/// Changes the value called `name`, which starts as `T::default()`, and returns the new value.
pub fn update<T>(name: &str, change: impl FnOnce(&mut T)) -> Result<T>
where
    T: Default + Serialize + DeserializeOwned,
{
    let mut value = get(name)?.unwrap_or_default();
    change(&mut value);
    set(name, &value)?;
    Ok(value)
}

/// Like [`get`], and deletes the value.
pub fn take<T: DeserializeOwned>(name: &str) -> Result<Option<T>> {
    Ok(get(name)?.inspect(|_| delete(name)))
}

/// Deletes the value called `name`, if there is one.
pub fn delete(name: &str) {
    host::state::delete(name);
}

/// The names of all this session's values.
pub fn names() -> Vec<String> {
    host::state::names()
}

/// The value called `name`, as it is stored.
pub fn get_bytes(name: &str) -> Option<Vec<u8>> {
    host::state::get(name)
}

/// Stores exactly these bytes.
pub fn set_bytes(name: &str, value: &[u8]) {
    host::state::set(name, value);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Stage;
    use crate::{Message, Output};

    fn count(message: &Message) -> Result<Output> {
        let count = update("count", |count: &mut u64| *count += 1)?;
        match message.text()? {
            "fail" => Err(Failure::transient("told to")),
            _ => Output::json(&count),
        }
    }

    fn from(session: &str, value: &str) -> Message {
        Message::new(value).with_session(session)
    }

    fn run(call: impl Fn() -> Result<()> + 'static) -> Result<()> {
        let stage = Stage::new(move |_: &Message| call(), "{}").unwrap();
        stage.handle(&from("ada", "")).map(drop)
    }

    #[test]
    fn each_session_has_its_own() {
        let stage = Stage::new(count, "{}").unwrap();
        let next = |session| stage.handle(&from(session, "")).unwrap()[0].json::<u64>();
        assert_eq!(["ada", "bo", "ada"].map(next), [1, 1, 2]);
    }

    #[test]
    fn a_failed_call_writes_nothing() {
        let stage = Stage::new(count, "{}").unwrap();
        stage.handle(&from("ada", "")).unwrap();
        stage.handle(&from("ada", "fail")).unwrap_err();
        assert_eq!(stage.state("ada", "count"), Some(1));
    }

    #[test]
    fn a_call_sees_its_own_writes() {
        let outcome = run(|| {
            set("a", "x")?;
            set_bytes("b", b"\xff");
            assert_eq!(names(), ["a", "b"]);
            assert_eq!(take("a"), Ok(Some("x".to_owned())));
            assert_eq!(names(), ["b"]);
            get::<u8>("b").map(drop)
        });
        assert!(
            outcome
                .unwrap_err()
                .reason()
                .starts_with(r#"the state "b" is not"#)
        );
    }

    #[test]
    fn no_session_is_a_permanent_failure() {
        let outcome = Stage::new(count, "{}")
            .unwrap()
            .handle(&Message::new("fail"));
        assert_eq!(
            outcome,
            Err(Failure::permanent("state and timers need a session"))
        );
    }

    #[test]
    fn each_limit_is_a_permanent_failure_that_names_it() {
        let write = |name_bytes: usize, value_bytes: usize, values: usize| {
            run(move || {
                for index in 0..values {
                    set_bytes(&index.to_string().repeat(name_bytes), &vec![0; value_bytes]);
                }
                Ok(())
            })
        };
        assert_eq!(write(256, 1 << 20, 3), Ok(()));
        for (outcome, limit) in [
            (write(257, 0, 1), "256 bytes"),
            (write(1, (1 << 20) + 1, 1), "1 MiB"),
            (write(1, 1 << 20, 5), "4 MiB"),
        ] {
            assert!(
                matches!(outcome, Err(Failure::Permanent { reason }) if reason.contains(limit))
            );
        }
    }
}
