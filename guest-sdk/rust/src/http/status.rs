//! Which statuses are worth another attempt, and when.

use std::time::{Duration, SystemTime};

use httpdate::parse_http_date;

use super::Response;
use crate::{Failure, Result};

/// Enough for an API's error message, and not a whole error page.
const EXCERPT_BYTES: usize = 400;

impl Response {
    /// Whether the status is 2xx.
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// The response if it is a success, and otherwise its [`failure`](Response::failure).
    pub fn check(self) -> Result<Self> {
        self.check_retrying(&[])
    }

    /// Like [`Response::check`], for an API that documents these further statuses as worth
    /// another attempt, as some do 409.
    pub fn check_retrying(self, statuses: &[u16]) -> Result<Self> {
        if self.is_success() {
            Ok(self)
        } else if statuses.contains(&self.status) {
            Err(self.transient_failure())
        } else {
            Err(self.failure())
        }
    }

    /// The failure that this status stands for, with the start of the body in its reason.
    ///
    /// 408, 425, 429 and 5xx are transient, and wait for `Retry-After`. So is 401, since keys get
    /// rotated, and a 409 that has `Retry-After`. Any other is permanent.
    pub fn failure(&self) -> Failure {
        match self.status {
            401 | 408 | 425 | 429 | 500..600 => self.transient_failure(),
            409 if self.retry_after().is_some() => self.transient_failure(),
            _ => Failure::permanent(self.summary()),
        }
    }

    /// The wait that `Retry-After` asks for, in seconds or as a date.
    pub fn retry_after(&self) -> Option<Duration> {
        let value = self.get_header("retry-after")?.trim();
        if let Ok(seconds) = value.parse() {
            return Duration::try_from_secs_f64(seconds).ok();
        }
        let until = parse_http_date(value).ok()?;
        Some(until.duration_since(self.sent_at()?).unwrap_or_default())
    }

    /// By the server's own clock if it says, so that a difference between clocks does not count.
    fn sent_at(&self) -> Option<SystemTime> {
        let has_clock = cfg!(not(target_os = "unknown"));
        let date = self
            .get_header("date")
            .and_then(|date| parse_http_date(date).ok());
        date.or_else(|| has_clock.then(SystemTime::now))
    }

    fn transient_failure(&self) -> Failure {
        Failure::Transient {
            reason: self.summary(),
            after: self.retry_after(),
        }
    }

    /// The status and the start of the body, on one line.
    fn summary(&self) -> String {
        let start = String::from_utf8_lossy(&self.body[..self.body.len().min(EXCERPT_BYTES)]);
        let words = start.split(|c: char| c.is_whitespace() || c.is_control());
        let excerpt = words
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join(" ");
        let colon = if excerpt.is_empty() { "" } else { ": " };
        let more = if self.body.len() > EXCERPT_BYTES {
            "…"
        } else {
            ""
        };
        format!("HTTP {}{colon}{excerpt}{more}", self.status)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn asking(status: u16, retry_after: &str) -> Response {
        Response::new(status, "").with_header("Retry-After", retry_after)
    }

    #[test]
    fn only_statuses_that_may_pass_later_are_transient() {
        let outcome = |status| Response::new(status, "").check();
        let transient =
            (100..500).filter(|status| matches!(outcome(*status), Err(Failure::Transient { .. })));
        assert_eq!(transient.collect::<Vec<_>>(), [401, 408, 425, 429]);
        assert_eq!(outcome(529), Err(Failure::transient("HTTP 529")));
        assert_eq!(outcome(302), Err(Failure::permanent("HTTP 302")));
        assert!(outcome(204).is_ok());
    }

    #[test]
    fn a_conflict_is_transient_where_the_api_says_so() {
        let documented = Response::new(409, "").check_retrying(&[409]);
        assert_eq!(documented, Err(Failure::transient("HTTP 409")));
        assert_eq!(
            asking(409, "2").failure(),
            Failure::retry_after(Duration::from_secs(2), "HTTP 409")
        );
    }

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let wait = |value| {
            let response = asking(503, value).with_header("date", "Sun, 06 Nov 1994 08:49:00 GMT");
            response.retry_after().map(|wait| wait.as_millis())
        };
        assert_eq!(wait(" 12 "), Some(12_000));
        assert_eq!(wait("0.5"), Some(500));
        assert_eq!(wait("Sun, 06 Nov 1994 08:49:37 GMT"), Some(37_000));
        assert_eq!(wait("Sun, 06 Nov 1994 08:00:00 GMT"), Some(0));
        assert_eq!(["soon", "-1", "NaN", "1e99", ""].map(wait), [None; 5]);
    }

    #[test]
    fn with_no_date_header_the_local_clock_counts() {
        let later = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(600));
        let wait = asking(429, &later).retry_after().unwrap();
        assert!((500..=600).contains(&wait.as_secs()), "{wait:?}");
    }

    #[test]
    fn the_reason_has_a_short_excerpt_on_one_line() {
        assert_eq!(
            Response::new(400, "no\r\n  such\0id").summary(),
            "HTTP 400: no such id"
        );
        let long = Response::new(400, "€".repeat(9000)).summary();
        assert!(
            long.len() < EXCERPT_BYTES + 20 && long.ends_with('…'),
            "{long}"
        );
    }
}
