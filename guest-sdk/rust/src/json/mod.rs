//! JSON for stages that change a few fields and must leave the rest as they were.

mod object;
mod pointer;
mod raw;
mod write;

pub use object::Object;
pub use pointer::Pointer;
pub use raw::RawJson;
pub(crate) use write::{lend, to_vec};
