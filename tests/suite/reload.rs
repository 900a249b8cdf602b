//! Hot loading: what takes effect, when, and at what cost.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::symlink;

use wasmill_cluster::Signal;

use crate::support::*;

fn version(mill: &Mill) -> String {
    mill.answer(turn("a", 0)).header("version").into()
}

#[test]
fn a_plugin_a_setting_and_an_included_file_take_effect_on_save() {
    let config = |version: &str| {
        Config::new(Stage::new("stamp", "stage.wasm")).then(versioned("probe", version))
    };
    let mill = serving(&config("first"))
        .file("stage.wasm", stamp_plugin(1))
        .file("name.txt", "third\n")
        .start();
    assert_eq!(version(&mill), "first");

    mill.applies("stage.wasm", stamp_plugin(2));
    assert_eq!(stamp_of(&mill.answer(turn("a", 0))), 2);
    mill.switch_to(&config("second"));
    assert_eq!(version(&mill), "second");
    mill.switch_to(&config("${file:name.txt}"));
    assert_eq!(version(&mill), "third");
    mill.applies("name.txt", "\u{feff}fourth\r\n");
    assert_eq!(version(&mill), "fourth");
    mill.finish_typing();
}

#[test]
fn with_watching_off_only_sighup_reloads() {
    let config = |version| Config::new(versioned("probe", version)).runtime("watch", false);
    let mill = serving(&config(1)).start();
    assert_eq!(version(&mill), "1");
    mill.save("wasmill.toml", local_text(&config(2)));
    wait_until_steady("a save to go unnoticed", Duration::from_millis(500), || {
        mill.stderr()
    });
    assert_eq!(version(&mill), "1");

    mill.reload_after(|| mill.signal(Signal::Hangup));
    assert_eq!(version(&mill), "2");
    let news = mill.reload_after(|| mill.signal(Signal::Hangup));
    assert!(news.contains("nothing has changed"), "{news}");
}

#[test]
fn a_config_map_swaps_all_of_its_files_in_one_reload() {
    let stages =
        Config::new(Stage::new("stamp", "stage.wasm")).then(versioned("probe", "${file:name.txt}"));
    let invocation = serving(&stages);
    let folder = invocation.folder().to_owned();
    // As the kubelet does it.
    let publish = |version: usize| {
        let data = folder.join(format!("..{version}"));
        fs::create_dir(&data).unwrap();
        fs::write(data.join("wasmill.toml"), local_text(&stages)).unwrap();
        fs::write(data.join("stage.wasm"), stamp_plugin(version)).unwrap();
        fs::write(data.join("name.txt"), version.to_string()).unwrap();
        symlink(format!("..{version}"), folder.join("..data_tmp")).unwrap();
        fs::rename(folder.join("..data_tmp"), folder.join("..data")).unwrap();
        drop(fs::remove_dir_all(
            folder.join(format!("..{}", version - 1)),
        ));
    };
    publish(1);
    fs::remove_file(folder.join("wasmill.toml")).unwrap();
    for name in ["wasmill.toml", "stage.wasm", "name.txt"] {
        symlink(format!("..data/{name}"), folder.join(name)).unwrap();
    }
    let mill = invocation.start();
    for version in 1..=3 {
        if version > 1 {
            mill.reload_after(|| publish(version));
        }
        let output = mill.answer(turn("a", 0));
        assert_eq!(
            (stamp_of(&output), output.header("version")),
            (version, &*version.to_string())
        );
    }
    assert!(!mill.has_error("refused"));
}

#[test]
fn an_unchanged_stage_keeps_its_instances() {
    let config = |version| {
        let kept = probe_named("kept")
            .always("describe", true)
            .set("retry.attempts", version);
        Config::new(versioned("changed", version))
            .then(kept)
            .runtime("workers", 1)
    };
    let mill = serving(&config(1)).start();
    let calls = || mill.answer(turn("a", 0)).json()["instance_calls"].clone();
    assert_eq!(calls(), 1);
    let news = mill.switch_to(&config(2));
    assert!(
        news.contains(r#"stage "changed" has new instances"#),
        "{news}"
    );
    assert_eq!(calls(), 2);
}

#[test]
fn a_retrying_record_gets_the_new_version_on_its_next_attempt() {
    let broken = probe()
        .holding()
        .always("hold", "fail")
        .back_off("20ms", "20ms");
    let mill = serving(&Config::new(broken)).start();
    mill.feed(&turns("a", 0..3));
    mill.wait_for_calls(2);
    mill.switch_to(&Config::new(versioned("probe", "mended")));

    let outputs = mill.wait_for_printed(3);
    assert_eq!(labels(&outputs), ["a/0", "a/1", "a/2"]);
    assert!(
        outputs
            .iter()
            .all(|output| output.header("version") == "mended")
    );
    let attempts = attempts(&mill.calls_for(0));
    assert!(
        attempts.iter().copied().eq(1..=attempts.len() as u32),
        "{attempts:?}"
    );
}

#[test]
fn with_more_calls_than_instances_calls_wait_through_a_reload_and_spend_no_attempts() {
    let config = |version| {
        // The first is slow, so that calls still wait when even a slow reload ends.
        let sleep_ms = if version == 0 { 500 } else { 50 };
        let stage = versioned("probe", version).always("sleep_ms", sleep_ms);
        Config::new(stage.set("concurrency", 3).set("retry.attempts", 1))
    };
    let (mill, sent) = (serving(&config(0)).start(), round_robin(120, 1));
    mill.feed(&sent);
    mill.wait_for_calls(1);
    for version in 1..=3 {
        mill.switch_to(&config(version));
    }
    mill.finish_typing();

    let (outputs, calls) = (mill.printed(), mill.calls());
    assert_once_in_order(&sent, &outputs);
    assert_eq!(attempts(&calls), [1; 120]);
    assert_eq!(most_at_once(&calls), 3);
    assert_eq!(outputs[0].header("version"), "0");
    assert_ne!(
        outputs[119].header("version"),
        "0",
        "a waiting call stayed with the old version"
    );
}

#[test]
fn old_versions_give_back_their_instances_and_code() {
    let config = |version| {
        Config::new(
            versioned("probe", version)
                .set("plugin", "stage.wasm")
                .always("sleep_ms", 30),
        )
    };
    let plugins = ["probe", "probe-wasi-http"].map(|name| fs::read(guest(name)).unwrap());
    let mill = serving(&config(0)).file("stage.wasm", &plugins[0]).start();
    // Each instance reserves gigabytes of address space, and each plugin's code is mapped as such.
    let mappings = || {
        let maps = fs::read_to_string(format!("/proc/{}/maps", mill.pid())).unwrap();
        let size = |line: &str| {
            let (start, end) = line.split(' ').next().unwrap().split_once('-').unwrap();
            u64::from_str_radix(end, 16).unwrap() - u64::from_str_radix(start, 16).unwrap()
        };
        let is_code = |line: &&str| line.contains(" r-xp ") && line.split_whitespace().count() == 5;
        let reserved: u64 = maps
            .lines()
            .filter(|line| line.contains(" ---p "))
            .map(size)
            .sum();
        (reserved >> 32, maps.lines().filter(is_code).count())
    };
    mill.answers(&round_robin(20, 1));
    let (instances, code) = mappings();
    assert!(
        instances >= 2 && code >= 1,
        "{instances} instances, {code} plugins"
    );
    for version in 1..=5 {
        mill.applies("stage.wasm", &plugins[version % 2]);
        mill.answers(&round_robin(20, 1));
    }
    mill.switch_to(&Config::new(versioned("other", 0)));
    mill.wait_until("old versions to be freed", || {
        mappings() == (1, code) || mappings() == (0, code)
    });
}

#[test]
fn a_new_key_for_an_upstream_frees_the_calls_behind_its_breaker() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty());
            let is_let_in = head
                .filter(|line| line.ends_with("Bearer fresh-key"))
                .count()
                == 1;
            let status = if is_let_in {
                "200 OK"
            } else {
                "429 Wait\r\nretry-after: 3600"
            };
            drop(write!(
                stream,
                "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"
            ));
        }
    });
    let stage = probe()
        .set("upstreams", json!(["api"]))
        .always("http.url", "http://api/")
        .always("http.fail_on_status", true);
    let text = local_text(&Config::new(stage))
        + &format!(
            "[upstreams.api]\nurl = 'http://{address}'\nheaders.authorization = 'Bearer ${{file:key}}'\n"
        );
    let mill = serving(&Config::new(probe()))
        .file("wasmill.toml", text)
        .file("key", "spent-key")
        .start();
    mill.feed(&round_robin(20, 1));
    mill.wait_until("the breaker to open", || {
        mill.stderr().contains("breaker opened")
    });

    mill.applies("key", "fresh-key");
    let outputs = mill.wait_for_printed(20);
    assert!(
        outputs.iter().all(|output| output.json()["status"] == 200),
        "{outputs:?}"
    );
}

#[test]
fn a_secret_that_a_reload_brings_in_is_never_printed() {
    let mill = serving(&Config::new(probe()))
        .file("token", "first-secret")
        .start();
    mill.answer(turn("a", 0));
    let leaking = probe()
        .set("settings.init", "fail")
        .set("settings.token", "${file:token}");
    mill.refuses(
        "wasmill.toml",
        local_text(&Config::new(leaking)),
        "${file:token}",
    );

    mill.switch_to(&Config::new(
        probe().always("permanent", "denied ${file:token}"),
    ));
    mill.applies("token", "second-secret");
    assert_dead_letter(&mill.answer(turn("a", 1)), 1, "denied ${file:token}");
    mill.assert_never_prints("first-secret");
    mill.assert_never_prints("second-secret");
}
