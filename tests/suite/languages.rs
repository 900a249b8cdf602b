//! `wasmill new` and `build`, and one conformance suite for every SDK.

use std::fs;
use std::path::{Path, PathBuf};

use wasmill_cluster::output_of;
use wasmill_languages::{Language, Project, sdk_folder};

use crate::support::*;

macro_rules! in_each_language {
    ($($module:ident: $language:ident $(and $other:ident)?),*) => {$(
        mod $module {
            $(
                #[test]
                #[ignore = "needs the language's toolchain: run `cargo xtask test`"]
                fn $other() {
                    super::$other();
                }
            )?

            #[test]
            #[ignore = "needs the language's toolchain: run `cargo xtask test`"]
            fn a_new_project_works_and_the_sdk_conforms() {
                let project = super::project(super::Language::$language).with_toolchain().unwrap();
                super::works_as_it_is(&project);
                super::conforms(&project, super::Language::$language);
            }
        }
    )*};
}

in_each_language!(rust: Rust, python: Python, js: Js, go: Go, c: C and zig_example_is_built_from_its_source);

/// An installed wasmill can be tested in the place of the one that was just built.
fn project(language: Language) -> Project {
    let installed = std::env::var_os("WASMILL_TEST_INSTALLED").map(PathBuf::from);
    Project::new(
        &installed.unwrap_or(env!("CARGO_BIN_EXE_wasmill").into()),
        language,
    )
    .unwrap()
}

#[track_caller]
fn run(project: &Project, args: &str) -> Result<String, String> {
    let mut command = project.wasmill().unwrap();
    command
        .args(args.split(' '))
        .env("XDG_CACHE_HOME", project.path(".cache"));
    output_of(&mut command).map_err(|error| format!("{error:#}"))
}

#[track_caller]
fn printed(project: &Project, args: &str) -> Vec<Record> {
    let stdout = run(project, args).unwrap_or_else(|error| panic!("{error:.3000}"));
    stdout
        .lines()
        .map(|line| Record::from_line(line).unwrap())
        .collect()
}

#[track_caller]
fn passes_tests(project: &Project, config: &str) {
    let report = run(project, &format!("test {config}")).unwrap_or_else(|error| panic!("{error}"));
    let tests = fs::read_to_string(project.path(config))
        .unwrap()
        .matches("[[test]]")
        .count();
    assert!(
        report.ends_with(&format!("\n{tests} passed, 0 failed\n")),
        "{report}"
    );
}

fn works_as_it_is(project: &Project) {
    project.build().unwrap();
    passes_tests(project, "wasmill.toml");
    let outputs = printed(project, "run wasmill.toml --input sample.jsonl");
    let mut texts: Vec<_> = outputs
        .iter()
        .map(|output| output.json()["text"].to_string())
        .collect();
    texts.sort();
    assert_eq!(texts, [r#""Hello, ada!""#, r#""Hello, bo!""#]);
}

fn conforms(project: &Project, language: Language) {
    project.build_conformance_guest().unwrap();
    let read = |name: &str| fs::read_to_string(sdk_folder().join("conformance").join(name));
    let extra = read(&format!("{}/extra.toml", language.name())).unwrap_or_default();
    fs::write(
        project.path("suite.toml"),
        read("suite.toml").unwrap() + &extra,
    )
    .unwrap();
    passes_tests(project, "suite.toml");

    let with_stage = |keys: &str, lines: &str| {
        let config = "[[pipeline]]\nname = 'p'\ninput = 'in'\noutput = 'out'\n\
                      [[pipeline.stage]]\nname = 's'\nplugin = 'plugin.wasm'\n";
        fs::write(project.path("one.toml"), format!("{config}{keys}")).unwrap();
        fs::write(project.path("one.jsonl"), lines).unwrap();
        "run one.toml --input one.jsonl --key /0"
    };
    let refusal = run(
        project,
        with_stage("settings = { greeting = 'x', colour = 'red' }", ""),
    );
    assert!(refusal.unwrap_err().contains("colour"));

    let fresh = |case: &str| {
        let keys =
            format!("fresh_instance = true\nsettings = {{ greeting = 'x', always = '{case}' }}");
        let outputs = printed(project, with_stage(&keys, &"[1]\n".repeat(3)));
        outputs.iter().map(Record::text).collect::<Vec<_>>()
    };
    assert_eq!(fresh("model"), ["built x", "cached x", "cached x"]);
    let random = fresh("random");
    assert!(
        random[0] != random[1] && random[1] != random[2],
        "{random:?}"
    );

    // 240 MB pass through an instance that has room for a quarter of that, so a leak would end it.
    // Python and JavaScript do outgrow it, and there the host must replace it before a call fails.
    let values: Vec<_> = (0..600)
        .map(|seq| json!([1, "x".repeat(100_000 + seq)]).to_string())
        .collect();
    let keys = "memory = '64MiB'\nconcurrency = 1\nsettings = { greeting = 'x', always = 'churn' }";
    let outputs = printed(project, with_stage(keys, &values.join("\n")));
    assert!(
        outputs.iter().map(Record::text).eq(values),
        "a large value changed"
    );
    let was_replaced = outputs[599].header("trace") != "600";
    assert!(
        !was_replaced || matches!(language, Language::Python | Language::Js),
        "it leaks"
    );
}

#[test]
fn a_missing_toolchain_gets_the_command_that_installs_it() {
    let bare = tempfile::tempdir().unwrap();
    for program in ["sh", "dirname", "uname", "tr"] {
        std::os::unix::fs::symlink(
            Path::new("/usr/bin").join(program),
            bare.path().join(program),
        )
        .unwrap();
    }
    for (language, command) in [
        (Language::Rust, "sh.rustup.rs"),
        (Language::Python, "apt-get install python3-venv"),
        (Language::Js, "apt-get install nodejs"),
        (Language::Go, "go.dev/dl/"),
        (Language::C, "apt-get install python3-venv"),
    ] {
        let project = project(language);
        let mut build = project.wasmill().unwrap();
        let error = output_of(
            build
                .args(["build", "wasmill.toml"])
                .env("PATH", bare.path()),
        )
        .unwrap_err();
        assert!(error.to_string().contains(command), "{error}");
        assert!(!project.path("plugin.wasm").exists());
    }
}

#[test]
fn new_overwrites_nothing() {
    let mill = Invocation::new()
        .file("app/notes.txt", "mine")
        .args(["new", "app", "--lang", "go"])
        .exits_with(2);
    mill.assert_says("notes.txt");
    assert!(!mill.folder().join("app/wasmill.toml").exists());
}

#[test]
fn a_failed_build_leaves_the_plugin_as_it_was() {
    for (command, error) in [
        ("echo half > \"$WASMILL_OUTPUT\"; exit 3", "failed"),
        ("echo text > \"$WASMILL_OUTPUT\"", "not WebAssembly"),
    ] {
        let config = Config::new(Stage::new("s", "plugin.wasm").set("build", command));
        let mill = offline("build", &config)
            .file("plugin.wasm", "old")
            .exits_with(1);
        mill.assert_says(error);
        assert_eq!(fs::read(mill.folder().join("plugin.wasm")).unwrap(), b"old");
    }
}

/// The tests above build those two files, so the manual's code is known to work.
#[test]
fn each_block_of_code_on_a_page_is_from_the_template_or_the_conformance_guest() {
    for language in Language::ALL {
        let (name, source) = (language.name(), language.source());
        let read = |path: String| fs::read_to_string(repository().join(path)).unwrap();
        let built = ["templates", "conformance"]
            .map(|kind| read(format!("guest-sdk/{kind}/{name}/{source}")));
        let page = read(format!("docs/languages/{name}.md"));
        let blocks = page
            .split("```")
            .skip(1)
            .step_by(2)
            .filter(|block| !block.starts_with("sh\n"));
        let blocks: Vec<_> = blocks
            .map(|block| block.split_once('\n').unwrap().1)
            .collect();
        assert!(!blocks.is_empty(), "{name}.md has no code");
        for block in blocks {
            assert!(
                built.iter().any(|source| source.contains(block)),
                "{name}.md has code that is not built:\n{block}"
            );
        }
    }
}

fn zig_example_is_built_from_its_source() {
    let read = |path: &str| fs::read(repository().join(path)).unwrap();
    let tools = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(
        sdk_folder().join(".venv/bin/python-zig"),
        tools.path().join("zig"),
    )
    .unwrap();
    let mill = Invocation::new()
        .file("configs/cards.toml", read("configs/cards.toml"))
        .file(
            "plugins/examples/cards.zig",
            read("plugins/examples/cards.zig"),
        )
        .env("PATH", format!("{}:/usr/bin:/bin", tools.path().display()))
        .args(["build", "configs/cards.toml"])
        .exits_with(0);
    let built = "plugins/examples/built/cards.wasm";
    assert!(
        fs::read(mill.folder().join(built)).unwrap() == read(built),
        "run `wasmill build configs/cards.toml`"
    );
}
