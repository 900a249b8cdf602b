//! `check`, and the mistakes that it and `run` refuse with exit code 2.

use std::fs;

use crate::support::*;

/// Both commands refuse the plugin, naming it, its place in the config, and the cause.
#[track_caller]
fn assert_plugin_refused(content: &[u8], cause: &str) {
    let config = Config::new(Stage::new("stage", "bad.wasm"));
    for subcommand in ["check", "run"] {
        let command = offline(subcommand, &config).file("bad.wasm", content);
        let mill = command.soon_exits_with(2);
        for expected in ["bad.wasm", "wasmill.toml:", cause] {
            mill.assert_says(expected);
        }
    }
}

#[test]
fn a_good_config_passes_with_no_broker() {
    let check = offline("check", &Config::new(probe()).then(stamp()));
    check.exits_with(0).assert_says("wasmill.toml is valid");
}

#[test]
fn all_mistakes_come_at_once_each_with_its_line() {
    let lines = [
        "[[pipeline]]",
        "name = 'chat'",
        "input = 'chat.in'",
        "ouptut = 'chat.out'",
        "[[pipeline.stage]]",
        "name = 'stage'",
        "plugin = 'builtin:fault'",
        "timeout = 'soon'",
        "settings.rate = '${WASMILL_TEST_UNSET}'",
    ];
    let mill = Invocation::with_config("check", &lines.join("\n")).exits_with(2);
    for line in [4, 8, 9] {
        mill.assert_says(&format!("wasmill.toml:{line}:"));
    }
    mill.assert_says("\"output\"");
    mill.assert_says("WASMILL_TEST_UNSET");
    assert_eq!(mill.stdout(), "");
}

#[test]
fn two_pipelines_cannot_share_a_group() {
    let config = Config::new(probe()).linked_to("second", probe());
    let check = offline("check", &config.pipeline("group", "{job}"));
    check.exits_with(2).assert_says("group");
}

#[test]
fn a_client_property_that_is_unsafe_or_unknown_is_refused() {
    for property in ["enable.auto.commit", "no.such.property"] {
        let check = offline("check", &Config::new(probe()).client(property, "true"));
        check.exits_with(2).assert_says(property);
    }
}

#[test]
fn a_file_that_is_not_wasm_is_refused() {
    assert_plugin_refused(b"#!/bin/sh\n", "WebAssembly");
    assert_plugin_refused(b"", "WebAssembly");
}

#[test]
fn a_plugin_that_is_cut_short_is_refused() {
    let whole = fs::read(guest("probe")).unwrap();
    assert_plugin_refused(&whole[..whole.len() / 2], "WebAssembly");
}

#[test]
fn a_plugin_of_the_wrong_world_is_refused() {
    let component = r#"(component
        (core module $m (func (export "greet")))
        (core instance $i (instantiate $m))
        (func (export "greet") (canon lift (core func $i "greet"))))"#;
    let module = r#"(module (func (export "greet")))"#;
    for text in [component, module] {
        assert_plugin_refused(&wat::parse_str(text).unwrap(), "world");
    }
}

#[test]
fn a_plugin_that_does_not_exist_is_refused() {
    for (plugin, hint) in [("gone.wasm", "gone.wasm"), ("builtin:falt", "fault")] {
        let check = offline("check", &Config::new(Stage::new("stage", plugin)));
        check.exits_with(2).assert_says(hint);
    }
}

#[test]
fn a_plugin_is_found_beside_its_config_and_not_in_the_working_folder() {
    let config = Config::new(Stage::new("stage", "plugin.wasm"));
    Invocation::new()
        .file("app/wasmill.toml", config.text(LOCAL, &closed_address()))
        .file("app/plugin.wasm", fs::read(guest("probe")).unwrap())
        .file("plugin.wasm", "not this one")
        .args(["check", "app/wasmill.toml"])
        .exits_with(0);
}

#[test]
fn an_init_that_fails_is_reported_without_the_secrets_that_it_repeats() {
    const SECRET: &str = "very-secret-4711";
    let stage = probe()
        .set("settings.init", "fail")
        .set("settings.token", "${TOKEN}");
    for subcommand in ["check", "run"] {
        let command = offline(subcommand, &Config::new(stage.clone()));
        let mill = command.env("TOKEN", SECRET).exits_with(2);
        mill.assert_says("probe refuses its settings");
        mill.assert_never_prints(SECRET);
    }
}

#[test]
fn an_init_that_traps_or_never_returns_is_reported() {
    for (init, cause) in [("trap", "trap"), ("spin", "timed out")] {
        let stage = probe().set("settings.init", init).set("timeout", "1s");
        let check = offline("check", &Config::new(stage));
        check.soon_exits_with(2).assert_says(cause);
    }
}

#[test]
fn bad_usage_exits_with_2_and_names_the_mistake() {
    let cases = [
        (&["frobnicate"][..], "frobnicate"),
        (&["check"], "CONFIG"),
        (&["check", "absent.toml"], "absent.toml"),
    ];
    for (args, mistake) in cases {
        let mill = Invocation::new().args(args).exits_with(2);
        mill.assert_says(mistake);
        assert_eq!(mill.stdout(), "");
    }
}
