//! Durations, sizes, counts and rates, each within a range.

use std::num::IntErrorKind;
use std::ops::RangeInclusive;
use std::time::Duration;

use bytesize::ByteSize;

use super::field::Field;
use super::reader::Written;

/// Far below where adding to an `Instant` or setting a timer overflows.
const MAX_DURATION: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// A hundred of humantime's years.
const MAX_LIFETIME: Duration = Duration::from_secs(100 * 31_557_600);

/// More than any duration in range needs. humantime panics on some sums near `u64::MAX` seconds,
/// which take more digits than this.
const MAX_DURATION_DIGITS: usize = 15;

/// One a nanosecond, if the period is a second.
const MAX_RATE_COUNT: u32 = 1_000_000_000;

/// The shortest wait that timers can tell from none.
pub const TICK: Duration = Duration::from_millis(1);

impl Field<'_> {
    pub fn duration(&self, min: Duration) -> Option<Written<Duration>> {
        self.duration_in(min..=MAX_DURATION, r#""250ms" or "5s""#)
    }

    /// How long something stored is kept.
    pub fn lifetime(&self) -> Option<Duration> {
        Some(
            self.duration_in(TICK..=MAX_LIFETIME, r#""24h" or "90d""#)?
                .value,
        )
    }

    fn duration_in(
        &self,
        range: RangeInclusive<Duration>,
        examples: &str,
    ) -> Option<Written<Duration>> {
        let [low, high] = [*range.start(), *range.end()].map(humantime::format_duration);
        let help = format!("write a duration from {low} to {high}, such as {examples}");
        self.parse_scalar("a duration", &help, |text| {
            within(parse_duration(text)?, range)
        })
    }

    /// A number of bytes, with or without a unit.
    pub fn size(&self, range: RangeInclusive<u64>) -> Option<Written<usize>> {
        let [low, high] = [*range.start(), *range.end()].map(ByteSize);
        let help = format!(r#"write a size from {low:.0} to {high:.0}, such as "64MiB""#);
        self.parse_scalar("a size", &help, |text| {
            let size: ByteSize = text.trim().parse().map_err(|_| "not a size")?;
            within(size.as_u64(), range).map(addressable)
        })
    }

    /// The time between two events, from a count and a period.
    pub fn rate(&self) -> Option<Duration> {
        let help = r#"write a count and a period, such as "50/s", "600/m" or "10/5s""#;
        let interval = self.parse_scalar("a rate", help, |text| {
            let (count, period) = text.split_once('/').ok_or("it has no period")?;
            let period = period.trim();
            let one = if period.starts_with(char::is_alphabetic) {
                "1"
            } else {
                ""
            };
            let period = within(
                parse_duration(&format!("{one}{period}"))?,
                TICK..=MAX_DURATION,
            )?;
            Ok(period / parse_count(count, MAX_RATE_COUNT)?)
        })?;
        Some(interval.value)
    }

    pub fn count(&self, max: usize) -> Option<usize> {
        let help = format!("write a whole number from 1 to {max}");
        let count = self.parse_scalar("a number", &help, |text| parse_count(text, max))?;
        Some(count.value)
    }
}

/// Caps a size at what this machine can address.
pub fn addressable(bytes: u64) -> usize {
    usize::try_from(bytes).unwrap_or(usize::MAX)
}

/// A whole number from 1 to `max`.
pub fn parse_count<T: TryFrom<i64> + From<u8> + Ord>(text: &str, max: T) -> Result<T, String> {
    let number = match text.trim().parse::<i64>() {
        Ok(number) => number.max(0),
        Err(error) if *error.kind() == IntErrorKind::PosOverflow => return Err(too_large()),
        Err(_) => return Err("not a whole number".to_owned()),
    };
    let number = T::try_from(number).map_err(|_| too_large())?;
    within(number, T::from(1)..=max)
}

fn parse_duration(text: &str) -> Result<Duration, String> {
    if text.bytes().filter(u8::is_ascii_digit).count() > MAX_DURATION_DIGITS {
        return Err("too many digits".to_owned());
    }
    humantime::parse_duration(text.trim()).map_err(|_| {
        let bare_number = text.trim().parse::<f64>().is_ok_and(f64::is_finite);
        let reason = if bare_number {
            "it has no unit"
        } else {
            "not a duration"
        };
        reason.to_owned()
    })
}

fn within<T: Ord>(value: T, range: RangeInclusive<T>) -> Result<T, String> {
    if value < *range.start() {
        Err("too small".to_owned())
    } else if value > *range.end() {
        Err(too_large())
    } else {
        Ok(value)
    }
}

fn too_large() -> String {
    "too large".to_owned()
}
