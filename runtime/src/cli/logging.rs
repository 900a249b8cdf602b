//! The log: lines on stderr, with secrets taken out.

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::SystemTime;

use parking_lot::{Mutex, RwLock};
use serde_json::json;
use tracing::level_filters::LevelFilter;
use tracing::subscriber::set_global_default;
use tracing_subscriber::EnvFilter;

use super::Usage;
use super::arguments::LogFormat;
use crate::config::Secrets;

const FILTER_VARIABLE: &str = "WASMILL_LOG";

static IS_JSON: AtomicBool = AtomicBool::new(false);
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

pub fn start(format: LogFormat) -> anyhow::Result<()> {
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
    match format {
        LogFormat::Text => set_global_default(subscriber.finish())?,
        LogFormat::Json => {
            set_global_default(
                subscriber
                    .json()
                    .flatten_event(true)
                    .with_ansi(false)
                    .finish(),
            )?;
            IS_JSON.store(true, Relaxed);
        }
    }
    Ok(())
}

/// The process's last words, which no filter hides. They begin with `error: `.
pub fn report(text: &str) {
    let line = match IS_JSON.load(Relaxed) {
        true => {
            let timestamp = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
            json!({"timestamp": timestamp, "level": "ERROR", "message": text.strip_prefix("error: ").unwrap_or(text)}).to_string()
        }
        false => text.to_owned(),
    };
    drop(writeln!(io::stderr(), "{}", redact(&line)));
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
