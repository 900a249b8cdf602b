//! Runs a handler in an ordinary `cargo test`, with no Wasm and no host.
//!
//! ```
//! use wasmill_sdk::testing::Stage;
//! use wasmill_sdk::{Message, Output, Result};
//!
//! fn shout(message: &Message) -> Result<Output> {
//!     Ok(Output::bytes(message.text()?.to_uppercase()))
//! }
//!
//! let stage = Stage::new(shout, "{}").unwrap();
//! let outputs = stage.handle(&Message::new("hi").with_key("ada")).unwrap();
//! assert_eq!(outputs[0].text(), "HI");
//! assert_eq!(outputs[0].key, Some("ada".into()));
//! ```

mod emitted;
mod message;
mod stage;

pub use emitted::Emitted;
pub use stage::Stage;
