//! The log: lines on stderr, with secrets taken out.

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;

use parking_lot::{Mutex, RwLock};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

use super::Usage;
use crate::config::Secrets;

const FILTER_VARIABLE: &str = "WASMILL_LOG";

static HIDDEN: LazyLock<RwLock<Secrets>> = LazyLock::new(RwLock::default);

/// Hides these too. Those of earlier configs stay hidden while anything still runs on them.
pub fn hide(secrets: &Secrets) {
    static SETS: Mutex<Vec<Secrets>> = Mutex::new(Vec::new());
    let mut sets = SETS.lock();
    sets.retain(Secrets::is_in_use);
    sets.push(secrets.clone());
    let all = Secrets::union(&*sets);
    *HIDDEN.write() = all;
}

pub fn redact(text: &str) -> Cow<'_, str> {
    HIDDEN.read().redact(text)
}

pub fn start() -> anyhow::Result<()> {
    let filter = EnvFilter::builder()
        .with_default_directive(LevelFilter::INFO.into())
        .with_env_var(FILTER_VARIABLE)
        .from_env();
    let filter = filter.map_err(|error| {
        Usage(format!(
            "{FILTER_VARIABLE} is not a log filter: {error}\n  help: try warn or wasmill=debug"
        ))
    })?;
    let subscriber = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .with_ansi(io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none())
        .log_internal_errors(false)
        .with_writer(|| Redacting);
    // Not `init`, which would also pass on our libraries' own logs; we report their errors ourselves.
    Ok(tracing::subscriber::set_global_default(
        subscriber.finish(),
    )?)
}

/// Is given one whole line at a time.
struct Redacting;

impl Write for Redacting {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        io::stderr().write_all(redact(&String::from_utf8_lossy(line)).as_bytes())?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
