//! Which Wasm files there are, and how they are compiled to the same bytes on any machine.

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result};
use serde_json::Value;

use super::staging::Staging;
use crate::toolchain::{capture, run};

const WASIP2: &str = "wasm32-wasip2";
const WASIP1: &str = "wasm32-wasip1";
const BARE: &str = "wasm32-unknown-unknown";
pub const TARGETS: [&str; 3] = [WASIP2, WASIP1, BARE];

/// The rest is in the release profile of `plugins/Cargo.toml`.
pub const RUSTFLAGS: [&str; 1] = ["-Ctarget-feature=+simd128"];

/// A committed Wasm file, then the package and the target that it is built from.
pub const ARTIFACTS: &[(&str, &str, &str)] = &[
    ("plugins/built/deliver.wasm", "builtin-deliver", WASIP2),
    ("plugins/built/fault.wasm", "builtin-fault", WASIP2),
    ("plugins/built/llm.wasm", "builtin-llm", WASIP2),
    ("plugins/built/match.wasm", "builtin-match", WASIP2),
    ("plugins/built/nlu.wasm", "builtin-nlu", WASIP2),
    ("plugins/built/template.wasm", "builtin-template", WASIP2),
    ("plugins/built/validate.wasm", "builtin-validate", WASIP2),
    ("plugins/examples/built/burst.wasm", "example-burst", WASIP2),
    (
        "plugins/examples/built/orders.wasm",
        "example-orders",
        WASIP2,
    ),
    ("tests/guests/built/bench.wasm", "guest-bench", WASIP2),
    (
        "tests/guests/built/bench-http.wasm",
        "guest-bench-http",
        WASIP2,
    ),
    (
        "tests/guests/built/bench-stateful.wasm",
        "guest-bench-stateful",
        WASIP2,
    ),
    ("tests/guests/built/chaos.wasm", "guest-chaos", WASIP2),
    ("tests/guests/built/probe.wasm", "guest-probe", WASIP2),
    (
        "tests/guests/built/probe-stateful.wasm",
        "guest-probe-stateful",
        WASIP2,
    ),
    (
        "tests/guests/built/probe-wasi-http.wasm",
        "guest-probe-wasi-http",
        WASIP2,
    ),
    (
        "tests/guests/built/module-wasip1.wasm",
        "guest-stamp",
        WASIP1,
    ),
    ("tests/guests/built/module-bare.wasm", "guest-stamp", BARE),
];

/// Builds every artifact, and returns each one's path in the repository with its bytes.
pub fn all(staging: &Staging) -> Result<Vec<(&'static str, Vec<u8>)>> {
    let mut rustflags = RUSTFLAGS.map(String::from).to_vec();
    rustflags.extend(path_remaps(staging)?);

    let mut built = Vec::new();
    for target in TARGETS {
        let artifacts = ARTIFACTS.iter().filter(|(_, _, wanted)| *wanted == target);
        let mut cargo = staging.cargo("build");
        cargo.args(["--release", "--target", target]);
        cargo.args(
            artifacts
                .clone()
                .flat_map(|(_, package, _)| ["--package", package]),
        );
        // The caller's own build settings must not reach the committed files.
        cargo
            .env("CARGO_ENCODED_RUSTFLAGS", rustflags.join("\x1f"))
            .env("CARGO_INCREMENTAL", "0");
        for (name, _) in env::vars_os()
            .filter(|(name, _)| name.as_encoded_bytes().starts_with(b"CARGO_PROFILE_"))
        {
            cargo.env_remove(name);
        }
        run(&mut cargo)?;

        for (path, package, _) in artifacts {
            let file = staging.build_dir().join(format!(
                "{target}/release/{}.wasm",
                package.replace('-', "_")
            ));
            built.push((
                *path,
                fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?,
            ));
        }
    }
    Ok(built)
}

/// Panic messages name source files, which would otherwise show where this machine keeps them.
fn path_remaps(staging: &Staging) -> Result<Vec<String>> {
    let remap = |from: &Path, to: &str| format!("--remap-path-prefix={}={to}", from.display());

    let metadata: Value = serde_json::from_str(&capture(
        staging.cargo("metadata").arg("--format-version=1"),
    )?)?;
    let packages = metadata["packages"]
        .as_array()
        .context("`cargo metadata` listed no packages")?;
    let registries: BTreeSet<_> = packages
        .iter()
        .filter(|package| !package["source"].is_null())
        .filter_map(|package| {
            Path::new(package["manifest_path"].as_str()?)
                .ancestors()
                .nth(2)
        })
        .collect();
    let mut remaps: Vec<_> = registries
        .into_iter()
        .map(|folder| remap(folder, "/crates"))
        .collect();

    // Where the rust-src component is installed, rustc names its files instead of this stand-in.
    let rust_src = staging.toolchain.sysroot()?.join("lib/rustlib/src/rust");
    remaps.push(remap(
        &rust_src,
        &format!("/rustc/{}", staging.toolchain.compiler()?.commit),
    ));
    Ok(remaps)
}

#[cfg(test)]
mod tests {
    use crate::root;

    use super::*;

    /// The host skips state lookups for a plugin that imports neither state nor timers.
    #[test]
    fn a_component_imports_only_the_interfaces_that_it_uses() {
        let imports = |path: &str| {
            let wasm = fs::read(root().join(path)).unwrap();
            let text = String::from_utf8_lossy(&wasm);
            ["state", "timers", "http"]
                .map(|name| text.contains(&format!("wasmill:plugin/{name}@")))
        };
        assert_eq!(imports("tests/guests/built/bench.wasm"), [false; 3]);
        assert_eq!(
            imports("tests/guests/built/probe.wasm"),
            [false, false, true]
        );
        assert_eq!(
            imports("tests/guests/built/bench-stateful.wasm"),
            [true, true, false]
        );
    }
}
