//! The insides of the `wasmill` binary. This is no stable API; the benchmarks use its Kafka client.
//!
//! Imports point one way: cli → (admin, ingest) → serve → tools → engine → traces → (topics, sandbox) → state →
//! (upstream, config, metrics) → `wasmill-core`.

mod admin;
pub mod cli;
mod clock;
pub mod config;
mod engine;
#[cfg(test)]
mod fuzz;
mod ingest;
mod limits;
mod metrics;
mod sandbox;
mod serve;
pub mod state;
mod text;
mod throttle;
mod tools;
pub mod topics;
mod traces;
mod upstream;

/// Also serves librdkafka, which allocates for every record and frees on another thread.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
