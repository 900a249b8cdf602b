//! For drills: delays or fails attempts on purpose, and otherwise passes the message on unchanged.

use std::time::Duration;

use serde::Deserialize;
use wasmill_sdk::{Failure, Message, Output, Result};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    rate: Share,
    delay_ms: u64,
    fail_first: Option<FailFirst>,
}

#[derive(Default, Deserialize)]
#[serde(try_from = "f64")]
struct Share(f64);

impl TryFrom<f64> for Share {
    type Error = String;

    fn try_from(share: f64) -> Result<Self, String> {
        if !(0.0..=1.0).contains(&share) {
            return Err(format!(
                "{share} is not between 0 and 1; for 10%, write 0.1"
            ));
        }
        Ok(Self(share))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FailFirst {
    attempts: u32,
    #[serde(default)]
    containing: String,
}

wasmill_sdk::stage!(inject);

fn inject(message: &Message, settings: &Settings) -> Result<Output> {
    if settings.delay_ms > 0 {
        std::thread::sleep(Duration::from_millis(settings.delay_ms));
    }
    if let Some(FailFirst {
        attempts,
        containing,
    }) = &settings.fail_first
        && message.attempt() <= *attempts
        && String::from_utf8_lossy(message.value().unwrap_or_default()).contains(containing)
    {
        return Err(Failure::transient("injected fault (fail_first)"));
    }
    let Share(rate) = settings.rate;
    if rate > 0.0 && draw(&message.id(), message.attempt()) < rate {
        return Err(Failure::transient("injected fault (rate)"));
    }
    Ok(Output::keep())
}

/// A number in `0.0..1.0`. It is a hash, so that a replay meets the same faults.
fn draw(id: &str, attempt: u32) -> f64 {
    let hash = id.bytes().fold(
        mix(attempt.into()),
        |hash, byte| mix(hash ^ u64::from(byte)),
    );
    (hash >> 11) as f64 / (1u64 << 53) as f64
}

/// One step of SplitMix64.
fn mix(seed: u64) -> u64 {
    let mut bits = seed.wrapping_add(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use wasmill_sdk::testing::Stage;

    use super::*;

    /// Which of 10,000 messages fail on that attempt.
    fn failures(rate: f64, attempt: u32) -> Vec<u32> {
        let stage = Stage::new(inject, &format!(r#"{{"rate":{rate}}}"#)).unwrap();
        let fails = |id: &u32| {
            let outcome = stage.handle(
                &Message::null()
                    .with_id(id.to_string())
                    .with_attempt(attempt),
            );
            matches!(outcome, Err(Failure::Transient { .. }))
        };
        (0..10_000).filter(fails).collect()
    }

    #[test]
    fn any_value_passes_byte_for_byte() {
        let stage = Stage::new(inject, "{}").unwrap();
        for message in [Message::new(*b"\xff\0"), Message::new(""), Message::null()] {
            assert_eq!(
                stage.handle(&message).unwrap()[0].value.as_deref(),
                message.value()
            );
        }
    }

    #[test]
    fn the_rate_is_met_repeatably_and_afresh_on_each_attempt() {
        let first = failures(0.1, 1);
        assert!((900..1100).contains(&first.len()), "{}", first.len());
        assert_eq!(first, failures(0.1, 1));
        let twice = failures(0.1, 2)
            .iter()
            .filter(|id| first.contains(id))
            .count();
        assert!((60..140).contains(&twice), "{twice}");
        assert_eq!(
            (failures(0.0, 1).len(), failures(1.0, 1).len()),
            (0, 10_000)
        );
    }

    #[test]
    fn only_the_first_attempts_at_a_marked_value_fail() {
        let stage = Stage::new(
            inject,
            r#"{"fail_first":{"attempts":2,"containing":"flaky"}}"#,
        )
        .unwrap();
        let passes = |value: &str, attempt| {
            stage
                .handle(&Message::new(value).with_attempt(attempt))
                .is_ok()
        };
        assert_eq!(
            [1, 2, 3].map(|attempt| passes("so flaky", attempt)),
            [false, false, true]
        );
        assert!(passes("steady", 1));
    }

    #[test]
    fn a_delay_is_waited_out() {
        let start = Instant::now();
        Stage::new(inject, r#"{"delay_ms":20}"#)
            .unwrap()
            .handle(&Message::null())
            .unwrap();
        assert!(start.elapsed() >= Duration::from_millis(20));
    }

    #[test]
    fn bad_settings_are_refused() {
        let refusal = |settings| Stage::new(inject, settings).unwrap_err();
        assert!(refusal(r#"{"delay":5}"#).contains("unknown field `delay`"));
        assert_eq!(
            refusal(r#"{"rate":10}"#),
            "setting `rate`: 10 is not between 0 and 1; for 10%, write 0.1"
        );
    }
}
