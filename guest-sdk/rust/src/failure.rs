//! How a call fails, which decides between a retry and a dead letter.

use std::error::Error;
use std::time::Duration;

/// What a handler returns.
pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// A failed call. A bare `?` turns any error or string into a permanent one; [`Retry`] makes it
/// transient.
// It must not implement `Error`, or that conversion would collide with `From<T> for T`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// Retried in place while the session's later messages wait.
    Transient {
        /// For the log, and for the dead letter if the attempts run out.
        reason: String,
        /// The shortest wait before the next attempt.
        after: Option<Duration>,
    },
    /// Dead-lettered at once.
    Permanent {
        /// For the dead letter.
        reason: String,
    },
}

impl Failure {
    /// A failure that another attempt may cure.
    pub fn transient(reason: impl Into<String>) -> Self {
        Self::Transient {
            reason: reason.into(),
            after: None,
        }
    }

    /// A failure that another attempt may cure, though no sooner than `wait` from now.
    pub fn retry_after(wait: Duration, reason: impl Into<String>) -> Self {
        Self::Transient {
            reason: reason.into(),
            after: Some(wait),
        }
    }

    /// A failure that no attempt will cure.
    pub fn permanent(reason: impl Into<String>) -> Self {
        Self::Permanent {
            reason: reason.into(),
        }
    }

    /// Why the call failed.
    pub fn reason(&self) -> &str {
        match self {
            Self::Transient { reason, .. } | Self::Permanent { reason } => reason,
        }
    }
}

impl<E: Into<Box<dyn Error>>> From<E> for Failure {
    #[cold]
    fn from(error: E) -> Self {
        Self::permanent(with_causes(&*error.into()))
    }
}

fn with_causes(error: &dyn Error) -> String {
    match error.source() {
        Some(cause) => format!("{error}: {}", with_causes(cause)),
        None => error.to_string(),
    }
}

/// Marks an error as worth another attempt, as in `fetch().transient()?`.
pub trait Retry<T> {
    /// Retries after the stage's usual back-off.
    fn transient(self) -> Result<T>;

    /// Retries no sooner than `wait` from now.
    fn retry_after(self, wait: Duration) -> Result<T>;
}

impl<T, E: Into<Failure>> Retry<T> for Result<T, E> {
    fn transient(self) -> Result<T> {
        self.map_err(|error| match error.into() {
            Failure::Permanent { reason } => Failure::transient(reason),
            already_transient => already_transient,
        })
    }

    fn retry_after(self, wait: Duration) -> Result<T> {
        self.map_err(|error| Failure::retry_after(wait, error.into().reason()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WAIT: Duration = Duration::from_secs(3);

    #[test]
    fn a_bare_question_mark_is_permanent() {
        let parse = |text: &str| -> Result<u8> { Ok(text.parse()?) };
        assert_eq!(
            parse("x"),
            Err(Failure::permanent("invalid digit found in string"))
        );
    }

    #[test]
    fn an_error_can_be_marked_for_retry() {
        let busy = Err::<(), _>("busy");
        assert_eq!(busy.transient(), Err(Failure::transient("busy")));
        assert_eq!(
            busy.retry_after(WAIT),
            Err(Failure::retry_after(WAIT, "busy"))
        );
    }

    #[test]
    fn marking_twice_keeps_the_wait() {
        let delayed = Err::<(), _>("busy").retry_after(WAIT);
        assert_eq!(delayed.clone().transient(), delayed);
    }

    #[test]
    fn the_reason_includes_the_causes() {
        let error = c"\xff".to_owned().into_string().unwrap_err();
        let expected = format!("{error}: {}", error.utf8_error());
        assert_eq!(Failure::from(error).reason(), expected);
    }
}
