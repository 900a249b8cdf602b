//! What commands do to a pipeline from outside the engine.

pub mod audit;
mod batch;
pub mod build;
pub mod dlq;
pub mod doctor;
mod latest;
pub mod reset;
pub mod scaffold;
pub mod session;
pub mod sources;
mod standing;
mod sweep;
pub mod test;

/// Marks an error as the caller's mistake rather than a failure at run time.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);
