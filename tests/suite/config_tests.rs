//! `wasmill test`: what passes, what fails and how it says so, and what is refused.

use std::fs;
use std::io::ErrorKind;
use std::net::TcpListener;

use crate::support::*;

/// A config in `config_tests/`, whose plugins are named by `${GUESTS}`.
fn test_file(name: &str) -> Invocation {
    let path = repository().join(format!("tests/suite/config_tests/{name}.toml"));
    test(&fs::read_to_string(path).unwrap())
}

fn test(config: &str) -> Invocation {
    Invocation::with_config("test", config).env("GUESTS", repository().join("tests/guests/built"))
}

const ECHO: &str = "
[[pipeline]]
name = 'echo'
input = 'in'
output = 'out'
stage = [{ name = 'echo', plugin = 'builtin:fault' }]

[[test]]
name = 'the right one'
send = ['a']
expect.outputs = ['a']
";

const WRONG: &str = "
[[test]]
name = 'the wrong one'
send = ['a']
expect.outputs = ['b']
";

#[track_caller]
fn assert_all_pass(invocation: Invocation, config: &str) {
    let mill = invocation.start();
    mill.wait_until("the summary", || mill.stdout().contains(" passed, "));
    let summary = format!(
        "\n{} passed, 0 failed\n",
        config.matches("[[test]]\n").count()
    );
    assert!(mill.stdout().ends_with(&summary), "{}", mill.stdout());
    mill.exits_within(DEADLINE, 0);
}

#[test]
fn the_shipped_configs_pass_their_tests() {
    let mut checked = 0;
    for entry in fs::read_dir(repository().join("configs")).unwrap() {
        let path = entry.unwrap().path();
        let config = fs::read_to_string(&path).unwrap_or_default();
        if config.contains("[[pipeline]]") {
            assert_all_pass(Invocation::new().args(["test".into(), path]), &config);
            checked += 1;
        }
    }
    assert!(checked >= 5, "only {checked} configs were found");
}

#[test]
fn every_part_of_the_format_works_and_days_pass_at_once() {
    let invocation = test_file("passing").file("fixture.bin", b"\xff\r\n");
    assert_all_pass(invocation, include_str!("config_tests/passing.toml"));
}

#[test]
fn each_kind_of_failure_shows_its_line_and_a_diff() {
    let report = test_file("failing").exits_with(1).stdout();
    assert!(report.contains("\n0 passed, "), "{report}");
    insta::with_settings!({snapshot_path => "config_tests", prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!("failing", report);
    });
}

#[test]
fn all_mistakes_in_the_tests_come_at_once_and_none_runs() {
    let mill = test_file("refused").exits_with(2);
    assert_eq!(mill.stdout(), "");
    insta::with_settings!({snapshot_path => "config_tests", prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!("refused", mill.stderr());
    });
}

#[test]
fn words_choose_tests_by_name() {
    let both = || test(&format!("{ECHO}{WRONG}"));
    assert!(
        both()
            .exits_with(1)
            .stdout()
            .ends_with("1 passed, 1 failed\n")
    );
    let chosen = both().args(["right", "one"]).exits_with(0);
    assert!(
        chosen
            .stdout()
            .ends_with("1 passed, 0 failed, 1 filtered out\n")
    );
    both()
        .args(["neither"])
        .exits_with(2)
        .assert_says("\"neither\"");
}

#[test]
fn a_config_with_no_tests_or_a_missing_plugin_is_refused() {
    let (pipeline, _) = ECHO.split_once("[[test]]").unwrap();
    test(pipeline).exits_with(2).assert_says("has no tests");
    let unbuilt = test(&ECHO.replace("builtin:fault", "unbuilt.wasm"));
    unbuilt.exits_with(2).assert_says("build the plugin first");
}

#[test]
fn other_commands_do_not_read_the_tests() {
    let config = format!("{ECHO}nonsense = '${{WASMILL_TEST_UNSET}}'");
    Invocation::with_config("check", &config).exits_with(0);
    test(&config).exits_with(2).assert_says("nonsense");
}

#[test]
fn a_config_saved_on_windows_gives_the_same_result() {
    let config = format!(
        "\u{feff}{ECHO}[[test]]\nname = 'lines'\nsend = ['''a\nb''']\nexpect.outputs = [\"a\\nb\"]"
    );
    test(&config.replace('\n', "\r\n")).exits_with(0);
}

#[test]
fn a_test_reads_no_credential_prints_no_secret_and_connects_to_nothing() {
    const SECRET: &str = "very-secret-4711";
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    let config = format!(
        r#"
        [kafka]
        brokers = "{address}"
        client."sasl.password" = "${{WASMILL_TEST_UNSET}}"

        [upstreams.api]
        url = "http://{address}/v1"
        headers.authorization = "Bearer ${{KEY}}"
        headers.x-tenant = "${{file:absent.txt}}"
        sign = "${{WASMILL_TEST_UNSET}}"
        ca = "absent.pem"

        [[pipeline]]
        name = "main"
        input = "in"
        output = "out"

        [[pipeline.stage]]
        name = "probe"
        plugin = "${{GUESTS}}/probe.wasm"
        upstreams = ["api"]
        settings.always.print = "${{WASMILL_TEST_UNSET}} ${{SETTING}}"

        [[test]]
        name = "stand-ins"
        mock.api = [{{}}]
        send = ['{{"probe":{{"http":{{"url":"http://api/a"}}}}}}']
        expect.requests = [{{ headers = {{ authorization = "Bearer KEY", x-tenant = "file:absent.txt" }} }}]
        expect.logs = ["WASMILL_TEST_UNSET"]

        [[test]]
        name = "a secret in a diff, where the value is cut"
        send = ["{}{SECRET}"]
        expect.outputs = []
        "#,
        "x".repeat(385)
    );
    let invocation = test(&config).env("KEY", "real-key").env("SETTING", SECRET);
    let mill = invocation
        .env("HTTP_PROXY", format!("http://{address}"))
        .exits_with(1);
    assert!(
        mill.stdout().starts_with("ok   stand-ins\n"),
        "{}",
        mill.stdout()
    );
    assert!(mill.stdout().contains("x${SETTING}"), "{}", mill.stdout());
    mill.assert_never_prints("very-");
    server.set_nonblocking(true).unwrap();
    assert_eq!(server.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}
