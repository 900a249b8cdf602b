//! The log: lines on stderr, with secrets taken out.

use std::io::{self, IsTerminal, Write};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

use super::Usage;
use crate::config::Secrets;

const FILTER_VARIABLE: &str = "WASMILL_LOG";

pub fn start(secrets: Secrets) -> anyhow::Result<()> {
    let filter = EnvFilter::builder()
        .with_default_directive(LevelFilter::INFO.into())
        .with_env_var(FILTER_VARIABLE)
        .from_env();
    let filter = filter.map_err(|error| {
        Usage(format!(
            "{FILTER_VARIABLE} is not a log filter: {error}\n  help: try warn or wasmill=debug"
        ))
    })?;
    let secrets: &'static Secrets = Box::leak(Box::new(secrets));
    let subscriber = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .with_ansi(io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none())
        .log_internal_errors(false)
        .with_writer(move || Redacting(secrets));
    // Not `init`, which would also pass on our libraries' own logs; we report their errors ourselves.
    Ok(tracing::subscriber::set_global_default(
        subscriber.finish(),
    )?)
}

/// Is given one whole line at a time.
struct Redacting(&'static Secrets);

impl Write for Redacting {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        io::stderr().write_all(self.0.redact(&String::from_utf8_lossy(line)).as_bytes())?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
