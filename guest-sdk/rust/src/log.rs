//! Writes to the host's log. In a native test, lines go to stderr.

use crate::host;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

/// Logs a detail that helps to debug the stage.
pub fn debug(text: impl AsRef<str>) {
    host::log(Level::Debug, text.as_ref());
}

/// Logs an ordinary event.
pub fn info(text: impl AsRef<str>) {
    host::log(Level::Info, text.as_ref());
}

/// Logs something suspect.
pub fn warn(text: impl AsRef<str>) {
    host::log(Level::Warn, text.as_ref());
}

/// Logs something wrong. This does not fail the call.
pub fn error(text: impl AsRef<str>) {
    host::log(Level::Error, text.as_ref());
}
