//! Drives the wasmill binary from outside, as its users do. `docs/development.md` tells how to run
//! and add tests.

mod support;

mod acceptance;
mod backpressure;
mod chains;
mod check;
mod codecs;
mod compile_cache;
mod dead_letters;
mod dedup;
mod examples;
mod failures;
mod input_changes;
mod instances;
mod local_input;
mod message_ids;
mod offsets;
mod outputs;
mod rebalance;
mod records;
mod reset;
mod reset_interrupted;
mod sandbox;
mod security;
mod send_and_tail;
mod sessions;
mod shutdown;
mod state;
mod state_acceptance;
mod state_cache;
mod state_checkpoints;
mod state_commands;
mod state_expiry;
mod timers;
mod topics;
