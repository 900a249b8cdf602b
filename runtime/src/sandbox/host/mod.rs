//! The host's side of a plugin's imports, one file per interface.

mod cache;
mod clocks;
mod http;
mod log;
mod message;
mod outside;
mod state;
mod stdio;
mod timers;
mod wasi_http;

use std::sync::Arc;

use wasmtime::Engine;
use wasmtime::component::{HasSelf, Linker, ResourceTable};
use wasmtime_wasi::{WasiCtx, WasiCtxBuilder, WasiCtxView, WasiView};
use wasmtime_wasi_http::WasiHttpCtx;

pub use self::cache::StageCache;
pub use self::log::PLUGIN_LOG;
use self::outside::Outside;
pub use self::outside::review;
use self::stdio::Transcript;
use super::Call;
use super::bindings::{self, wasmill::plugin::types};
use super::command::Process;
use super::instance::Blueprint;
use super::limiter::Limiter;
use crate::limits;
use crate::upstream::Timing;

/// Ends a call for good: the plugin passed a limit, or asked for what its stage does not have.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Denied(pub String);

/// All that one instance can reach.
pub struct Host {
    pub blueprint: Arc<Blueprint>,
    /// The call in progress, less its value. Empty during `init`.
    pub call: Call,
    pub limiter: Limiter,
    /// Whether `init` has returned.
    pub initialised: bool,
    pub outside: Outside,
    pub transcript: Transcript,
    /// Only a WASI command has one.
    pub process: Option<Box<Process>>,
    wasi: WasiCtx,
    wasi_http: WasiHttpCtx,
    resources: ResourceTable,
}

impl Host {
    pub fn new(blueprint: Arc<Blueprint>, limiter: Limiter, timing: Arc<Timing>) -> Self {
        let transcript = Transcript::default();
        let wasi = bare_wasi()
            .stdout(transcript.clone())
            .stderr(transcript.clone())
            .build();
        let mut resources = ResourceTable::new();
        resources.set_max_capacity(limits::INSTANCE_RESOURCES);
        Self {
            outside: Outside::new(blueprint.clone(), timing),
            blueprint,
            call: Call::default(),
            limiter,
            initialised: false,
            transcript,
            process: None,
            wasi,
            wasi_http: wasi_http::context(),
            resources,
        }
    }
}

/// Files, sockets and the environment are linked, since language runtimes import them, but nothing
/// is granted.
pub fn bare_wasi() -> WasiCtxBuilder {
    let mut wasi = WasiCtx::builder();
    clocks::follow_simulation(&mut wasi)
        .allow_tcp(false)
        .allow_udp(false)
        .allow_ip_name_lookup(false)
        .max_random_size(limits::RANDOM_BYTES);
    wasi
}

impl WasiView for Host {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView {
            ctx: &mut self.wasi,
            table: &mut self.resources,
        }
    }
}

impl types::Host for Host {}

pub fn linker(engine: &Engine) -> wasmtime::Result<Linker<Host>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
    bindings::Stage::add_to_linker::<_, HasSelf<_>>(&mut linker, |host| host)?;
    Ok(linker)
}
