//! Plain WASI commands as stages: one run of `_start` for each message.

use std::mem;

use bytesize::ByteSize;
use wasmtime::{Caller, Engine, ExternType, InstancePre, Linker, Module, Store, TypedFunc};
use wasmtime_wasi::p1::{self, WasiP1Ctx};
use wasmtime_wasi::p2::pipe::MemoryInputPipe;
use wasmtime_wasi::{WasiCtxBuilder, WasiView};

use super::bindings::wasmill::plugin::types::{Failure, Retry};
use super::host::{Denied, Host, bare_wasi};
use super::{Field, Output};
use crate::limits;

const WASI: &str = "wasi_snapshot_preview1";
const ENTRY: &str = "_start";
const MEMORY: &str = "memory";

/// `EX_TEMPFAIL` in `sysexits.h`.
const TRANSIENT_STATUS: u32 = 75;
/// `IOV_MAX` on Linux. It keeps a write short, since no epoch interrupts a host call.
const MAX_PIECES: u32 = 1_024;

const SUCCESS: i32 = 0;
const BAD_DESCRIPTOR: i32 = 8;
const BAD_ADDRESS: i32 = 21;
const INVALID: i32 = 28;
const NOT_A_SOCKET: i32 = 57;

pub type Entry = TypedFunc<(), ()>;

/// What a command has, beyond a component's [`Host`].
pub struct Process {
    wasi: WasiP1Ctx,
    stdout: Vec<u8>,
}

#[derive(Debug, thiserror::Error)]
#[error("it exited with status {0} before it was given a message")]
struct Exit(u32);

/// The error says why the module is no command.
pub fn link(engine: &Engine, module: &Module) -> wasmtime::Result<InstancePre<Host>> {
    let takes_nothing =
        |entry: wasmtime::FuncType| entry.params().len() + entry.results().len() == 0;
    let entry = module
        .get_export(ENTRY)
        .and_then(|export| export.func().cloned());
    wasmtime::ensure!(
        entry.is_some_and(takes_nothing),
        "it exports no function {ENTRY}"
    );
    let has_memory = matches!(module.get_export(MEMORY), Some(ExternType::Memory(_)));
    wasmtime::ensure!(has_memory, "it does not export its {MEMORY}");

    let mut linker = Linker::new(engine);
    p1::add_to_linker_async(&mut linker, |host: &mut Host| &mut process(host).wasi)?;
    linker.allow_shadowing(true);
    linker.func_wrap(WASI, "fd_write", write)?;
    // wasmtime's own takes a status above 125 for a trap.
    linker.func_wrap(WASI, "proc_exit", |status: u32| -> wasmtime::Result<()> {
        Err(Exit(status).into())
    })?;
    // wasmtime's own log a warning each time, outside the call's limit on logging.
    linker.func_wrap(WASI, "sock_accept", |_: i32, _: i32, _: i32| NOT_A_SOCKET)?;
    linker.func_wrap(
        WASI,
        "sock_recv",
        |_: i32, _: i32, _: i32, _: i32, _: i32, _: i32| NOT_A_SOCKET,
    )?;
    linker.func_wrap(
        WASI,
        "sock_send",
        |_: i32, _: i32, _: i32, _: i32, _: i32| NOT_A_SOCKET,
    )?;
    linker.func_wrap(WASI, "sock_shutdown", |_: i32, _: i32| NOT_A_SOCKET)?;
    linker.instantiate_pre(module)
}

pub async fn instantiate(
    code: &InstancePre<Host>,
    store: &mut Store<Host>,
) -> wasmtime::Result<Entry> {
    let instance = code.instantiate_async(&mut *store).await?;
    instance.get_typed_func(store, ENTRY)
}

/// Answers as a component would. The instance can never be run again.
pub async fn run(
    entry: &Entry,
    store: &mut Store<Host>,
    value: Option<&[u8]>,
) -> wasmtime::Result<Result<Vec<Output>, Failure>> {
    let (host, value) = (store.data_mut(), value.unwrap_or_default());
    host.limiter.hold(value.len())?;
    let stage = &host.blueprint.stage;
    host.process = Some(Process::new(
        bare_wasi()
            .stdin(MemoryInputPipe::new(value.to_vec()))
            .arg(&stage.name)
            .env("WASMILL_ID", host.call.id.to_string())
            .env("WASMILL_ATTEMPT", host.call.attempt.to_string())
            .env("WASMILL_SETTINGS", &stage.settings),
    ));
    let status = match entry.call_async(&mut *store, ()).await {
        Ok(()) => 0,
        Err(error) => error.downcast::<Exit>()?.0,
    };

    let host = store.data_mut();
    if status == 0 {
        let stdout = mem::take(&mut process(host).stdout);
        let output = (!stdout.is_empty()).then_some(Output {
            value: Field::Bytes(stdout),
            key: Field::Keep,
            headers: None,
            timestamp_ms: None,
            route: None,
        });
        return Ok(Ok(output.into_iter().collect()));
    }
    let reason = host.end_log();
    let reason = reason.unwrap_or_else(|| format!("the command exited with status {status}"));
    Ok(Err(match status {
        TRANSIENT_STATUS => Failure::Transient(Retry {
            reason,
            after_ms: None,
        }),
        _ => Failure::Permanent(reason),
    }))
}

impl Process {
    fn new(wasi: &mut WasiCtxBuilder) -> Box<Self> {
        let mut wasi = wasi.build_p1();
        wasi.ctx()
            .table
            .set_max_capacity(limits::INSTANCE_RESOURCES);
        let stdout = Vec::new();
        Box::new(Self { wasi, stdout })
    }
}

/// A module's start function may use WASI before there is a message, and gets an empty process.
fn process(host: &mut Host) -> &mut Process {
    host.process
        .get_or_insert_with(|| Process::new(&mut bare_wasi()))
}

/// Takes the place of WASI's `fd_write`, whose streams cannot reach the instance's limiter.
fn write(
    mut caller: Caller<'_, Host>,
    descriptor: u32,
    pieces: u32,
    count: u32,
    written: u32,
) -> wasmtime::Result<i32> {
    if !matches!(descriptor, 1 | 2) {
        return Ok(BAD_DESCRIPTOR);
    }
    if count > MAX_PIECES {
        return Ok(INVALID);
    }
    let Some(memory) = caller
        .get_export(MEMORY)
        .and_then(|export| export.into_memory())
    else {
        return Ok(BAD_ADDRESS);
    };
    let (memory, host) = memory.data_and_store_mut(&mut caller);
    let span = |at: u32, length: u32| at as usize..(at as usize).saturating_add(length as usize);
    let Some(pieces) = memory.get(span(pieces, 8 * count)) else {
        return Ok(BAD_ADDRESS);
    };
    // Both limits on writing are far below 4 GiB, so the sum fits.
    let mut total = 0_u32;
    for &[at, length] in pieces.as_chunks::<4>().0.as_chunks().0 {
        let length = u32::from_le_bytes(length);
        let Some(bytes) = memory.get(span(u32::from_le_bytes(at), length)) else {
            return Ok(BAD_ADDRESS);
        };
        match descriptor {
            1 => collect(host, bytes)?,
            _ => host.transcript.print(bytes)?,
        }
        total += length;
    }
    let Some(written) = memory.get_mut(span(written, 4)) else {
        return Ok(BAD_ADDRESS);
    };
    written.copy_from_slice(&total.to_le_bytes());
    Ok(SUCCESS)
}

fn collect(host: &mut Host, bytes: &[u8]) -> wasmtime::Result<()> {
    if process(host).stdout.len() + bytes.len() > limits::CALL_BYTES {
        let limit = ByteSize(limits::CALL_BYTES as u64);
        return Err(Denied(format!("it wrote more than the limit of {limit} to stdout")).into());
    }
    host.limiter.hold(bytes.len())?;
    process(host).stdout.extend_from_slice(bytes);
    Ok(())
}
