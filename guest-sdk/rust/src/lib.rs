//! Write wasmill stages in Rust.
//!
//! A stage is a function from a [`Message`] to [`Output`]s, exported with [`stage!`]:
//!
//! ```
//! use wasmill_sdk::{Message, Object, Output, Result};
//!
//! wasmill_sdk::stage!(stamp);
//!
//! fn stamp(message: &Message) -> Result<Output> {
//!     let mut object: Object = message.json()?;
//!     object.set("stamped", &true)?;
//!     Output::json(&object)
//! }
//! # fn main() {}
//! ```
//!
//! It can keep [`state`], set [`timers`] and call services over [`http`].
//! Build it as a `cdylib` for `wasm32-wasip2`, and test it natively with [`testing`].

#![warn(missing_docs)]

pub mod cache;
mod failure;
mod handler;
mod host;
pub mod http;
mod json;
pub mod log;
mod message;
mod output;
mod settings;
pub mod state;
#[cfg(not(target_family = "wasm"))]
pub mod testing;
pub mod timers;

pub use failure::{Failure, Result, Retry};
pub use handler::{Handler, TimerHandler};
pub use json::{Object, Pointer, RawJson};
pub use message::{Header, Message, Origin};
pub use output::{Output, Outputs};
pub use timers::Timer;

/// What [`stage!`] expands to. Not for plugins to use.
#[doc(hidden)]
pub mod __private {
    pub use crate::handler::refuse_timer;
    #[cfg(target_family = "wasm")]
    pub use crate::host::{bindings, export};
}

// Compiles and runs the examples in the manual.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/writing-stages.md")]
struct Manual;
