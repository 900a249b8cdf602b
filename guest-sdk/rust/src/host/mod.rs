//! The seam to the host: generated bindings in Wasm, plain values in a native test.

#[cfg(target_family = "wasm")]
pub mod export;
#[cfg(target_family = "wasm")]
mod imports;
#[cfg(not(target_family = "wasm"))]
mod native;

#[cfg(target_family = "wasm")]
pub(crate) use imports::{Envelope, cache, log};
#[cfg(not(target_family = "wasm"))]
pub(crate) use native::{Envelope, cache, log};

#[cfg(target_family = "wasm")]
#[allow(
    missing_docs,
    clippy::undocumented_unsafe_blocks,
    reason = "generated code"
)]
pub mod bindings {
    wit_bindgen::generate!({ path: "../wit", world: "stage", pub_export_macro: true });
}
