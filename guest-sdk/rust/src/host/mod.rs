//! The seam to the host: generated bindings in Wasm, plain values in a native test.

#[cfg(target_family = "wasm")]
pub mod export;
#[cfg(target_family = "wasm")]
mod imports;
#[cfg(not(target_family = "wasm"))]
pub(crate) mod native;

#[cfg(target_family = "wasm")]
pub(crate) use imports::{Envelope, cache, log, send, state, timers};
#[cfg(not(target_family = "wasm"))]
pub(crate) use native::{Envelope, cache, log, send, state, timers};

/// Rounded up, since a delay is the shortest wait allowed.
pub(crate) fn whole_ms(delay: std::time::Duration) -> u64 {
    delay
        .as_nanos()
        .div_ceil(1_000_000)
        .try_into()
        .unwrap_or(u64::MAX)
}

#[cfg(target_family = "wasm")]
#[allow(
    missing_docs,
    clippy::undocumented_unsafe_blocks,
    reason = "generated code"
)]
pub mod bindings {
    wit_bindgen::generate!({ path: "../wit", world: "stage", pub_export_macro: true });
}
