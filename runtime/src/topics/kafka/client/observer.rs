//! Hears what a client reports from its background threads.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

use crate::throttle::Throttle;

/// All clients lose a broker together, so they share one allowance of log lines.
static THROTTLE: Throttle = Throttle::new();

#[derive(Clone, Debug, thiserror::Error)]
#[error("{reason}")]
pub struct Trouble {
    pub code: RDKafkaErrorCode,
    pub reason: String,
}

impl From<RDKafkaErrorCode> for Trouble {
    fn from(code: RDKafkaErrorCode) -> Self {
        Self {
            code,
            reason: code.to_string(),
        }
    }
}

impl From<KafkaError> for Trouble {
    fn from(error: KafkaError) -> Self {
        Self {
            code: error.rdkafka_error_code().unwrap_or(RDKafkaErrorCode::Fail),
            reason: error.to_string(),
        }
    }
}

#[derive(Default)]
pub struct Observer {
    /// Set while the owner reports errors itself.
    pub quiet: AtomicBool,
    last: Mutex<Option<Trouble>>,
    disruptions: AtomicU64,
}

impl Observer {
    pub fn last_trouble(&self) -> Option<Trouble> {
        self.last.lock().clone()
    }

    /// Counts lost connections and timed-out requests.
    pub fn disruptions(&self) -> u64 {
        self.disruptions.load(SeqCst)
    }

    fn warn(&self, text: &str) {
        if self.quiet.load(SeqCst) {
            tracing::debug!("kafka: {text}");
        } else if let Some(turn) = THROTTLE.turn() {
            tracing::warn!(skipped = turn.skipped, "kafka: {text}");
        }
    }
}

impl ClientContext for Observer {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, text: &str) {
        if matches!(facility, "FAIL" | "REQTMOUT") {
            self.disruptions.fetch_add(1, SeqCst);
        }
        let is_noise = match facility {
            // It also comes as an error.
            "FAIL" => true,
            // It objects to a consumer's property on a producer, and the config has one table for both.
            "CONFWARN" => true,
            // Unless it is fatal, the transaction's owner hears of it too, and knows if it is routine.
            "TXNERR" => matches!(level, RDKafkaLogLevel::Error),
            _ => level as i32 > RDKafkaLogLevel::Warning as i32,
        };
        if is_noise {
            tracing::debug!("kafka: {facility}: {text}");
        } else {
            self.warn(text);
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let Trouble { code, .. } = error.into();
        // This one follows the errors that say why.
        if code != RDKafkaErrorCode::AllBrokersDown {
            self.disruptions.fetch_add(1, SeqCst);
            *self.last.lock() = Some(Trouble {
                code,
                reason: reason.into(),
            });
            self.warn(reason);
        }
    }
}
