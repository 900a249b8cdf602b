//! From a plugin's name to compiled code that is known to fit the host.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use bytesize::ByteSize;
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME as ADAPTER_NAME,
    WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER as ADAPTER,
};
use wasmtime::component::{Component, Linker};
use wasmtime::{Engine, InstancePre, Module};
use wit_component::{ComponentEncoder, StringEncoding};
use wit_parser::Resolve;

use super::bindings::StagePre;
use super::command;
use super::host::Host;
use crate::config::{PluginSource, did_you_mean};
use crate::limits;

macro_rules! builtins {
    ($($name:literal),*) => {
        &[$(($name, include_bytes!(concat!("../../../plugins/built/", $name, ".wasm")))),*]
    };
}

const BUILTINS: &[(&str, &[u8])] = builtins![
    "deliver", "fault", "llm", "match", "nlu", "template", "validate"
];
const WIT: &str = include_str!("../../../guest-sdk/wit/plugin.wit");
/// As the export section spells it: its length, the name, and the mark of a function.
const HANDLE_EXPORT: &[u8] = b"\x23wasmill:plugin/handler@0.1.0#handle\0";

const WORLD_FIX: &str = "build it with a wasmill SDK, or from the world `stage` in plugin.wit, or as a command for WASI preview 1 (wasip1)";

#[derive(Clone)]
pub enum Code {
    Component(StagePre<Host>),
    Command(InstancePre<Host>),
}

impl Code {
    pub fn engine(&self) -> &Engine {
        match self {
            Self::Component(code) => code.engine(),
            Self::Command(code) => code.module().engine(),
        }
    }
}

#[derive(Clone)]
pub struct Plugin {
    pub code: Code,
    pub memories: usize,
    /// Whether it imports `state` or `timers`.
    pub keeps_state: bool,
}

/// The SHA-256 of a plugin's bytes.
pub type Digest = Box<[u8]>;

pub struct Refusal {
    pub cause: String,
    pub fix: String,
}

fn refusal(cause: String, fix: &str) -> Refusal {
    Refusal {
        cause,
        fix: fix.into(),
    }
}

impl Plugin {
    /// Compiles it, unless `compiled` already has the code of those bytes.
    pub fn load(
        linker: &Linker<Host>,
        source: &PluginSource,
        compiled: impl FnOnce(&Digest) -> Option<Self>,
    ) -> Result<(Self, Digest), Refusal> {
        let (name, bytes) = match source {
            PluginSource::Builtin(name) => (format!("builtin:{name}"), Cow::from(builtin(name)?)),
            PluginSource::File(path) => (path.display().to_string(), read(path)?.into()),
        };
        let digest = ring::digest::digest(&ring::digest::SHA256, &bytes)
            .as_ref()
            .into();
        let plugin = compiled(&digest).map_or_else(|| Self::compile(linker, &bytes), Ok);
        let plugin = plugin.map_err(|Refusal { cause, fix }| Refusal {
            cause: format!("{name} {cause}"),
            fix,
        })?;
        Ok((plugin, digest))
    }

    fn compile(linker: &Linker<Host>, bytes: &[u8]) -> Result<Self, Refusal> {
        let bytes = match bytes {
            [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => match wrap_module(linker.engine(), bytes)? {
                Some(component) => Cow::from(component),
                None => return Self::compile_command(linker.engine(), bytes),
            },
            [0, b'a', b's', b'm', ..] => bytes.into(),
            _ => {
                return Err(refusal(
                    "is not a WebAssembly file".into(),
                    "name the .wasm file that the build wrote",
                ));
            }
        };
        let component = Component::from_binary(linker.engine(), &bytes).map_err(invalid)?;

        let shape = component.component_type();
        let exports: Vec<&str> = shape
            .exports(linker.engine())
            .map(|(name, _)| name)
            .collect();
        if !exports
            .iter()
            .any(|name| name.starts_with("wasmill:plugin/handler@"))
        {
            let found = if exports.is_empty() {
                "nothing".into()
            } else {
                format!("{exports:?}")
            };
            return Err(wrong_world(format!(
                "it exports {found} instead of wasmill:plugin/handler"
            )));
        }
        let code = linker.instantiate_pre(&component).and_then(StagePre::new);
        let code = code.map_err(|error| wrong_world(format!("{error:#}")))?;

        let memories = component
            .resources_required()
            .map_or(u32::MAX, |needs| needs.num_memories);
        let keeps_state = shape.imports(linker.engine()).any(|(name, _)| {
            name.starts_with("wasmill:plugin/state@") || name.starts_with("wasmill:plugin/timers@")
        });
        Ok(Self {
            keeps_state,
            code: Code::Component(code),
            memories: within_limit(memories)?,
        })
    }

    fn compile_command(engine: &Engine, bytes: &[u8]) -> Result<Self, Refusal> {
        let module = Module::from_binary(engine, bytes).map_err(invalid)?;
        let code = command::link(engine, &module).map_err(|error| {
            wrong_world(format!(
                "it is a core module with no world embedded, and no WASI command either: {error:#}"
            ))
        })?;
        Ok(Self {
            keeps_state: false,
            code: Code::Command(code),
            memories: within_limit(module.resources_required().num_memories)?,
        })
    }
}

fn within_limit(memories: u32) -> Result<usize, Refusal> {
    if memories > limits::PLUGIN_MEMORIES {
        let cause = format!(
            "has more linear memories than the limit of {}",
            limits::PLUGIN_MEMORIES
        );
        return Err(refusal(cause, "compose fewer components into it"));
    }
    Ok(memories as usize)
}

fn builtin(name: &str) -> Result<&'static [u8], Refusal> {
    let names = || BUILTINS.iter().map(|(name, _)| *name);
    let found = BUILTINS.iter().find(|(known, _)| *known == name);
    found.map(|(_, bytes)| *bytes).ok_or_else(|| Refusal {
        cause: "wasmill has no such built-in plugin".into(),
        fix: match did_you_mean(name, names()) {
            Some(known) => format!("did you mean \"builtin:{known}\"?"),
            None => format!(
                "the built-in plugins are {}",
                names().collect::<Vec<_>>().join(", ")
            ),
        },
    })
}

fn read(path: &Path) -> Result<Vec<u8>, Refusal> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| {
        file.take(limits::PLUGIN_BYTES as u64 + 1)
            .read_to_end(&mut bytes)
    });
    match read {
        Ok(length) if length <= limits::PLUGIN_BYTES => Ok(bytes),
        Ok(_) => Err(refusal(
            format!(
                "{} is larger than the limit of {}",
                path.display(),
                ByteSize(limits::PLUGIN_BYTES as u64)
            ),
            "build it for release, without debug information",
        )),
        Err(error) => Err(refusal(
            format!("cannot read {}: {error}", path.display()),
            "build the plugin first; its path is relative to the config file",
        )),
    }
}

/// Makes a component of a core module that embeds its world, or that exports the handler by its
/// canonical name, as the Go and C SDKs do. `None` for any other module.
fn wrap_module(engine: &Engine, module: &[u8]) -> Result<Option<Vec<u8>>, Refusal> {
    // First, since what follows panics on a module that is cut short.
    Module::validate(engine, module).map_err(invalid)?;
    let (stripped, _) = wit_component::metadata::decode(module).map_err(invalid)?;
    let exports_handler = || memchr::memmem::find(module, HANDLE_EXPORT).is_some();
    let wrap = |module: &[u8]| {
        ComponentEncoder::default()
            .module(module)?
            .adapter(ADAPTER_NAME, ADAPTER)?
            .encode()
    };
    let component = match stripped {
        Some(_) => wrap(module),
        None if exports_handler() => with_our_world(module).and_then(|module| wrap(&module)),
        None => return Ok(None),
    };
    component
        .map(Some)
        .map_err(|error| wrong_world(format!("{error:#}")))
}

fn with_our_world(module: &[u8]) -> anyhow::Result<Vec<u8>> {
    let (mut resolve, mut module) = (Resolve::new(), module.to_vec());
    let package = resolve.push_str("plugin.wit", WIT)?;
    let world = resolve.select_world(&[package], Some("stage"))?;
    let (encoding, canonical_names) = (StringEncoding::UTF8, false);
    wit_component::embed_component_metadata(
        &mut module,
        &resolve,
        world,
        encoding,
        canonical_names,
    )?;
    Ok(module)
}

fn invalid(error: impl std::fmt::Display) -> Refusal {
    refusal(
        format!("is not valid WebAssembly: {error:#}"),
        "build it again; the file may be cut short",
    )
}

fn wrong_world(detail: String) -> Refusal {
    refusal(
        format!("is not of the world wasmill:plugin/stage: {detail}"),
        WORLD_FIX,
    )
}
