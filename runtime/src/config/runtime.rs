//! The `[runtime]` table.

use std::time::Duration;

use bytesize::{ByteSize, KIB, TIB};

use super::Runtime;
use super::host::Host;
use super::quantity::addressable;
use super::table::Table;

/// One WebAssembly page.
pub const MIN_MEMORY: u64 = 64 * KIB;
const MAX_MEMORY: u64 = 64 * TIB;
const MAX_WORKERS: usize = 1024;
const DEFAULT_LOG_RATE: usize = 1_000;
const MAX_LOG_RATE: usize = 100_000_000;
const DEFAULT_DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

/// The runtime's memory, as a ceiling for each stage's.
pub struct MemoryBudget {
    pub bytes: usize,
    pub shown: String,
}

pub fn read(table: &mut Table<'_>, host: &Host) -> (Runtime, MemoryBudget) {
    let budget = memory(table, host);
    let runtime = Runtime {
        memory: budget.bytes,
        workers: table
            .optional("workers")
            .and_then(|field| field.count(MAX_WORKERS))
            .unwrap_or(host.cores.min(MAX_WORKERS)),
        drain_timeout: table
            .optional("drain_timeout")
            .and_then(|field| field.duration(Duration::ZERO))
            .map_or(DEFAULT_DRAIN_TIMEOUT, |timeout| timeout.value),
        watch: table
            .optional("watch")
            .and_then(|field| field.flag())
            .unwrap_or(true),
        log_rate: table
            .optional("log_rate")
            .and_then(|field| field.count(MAX_LOG_RATE))
            .unwrap_or(DEFAULT_LOG_RATE),
    };
    (runtime, budget)
}

fn memory(table: &mut Table<'_>, host: &Host) -> MemoryBudget {
    let (bytes, shown) = match table.optional("memory") {
        Some(field) => match field.size(MIN_MEMORY..=MAX_MEMORY) {
            Some(memory) => (memory.value, memory.shown),
            // No ceiling, so that stages are not blamed for this mistake too.
            None => (usize::MAX, String::new()),
        },
        None => {
            let half = (host.memory / 2).clamp(MIN_MEMORY, MAX_MEMORY);
            let shown = format!("{} by default on this machine", ByteSize(half));
            (addressable(half), shown)
        }
    };
    MemoryBudget { bytes, shown }
}
