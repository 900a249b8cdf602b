//! The rules of wasmill as plain values: no I/O, no clock, no threads.

#![forbid(unsafe_code)]

pub mod canary;
pub mod checkpoint;
mod codec;
pub mod dead_letter;
pub mod id;
pub mod lanes;
pub mod message;
mod offset_set;
pub mod outbox;
pub mod pack;
pub mod progress;
pub mod rechain;
pub mod retry;
pub mod routing;
pub mod state;
pub mod trace;
