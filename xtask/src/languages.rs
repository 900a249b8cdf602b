//! The languages other than Rust: which of them this machine can test, and their linters.

use std::env;
use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use wasmill_languages::Language;

use crate::root;
use crate::toolchain::{capture, run};

/// Makes a missing toolchain an error.
const REQUIRE_ALL_VARIABLE: &str = "WASMILL_TEST_ALL";

/// Installs every toolchain that can be had, and returns the languages that have none.
pub fn install() -> Result<Vec<Language>> {
    let mut missing = Vec::new();
    for language in Language::ALL {
        if !tolerate(language.install())? {
            missing.push(language);
        }
    }
    Ok(missing)
}

/// Whether a tool could be had. If not, that is a warning, unless all are required.
pub fn tolerate(attempt: Result<()>) -> Result<bool> {
    match attempt {
        Err(error) if env::var_os(REQUIRE_ALL_VARIABLE).is_none() => {
            eprintln!("warning: {error:#}");
            Ok(false)
        }
        attempt => attempt.map(|()| true),
    }
}

pub fn lint() -> Result<()> {
    let missing = install()?;
    for language in Language::ALL {
        match language {
            _ if missing.contains(&language) => eprintln!("lint: skipped {}", language.name()),
            Language::Rust => run(&mut command(
                ".",
                "rustfmt --check --edition=2024 guest-sdk/templates/rust/src/lib.rs guest-sdk/conformance/rust/src/lib.rs",
            ))?,
            Language::C => lint_c()?,
            Language::Go => lint_go()?,
            Language::Python => lint_python()?,
            Language::Js => {
                let eslint = "guest-sdk/node_modules/.bin/eslint --config guest-sdk/eslint.config.js --max-warnings 0 guest-sdk runtime/src/admin/page";
                run(&mut command(".", eslint))?;
                for project in ["guest-sdk", "runtime/src/admin/page"] {
                    run(command(".", "guest-sdk/node_modules/.bin/tsc --project").arg(project))?;
                }
            }
        }
    }
    Ok(())
}

fn lint_c() -> Result<()> {
    let line =
        "cc -fsyntax-only -std=gnu23 -Wall -Wextra -Werror -Wno-attributes -Ic c/*.c */c/plugin.c";
    run(command("guest-sdk", "sh -c").arg(line))?;
    run(&mut command(
        ".",
        "guest-sdk/.venv/bin/python-zig fmt --check plugins/examples/cards.zig",
    ))
}

fn lint_go() -> Result<()> {
    let unformatted = capture(&mut command(
        ".",
        "gofmt -l guest-sdk/go guest-sdk/templates/go guest-sdk/conformance/go tests/bench/peers/go",
    ))?;
    ensure!(unformatted.is_empty(), "gofmt would change:\n{unformatted}");
    // From the SDK's folder, where the two plugins find their imports.
    for target in [
        "./...",
        "../templates/go/plugin.go",
        "../conformance/go/plugin.go",
    ] {
        run(command("guest-sdk/go", "go vet")
            .arg(target)
            .envs([("GOOS", "wasip1"), ("GOARCH", "wasm")]))?;
    }
    run(&mut command("guest-sdk/go", "go vet ./..."))?;
    run(&mut command("tests/bench/peers/go", "go vet ./..."))
}

fn lint_python() -> Result<()> {
    run(&mut command(".", "guest-sdk/.venv/bin/ruff check"))?;
    run(&mut command(
        ".",
        "guest-sdk/.venv/bin/ruff format --check guest-sdk plugins",
    ))?;
    let scratch = tempfile::tempdir()?;
    let bindings = scratch.path().join("bindings");
    fs::create_dir(&bindings)?;
    let generate =
        "guest-sdk/.venv/bin/componentize-py --wit-path guest-sdk/wit --world stage bindings";
    run(command(".", generate).arg(&bindings))?;
    for sources in [
        "guest-sdk/python/wasmill guest-sdk/templates/python/plugin.py",
        "guest-sdk/conformance/python/plugin.py plugins/nlu/evaluate.py",
    ] {
        let mypy = format!(
            "guest-sdk/.venv/bin/mypy --strict --python-version 3.14 --follow-imports silent {sources}"
        );
        let paths = env::join_paths([&bindings, &root().join("guest-sdk/python")])?;
        run(command(".", &mypy).env("MYPYPATH", paths))?;
    }
    Ok(())
}

/// `folder`, and a program with a slash in it, start at the top of the repository.
fn command(folder: &str, line: &str) -> Command {
    let (program, args) = line.split_once(' ').unwrap_or((line, ""));
    let mut command = Command::new(if program.contains('/') {
        root().join(program)
    } else {
        program.into()
    });
    command
        .args(args.split_whitespace())
        .current_dir(root().join(folder));
    command
}
