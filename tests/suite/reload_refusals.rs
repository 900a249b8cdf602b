//! A reload that is bad, or needs a restart, is refused with its cause, and the old version serves.

use std::fs::File;
use std::io::Write;

use wasmill_cluster::Signal;

use crate::support::*;

#[test]
fn a_plugin_that_is_truncated_and_rewritten_under_load_is_served_by_its_old_version_meanwhile() {
    let config = Config::new(Stage::new("stamp", "stage.wasm"));
    let mill = serving(&config).file("stage.wasm", stamp_plugin(1)).start();
    let (sent, plugin) = (round_robin(20, 250), stamp_plugin(2));
    let mut batches = sent.chunks(1_000);
    mill.answers(batches.next().unwrap());
    for (content, cause) in [
        (&plugin[..0], "the file has become empty"),
        (&plugin[..plugin.len() / 2], "the file may be cut short"),
        (b"<html>", "is not a WebAssembly file"),
    ] {
        mill.feed(batches.next().unwrap());
        mill.refuses("stage.wasm", content, cause);
    }
    mill.wait_for_printed(4_000);
    mill.applies("stage.wasm", plugin);
    mill.feed(batches.next().unwrap());
    mill.finish_typing();

    let outputs = mill.printed();
    assert_once_in_order(&sent, &outputs);
    let stamps: Vec<_> = outputs.iter().map(stamp_of).collect();
    assert_eq!(stamps, [vec![1; 4_000], vec![2; 1_000]].concat());
}

#[test]
fn a_bad_reload_is_refused_whole() {
    let config =
        |version, second: Stage| local_text(&Config::new(second).then(versioned("probe", version)));
    let second = || probe_named("second");
    let mill = serving(&Config::new(probe()))
        .file("wasmill.toml", config(1, second()))
        .start();
    mill.answer(turn("a", 0));
    let canary = second()
        .set("canary.percent", 5)
        .set("canary.settings.init", "fail");
    for (text, cause) in [
        (
            config(2, second().set("settings.init", "trap")),
            "could not start",
        ),
        (
            config(
                2,
                second().set("settings.init", "spin").set("timeout", "50ms"),
            ),
            "timed out",
        ),
        (
            config(2, second().set("plugin", "later.wasm")),
            "cannot read later.wasm",
        ),
        (
            config(2, canary),
            r#"the canary of stage "second" could not start"#,
        ),
        (
            config(2, second().set("timeuot", "1s")),
            r#"did you mean "timeout"?"#,
        ),
        (config(2, second()) + "[[pipeline", "wasmill.toml:"),
        ("[kafka]\n".into(), "has no pipeline"),
    ] {
        mill.refuses("wasmill.toml", text, cause);
        assert_eq!(mill.answer(turn("a", 0)).header("version"), "1");
    }

    // The file that a refused config lacks is watched for too.
    mill.refuses(
        "wasmill.toml",
        config(2, second().always("print", "${file:later}")),
        "no such file",
    );
    mill.applies("later", "hello");
}

#[test]
fn half_a_config_is_not_applied_while_its_writer_is_at_work() {
    let config = |version| Config::new(versioned("probe", version)).then(stamp());
    let mill = serving(&config(1)).start();
    mill.answer(turn("a", 0));
    let text = local_text(&config(2));
    let (valid_half, rest) = text.split_at(text.rfind("[[pipeline.stage]]").unwrap());

    let mut file = File::create(mill.folder().join("wasmill.toml")).unwrap();
    file.write_all(valid_half.as_bytes()).unwrap();
    mill.wait_until("the wait", || mill.stderr().contains("written and closed"));
    assert_eq!(mill.answer(turn("a", 1)).header("version"), "1");
    let news = mill.reload_after(move || file.write_all(rest.as_bytes()).unwrap());
    assert!(
        news.contains("reloaded: ") && !news.contains("the chain is now"),
        "{news}"
    );
}

#[test]
fn an_emptied_file_is_taken_only_on_sighup() {
    let mill = serving(&Config::new(versioned("probe", "<${file:name}>")))
        .file("name", "a")
        .start();
    mill.answer(turn("a", 0));
    mill.refuses("name", "", "the file has become empty");
    assert_eq!(mill.answer(turn("a", 1)).header("version"), "<a>");
    mill.reload_after(|| mill.signal(Signal::Hangup));
    assert_eq!(mill.answer(turn("a", 2)).header("version"), "<>");
}

#[test]
fn each_change_that_needs_a_restart_is_named() {
    let mill = serving(&Config::new(probe())).start();
    mill.answer(turn("a", 0));
    let changed = Config::new(counter().set("state_ttl", "1h"))
        .pipeline("input", "other")
        .pipeline("group", "other")
        .pipeline("start", "latest")
        .pipeline("session", "json:/session")
        .pipeline("buffer", "1MiB")
        .dedup("json:/seq")
        .runtime("workers", 77)
        .runtime("memory", "333MiB")
        .runtime("drain_timeout", "1s")
        .linked_to("second", probe());
    mill.refuses("wasmill.toml", local_text(&changed), "needs a restart");
    for key in ["input", "group", "start", "session", "buffer", "dedup"] {
        mill.assert_says(&format!(
            r#"a change to {key} of pipeline "main" needs a restart"#
        ));
    }
    for key in ["workers", "memory", "drain_timeout"] {
        mill.assert_says(&format!("a change to {key} in [runtime] needs a restart"));
    }
    mill.assert_says(r#"state_ttl of stage "probe" needs a restart"#);
    mill.assert_says(r#"giving the stateless pipeline "main" a plugin that imports state"#);
    mill.assert_says(r#"adding pipeline "second" needs a restart"#);
    assert_eq!(mill.answer(turn("a", 1)).json(), turn("a", 1).json());
}

#[test]
fn a_stage_that_may_hold_state_is_neither_renamed_nor_removed() {
    let mill = serving(&Config::new(counter())).start();
    assert_eq!(mill.answer(turn("a", 0)).json()["count"], 1);
    let renamed = local_text(&Config::new(keeper("renamed")));
    mill.refuses(
        "wasmill.toml",
        &renamed,
        r#"removing or renaming stage "probe""#,
    );

    // Not even by way of a plugin that keeps none.
    mill.switch_to(&Config::new(probe()));
    mill.answer(turn("a", 1));
    mill.refuses("wasmill.toml", &renamed, "reset --forget-stage probe");
    mill.switch_to(&Config::new(counter()));
    assert_eq!(mill.answer(turn("a", 2)).json()["count"], 2);
}
