//! Why a request has no response.

#[derive(Clone, Debug, thiserror::Error)]
#[error("{reason}")]
pub struct Error {
    pub kind: ErrorKind,
    /// Holds no secret, since plugins read it.
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// It asked for what its stage may not do.
    Refused,
    TooLarge,
    /// The response is compressed, so a secret in it could not be hidden.
    Encoded,
    /// The breaker is open, so nothing was sent.
    Withheld,
    Unreachable,
    Broken,
    TimedOut,
    /// The plugin gave up its own body, or its call is over.
    Abandoned,
}

impl ErrorKind {
    pub fn because(self, reason: impl Into<String>) -> Error {
        Error {
            kind: self,
            reason: reason.into(),
        }
    }

    pub fn is_permanent(self) -> bool {
        matches!(self, Self::Refused | Self::TooLarge | Self::Encoded)
    }
}

pub fn refused(reason: impl Into<String>) -> Error {
    ErrorKind::Refused.because(reason)
}

/// The innermost cause, as the layers above it say only which layer failed.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.last().unwrap_or(error).to_string()
}
