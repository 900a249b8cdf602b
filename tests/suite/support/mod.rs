//! The harness. Tests take all of it, with `use crate::support::*`.

mod admin;
mod assertions;
mod config;
mod conversations;
mod headers;
mod java;
mod job;
mod kafka;
mod log;
mod mill;
mod outbox;
mod outcome;
mod producer;
mod record;
mod reloading;
mod state;
mod trace;
mod upstream;
mod wait;

pub use admin::*;
pub use assertions::*;
pub use config::*;
pub use conversations::*;
pub use java::*;
pub use job::*;
pub use kafka::*;
pub use mill::*;
pub use outbox::*;
pub use outcome::*;
pub use producer::*;
pub use record::*;
pub use reloading::*;
pub use state::*;
pub use trace::*;
pub use upstream::*;
pub use wait::*;

pub use serde_json::{Value, json};
pub use std::time::Duration;

pub const MIB: usize = 1 << 20;

/// Makes a test for each group protocol from a function that takes a [`Protocol`].
macro_rules! under_both_protocols {
    ($test:ident) => {
        mod $test {
            #[test]
            #[ignore = "needs Kafka: run `cargo xtask test`"]
            fn classic() {
                super::$test(crate::support::Protocol::Classic);
            }

            #[test]
            #[ignore = "needs Kafka: run `cargo xtask test`"]
            fn kip_848() {
                super::$test(crate::support::Protocol::Kip848);
            }
        }
    };
}

/// Makes a test for the in-process log and one for Kafka from a function that takes a [`Runner`].
macro_rules! on_both_logs {
    ($test:ident) => {
        mod $test {
            #[test]
            fn in_process() {
                super::$test(crate::support::run_local);
            }

            #[test]
            #[ignore = "needs Kafka: run `cargo xtask test`"]
            fn kafka() {
                super::$test(crate::support::run_on_kafka);
            }
        }
    };
}

/// Makes a test for `http.send` and one for `wasi:http` from a function that takes an [`Interface`].
macro_rules! through_both_interfaces {
    ($test:ident) => {
        mod $test {
            #[test]
            fn http_send() {
                super::$test(crate::support::probe);
            }

            #[test]
            fn wasi_http() {
                super::$test(crate::support::wasi_probe);
            }
        }
    };
}

pub(crate) use {on_both_logs, through_both_interfaces, under_both_protocols};
