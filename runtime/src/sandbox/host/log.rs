//! `wasmill:plugin/log`, and the end of the road for what a plugin prints.

use super::Host;
use crate::limits;
use crate::sandbox::bindings::wasmill::plugin::log::{self, Level};
use crate::text::Printable;

/// The target of the log lines that come from plugins.
pub const PLUGIN_LOG: &str = module_path!();

impl log::Host for Host {
    fn write(&mut self, level: Level, text: String) -> wasmtime::Result<()> {
        self.transcript
            .charge(text.len().max(limits::LOG_LINE_MIN_BYTES))?;
        self.log(level, text.as_bytes());
        Ok(())
    }
}

impl Host {
    /// Logs what the call printed, and returns the end of it, which may explain a trap.
    pub fn end_log(&mut self) -> Option<String> {
        let printed = self.transcript.end()?;
        let printed = printed.trim_ascii();
        for line in printed
            .split(|byte| *byte == b'\n')
            .filter(|line| !line.is_empty())
        {
            self.log(Level::Info, line.trim_ascii_end());
        }
        let last_words = &printed[printed.len().saturating_sub(limits::ERROR_BYTES / 2)..];
        (!last_words.is_empty()).then(|| String::from_utf8_lossy(last_words).into_owned())
    }

    fn log(&self, level: Level, text: &[u8]) {
        let (pipeline, stage, text) = (
            &self.blueprint.pipeline,
            &self.blueprint.stage.name,
            Printable(text),
        );
        // A line that the filter drops takes no turn from the others.
        macro_rules! log_at {
            ($level:expr) => {
                if tracing::enabled!($level)
                    && let Some(turn) = self.blueprint.log.turn()
                {
                    tracing::event!($level, %pipeline, %stage, skipped = turn.skipped, "{text}")
                }
            };
        }
        match level {
            Level::Debug => log_at!(tracing::Level::DEBUG),
            Level::Info => log_at!(tracing::Level::INFO),
            Level::Warn => log_at!(tracing::Level::WARN),
            Level::Error => log_at!(tracing::Level::ERROR),
        }
    }
}
