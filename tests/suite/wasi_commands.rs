//! Plain WASI commands as stages. Each is a few lines of WebAssembly text.

use crate::support::*;

const PRELUDE: &str = r#"
    (import "wasi_snapshot_preview1" "fd_read" (func $fd_read (param i32 i32 i32 i32) (result i32)))
    (import "wasi_snapshot_preview1" "fd_write" (func $fd_write (param i32 i32 i32 i32) (result i32)))
    (import "wasi_snapshot_preview1" "environ_get" (func $environ_get (param i32 i32) (result i32)))
    (import "wasi_snapshot_preview1" "environ_sizes_get" (func $environ_sizes (param i32 i32) (result i32)))
    (import "wasi_snapshot_preview1" "fd_prestat_get" (func $prestat (param i32 i32) (result i32)))
    (import "wasi_snapshot_preview1" "poll_oneoff" (func $poll (param i32 i32 i32 i32) (result i32)))
    (import "wasi_snapshot_preview1" "random_get" (func $random (param i32 i32) (result i32)))
    (import "wasi_snapshot_preview1" "sock_shutdown" (func $shutdown (param i32 i32) (result i32)))
    (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
    (memory (export "memory") 2)
    (data (i32.const 128) "try later")
    (global $length (mut i32) (i32.const 0))

    (func $write (param $to i32) (param $at i32) (param $length i32)
        (i32.store (i32.const 0) (local.get $at))
        (i32.store (i32.const 4) (local.get $length))
        (drop (call $fd_write (local.get $to) (i32.const 0) (i32.const 1) (i32.const 8))))
    ;; Reads up to 64 KiB to 1024, and gives whether there was any.
    (func $read (result i32)
        (i64.store (i32.const 0) (i64.const 0x0001_0000_0000_0400))
        (drop (call $fd_read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8)))
        (global.set $length (i32.load (i32.const 8)))
        (global.get $length))
    (func $cat
        (loop $more (if (call $read) (then
            (call $write (i32.const 1) (i32.const 1024) (global.get $length))
            (br $more)))))
    (func $sleep (param $nanos i64)
        (i64.store (i32.const 272) (i64.const 1))
        (i64.store (i32.const 280) (local.get $nanos))
        (drop (call $poll (i32.const 256) (i32.const 384) (i32.const 1) (i32.const 8))))
"#;

const FLOOD: &str =
    "(loop $more (call $write (i32.const FD) (i32.const 0) (i32.const 65536)) (br $more))";

fn command(body: &str) -> Vec<u8> {
    wat::parse_str(format!(
        r#"(module {PRELUDE} (func (export "_start") {body}))"#
    ))
    .unwrap()
}

/// Runs one config test of the command, in a stage with those further keys.
#[track_caller]
fn assert_behaves(body: &str, stage: &str, test: &str) {
    let config = format!(
        "[[pipeline]]\nname = 'main'\ninput = 'in'\noutput = 'out'\n\
         [[pipeline.stage]]\nname = 'command'\nplugin = 'command.wasm'\n{stage}\n\
         [[test]]\nname = 'it'\n{test}"
    );
    let mill = Invocation::with_config("test", &config)
        .file("command.wasm", command(body))
        .start();
    mill.wait_until("the summary", || mill.stdout().contains(" passed, "));
    assert!(mill.stdout().contains("1 passed"), "{}", mill.stdout());
}

#[track_caller]
fn assert_fails(body: &str, stage: &str, error: &str, attempts: u32) {
    let dead_letter = format!("{{ error = {error:?}, attempts = {attempts}, value = 'x' }}");
    let test = format!("send = ['x']\nexpect.outputs = []\nexpect.dead_letters = [{dead_letter}]");
    assert_behaves(body, stage, &test);
}

#[test]
fn stdin_and_stdout_carry_any_bytes_and_no_output_filters() {
    let test = "send = [
            { key = 'k', value.hex = 'ff000a', headers.h = '1' },
            '',
            { value.null = true },
            { value = { repeat = 'abc', times = 1_000_000 } },
        ]
        expect.outputs = [
            { key = 'k', value.hex = 'ff000a', headers = [['h', '1']] },
            { value = { repeat = 'abc', times = 1_000_000 } },
        ]";
    assert_behaves("(call $cat)", "", test);
    assert_behaves(
        "(call $cat) (call $exit (i32.const 0)) unreachable",
        "",
        test,
    );
}

#[test]
fn the_environment_has_three_variables_and_nothing_of_the_host() {
    let body = "(drop (call $environ_sizes (i32.const 16) (i32.const 20)))
        (drop (call $environ_get (i32.const 512) (i32.const 1024)))
        (call $write (i32.const 1) (i32.const 1024) (i32.load (i32.const 20)))";
    let config = Config::new(Stage::new("command", "command.wasm").set("settings.a", 1));
    let run = offline("run", &config).file("command.wasm", command(body));
    let printed = run
        .args(["--input", "-"])
        .stdin("x\ny\n")
        .exits_with(0)
        .printed();
    let ids: Vec<_> = printed
        .iter()
        .map(|record| {
            let text = record.text().to_owned();
            let (id, rest) = text.split_once('\0').unwrap();
            assert_eq!(rest, "WASMILL_ATTEMPT=1\0WASMILL_SETTINGS={\"a\":1}\0");
            id.strip_prefix("WASMILL_ID=").unwrap().to_owned()
        })
        .collect();
    assert!(ids.len() == 2 && ids[0] != ids[1], "{ids:?}");
}

#[test]
fn status_75_is_retried_any_other_is_permanent_and_stderr_is_the_reason() {
    let say = "(call $cat) (call $write (i32.const 2) (i32.const 128) (i32.const 9))";
    let exit = |status| format!("(call $exit (i32.const {status}))");
    assert_fails(
        &format!("{say} {}", exit(75)),
        "retry.attempts = 4",
        "try later",
        4,
    );
    assert_fails(&format!("{say} {}", exit(1)), "", "try later", 1);
    assert_fails(&exit(255), "", "exited with status 255", 1);
    assert_fails(
        &format!("{say} unreachable"),
        "",
        "it printed: try later",
        2,
    );
}

#[test]
fn the_attempt_counts_up() {
    // Succeeds once the second variable ends in 3.
    let body = "(drop (call $environ_get (i32.const 512) (i32.const 1024)))
        (if (i32.ne (i32.load8_u (i32.add (i32.load (i32.const 516)) (i32.const 16))) (i32.const 0x33))
            (then (call $exit (i32.const 75))))
        (call $cat)";
    assert_behaves(
        body,
        "retry.attempts = 3",
        "send = ['x']\nexpect.outputs = ['x']",
    );
    assert_fails(body, "retry.attempts = 2", "status 75", 2);
}

#[test]
fn each_message_gets_new_memory_and_stderr_is_logged() {
    let body = "(i32.store8 (i32.const 128) (i32.add (i32.load8_u (i32.const 128)) (i32.const 1)))
        (call $write (i32.const 1) (i32.const 128) (i32.const 1))
        (call $write (i32.const 2) (i32.const 132) (i32.const 5))";
    let test = "send = ['a', 'b']\nexpect.outputs = ['u', 'u']\nexpect.logs = ['later', 'later']";
    assert_behaves(body, "", test);
}

#[test]
fn a_command_that_spins_or_sleeps_times_out() {
    let stage = "timeout = '50ms'\nretry.attempts = 1";
    assert_fails("(loop $on (br $on))", stage, "timed out after 50ms", 1);
    assert_fails(
        "(call $sleep (i64.const 60_000_000_000))",
        stage,
        "timed out after 50ms",
        1,
    );
}

#[test]
fn memory_stdout_stderr_and_random_bytes_are_bounded() {
    let grow = "(loop $more (drop (memory.grow (i32.const 16))) (br $more))";
    assert_fails(grow, "memory = '4MiB'", "memory limit of 4.0 MiB", 2);
    let stdout = FLOOD.replace("FD", "1");
    assert_fails(&stdout, "memory = '4MiB'", "memory limit of 4.0 MiB", 2);
    assert_fails(&stdout, "", "limit of 64.0 MiB to stdout", 1);
    assert_fails(
        &FLOOD.replace("FD", "2"),
        "",
        "printed more than the limit",
        1,
    );
    let random = "(drop (memory.grow (i32.const 64))) (drop (call $random (i32.const 0) (i32.const 2000000)))";
    assert_fails(random, "", "trapped", 2);
}

#[test]
fn there_are_no_files_or_sockets_and_a_bad_address_is_an_error_code() {
    let store = |at, call| format!("(i32.store8 (i32.const {at}) {call})");
    let body = [
        store(64, "(call $prestat (i32.const 3) (i32.const 16))"),
        store(65, "(call $shutdown (i32.const 1) (i32.const 1))"),
        store(
            66,
            "(call $fd_write (i32.const 3) (i32.const 0) (i32.const 0) (i32.const 8))",
        ),
        store(
            67,
            "(call $fd_write (i32.const 1) (i32.const -4) (i32.const 1) (i32.const 8))",
        ),
        store(
            68,
            "(call $fd_write (i32.const 1) (i32.const 0) (i32.const -1) (i32.const 8))",
        ),
        "(call $write (i32.const 1) (i32.const -1) (i32.const -1))".into(),
        "(call $write (i32.const 1) (i32.const 64) (i32.const 5))".into(),
    ];
    let test = "send = ['x']\nexpect.outputs = [{ value.hex = '083908151c' }]";
    assert_behaves(&body.join("\n"), "", test);
}

#[test]
fn commands_and_their_output_wait_for_room_in_the_process_budget() {
    // Each holds 32 MiB of stdout while it sleeps, and then fails so that nothing is written.
    let body = "(local $left i32) (local.set $left (i32.const 512))
        (loop $more
            (call $write (i32.const 1) (i32.const 0) (i32.const 65536))
            (br_if $more (local.tee $left (i32.sub (local.get $left) (i32.const 1)))))
        (call $sleep (i64.const 50_000_000))
        (call $exit (i32.const 3))";
    let config = "[runtime]\nmemory = '80MiB'\n\
        [[pipeline]]\nname = 'main'\ninput = 'in'\nsession = 'none'\n\
        stage = [{ name = 'command', plugin = 'command.wasm', memory = '40MiB' }]";
    let run = Invocation::with_config("run", config).file("command.wasm", command(body));
    let mill = run
        .args(["--input", "-"])
        .stdin("x\n".repeat(24))
        .exits_with(0);
    assert_eq!(mill.stdout().matches("exited with status 3").count(), 24);
    assert_eq!(mill.total("retries"), 0);
    // All at once would take 768 MiB.
    assert!(
        mill.peak_memory() < 500 * MIB,
        "{} MiB",
        mill.peak_memory() / MIB
    );
}

#[test]
fn a_module_that_is_no_command_is_refused_with_the_cause() {
    let start = r#"(func (export "_start"))"#;
    let memory = r#"(memory (export "memory") 1)"#;
    for (module, cause) in [
        (memory.to_owned(), "no function _start"),
        (start.to_owned(), "does not export its memory"),
        (
            format!(r#"(import "env" "abort" (func)) {memory} {start}"#),
            "env::abort",
        ),
    ] {
        let check = offline("check", &Config::new(Stage::new("command", "command.wasm")));
        let wasm = wat::parse_str(format!("(module {module})")).unwrap();
        check
            .file("command.wasm", wasm)
            .exits_with(2)
            .assert_says(cause);
    }
}
