//! What the process's gateway and outbox relay have done.

use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;

use super::Count;

pub static INGEST: LazyLock<IngestMetrics> = LazyLock::new(IngestMetrics::default);

#[derive(Default)]
pub struct IngestMetrics {
    /// Those that the sender was told of as acknowledged.
    pub gateway_records: Count,
    pub gateway_pushbacks: Count,
    pub outbox_rows: Count,
    pub is_outbox_active: AtomicBool,
    pub outbox_backlog: Mutex<Backlog>,
    pub outbox_error: Mutex<Option<String>>,
}

#[derive(Clone, Copy, Default)]
pub struct Backlog {
    pub refused_rows: u64,
    pub oldest_ms: u64,
}
