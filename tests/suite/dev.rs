//! `wasmill dev`.

use std::fs;

use crate::support::*;

/// Its source file holds the path of the Wasm that it stands for.
fn copied() -> Stage {
    let build = r#"cp "$(cat source.txt)" "$WASMILL_OUTPUT""#;
    Stage::new("first", "plugin.wasm").set("build", build)
}

fn dev(config: &Config, source: &str) -> Mill {
    let command = offline("dev", config).file("source.txt", guest(source).to_str().unwrap());
    command
        .args(["--key", "/session"])
        .args(WITH_ADMIN)
        .typed_into()
        .start()
}

#[track_caller]
fn say(mill: &Mill, seq: usize) -> Value {
    mill.type_in(&(turn("ana", seq).text() + "\n"));
    mill.wait_until("an output", || mill.printed().len() > seq);
    mill.printed()[seq].json()
}

#[track_caller]
fn wait_for_line(mill: &Mill, text: &str, times: usize) {
    mill.wait_until(text, || mill.stderr().matches(text).count() >= times);
}

#[test]
fn a_save_is_built_and_loaded_and_a_failed_build_changes_nothing() {
    let mill = dev(&Config::new(copied()).then(counter().untraced()), "probe");
    assert_eq!(
        say(&mill, 0),
        json!({"session": "ana", "seq": 0, "count": 1})
    );

    let save = |name| {
        fs::write(
            mill.folder().join("source.txt"),
            guest(name).to_str().unwrap(),
        )
        .unwrap()
    };
    save("module-wasip1");
    wait_for_line(&mill, "reloaded: ", 1);
    assert_eq!(
        say(&mill, 1),
        json!({"session": "ana", "seq": 1, "count": 2, "stamped": true})
    );

    save("missing");
    wait_for_line(&mill, "the build of plugin.wasm failed", 1);
    assert_eq!(say(&mill, 2)["stamped"], true);
    mill.finish_typing();
    assert_eq!(mill.stderr().matches("building plugin.wasm").count(), 3);
}

#[test]
fn each_stage_shows_its_result_and_a_bad_line_ends_nothing() {
    let mill = dev(
        &Config::new(copied()).then(probe().untraced()),
        "module-wasip1",
    );
    mill.type_in("not json\n");
    mill.type_in("{\"session\":\"ana\",\"probe\":{\"fail_until_attempt\":2,\"drop\":true}}\n");
    mill.finish_typing();
    mill.assert_says("stdin:1: no key");
    mill.assert_says(r#"ana  first: {"session":"ana","probe""#);
    mill.assert_says("ana  probe: attempt 1 failed for now");
    mill.assert_says("ana  probe: no output");
}

#[test]
fn a_change_that_needs_a_restart_gets_one() {
    let config = Config::new(copied()).then(counter().untraced());
    let mill = dev(&config, "probe");
    assert_eq!(say(&mill, 0)["count"], 1);
    let path = mill.folder().join("wasmill.toml");
    let text = fs::read_to_string(&path).unwrap();
    fs::write(path, text.replace("[runtime]", "[runtime]\nworkers = 3")).unwrap();
    wait_for_line(&mill, "ready: ", 2);
    assert_eq!(say(&mill, 1)["count"], 1);
    mill.finish_typing();
}

#[test]
fn it_serves_the_page_from_which_a_dead_letter_can_be_redriven() {
    let config = |stage: Stage| Config::new(copied()).then(stage.untraced());
    let mill = dev(&config(probe().always("permanent", "a bug")), "probe");
    mill.type_in(&(turn("ana", 0).text() + "\n"));
    mill.wait_for_metric("dead_letters_total", 1.0);
    assert_eq!(
        mill.get("/api/dead-letters?pipeline=main").json()["letters"][0]["error"],
        "a bug"
    );

    let path = mill.folder().join("wasmill.toml");
    fs::write(
        &path,
        fs::read_to_string(&path)
            .unwrap()
            .replace("settings.always.permanent", "# "),
    )
    .unwrap();
    wait_for_line(&mill, "reloaded: ", 1);
    let json = [("content-type", "application/json")];
    assert_eq!(
        ask(
            &mill.admin(),
            "POST /api/redrive",
            &json,
            r#"{"pipeline":"main"}"#
        )
        .status,
        400
    );
    assert_eq!(
        ask(
            &mill.admin(),
            "POST /api/redrive",
            &json,
            r#"{"pipeline":"main","all":true}"#
        )
        .json()["count"],
        1
    );
    mill.finish_typing();
    assert_eq!(mill.printed()[1].label(), "ana/0");
}
