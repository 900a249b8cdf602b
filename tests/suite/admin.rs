//! The admin server's metrics, health and status, and the commands that ask it.

use std::process::Command;

use wasmill_cluster::output_of;

use crate::support::*;

const TOKEN: &str = "0123456789abcdef-token";

fn watched(config: &Config) -> Mill {
    serving(config).args(WITH_ADMIN).start()
}

fn status_command(mill: &Mill, command: &str) -> Invocation {
    Invocation::new().args([command, "--admin", &mill.admin()])
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn lag_is_net_of_finished_records_and_grows_while_a_partition_is_paused() {
    let job = Job::new(1);
    let stuck = |seq| {
        turn("stuck", seq)
            .ordering(json!({"hold": "sleep"}))
            .at(wall_clock_ms() - 600_000)
    };
    job.send([vec![stuck(0)], turns("other", 0..100)].concat());
    let mill = job.start_with_admin(&Config::new(probe().holding()).pipeline("buffer", "16KiB"));
    mill.wait_for_metric("records_committed_total", 100.0);
    mill.wait_for_metric("lag_records", 1.0);
    assert_eq!(
        (job.committed(0), mill.metric("in_flight")),
        (Some(0), Some(1.0))
    );
    assert!(mill.metric("oldest_unfinished_seconds") >= Some(600.0));

    job.send((1..1_000).map(stuck));
    mill.wait_for_metric("partition_paused", 1.0);
    job.send((1_000..60_000).map(stuck));
    mill.wait_for_metric("lag_records", 60_000.0);
    assert_eq!(
        [mill.get("/healthz").status, mill.get("/readyz").status],
        [200, 200]
    );
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn input_that_was_deleted_unread_is_a_metric_and_a_problem() {
    let (job, config) = (Job::new(1), Config::new(probe()));
    job.run(&config, &turns("a", 0..10));
    job.send(turns("a", 10..60));
    job.kafka.delete_records_before(&job.input, 50);
    let mill = job.start_with_admin(&config);
    mill.wait_for_metric("records_lost_total", 40.0);
    mill.wait_for_metric("lag_records", 0.0);
    assert!(
        status_command(&mill, "status")
            .exits_with(1)
            .stdout()
            .contains("has lost 40 records")
    );
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn an_outage_of_kafka_is_unready_but_healthy() {
    let mut cluster = private_cluster();
    let job = Job::on(Kafka::at(cluster.bootstrap()), 1);
    let mill = job.start_with_admin(&Config::new(probe()).quick_failover(Protocol::Classic));
    mill.wait_until("readiness", || mill.get("/readyz").status == 200);
    cluster.broker(0).kill().unwrap();
    mill.wait_until("unreadiness", || mill.get("/readyz").status == 503);
    assert_eq!(mill.get("/healthz").status, 200);
}

#[test]
fn health_checks_go_on_among_more_spinning_guests_than_workers() {
    let mill = watched(&Config::new(probe().set("timeout", "1h")).runtime("workers", 1));
    mill.feed(
        &round_robin(6, 1)
            .into_iter()
            .map(|turn| turn.ordering(json!({"spin": true})))
            .collect::<Vec<_>>(),
    );
    mill.wait_for_metric("in_flight", 6.0);
    assert_eq!(mill.get("/healthz").status, 200);
}

#[test]
fn status_says_why_a_session_is_stuck() {
    let mill = watched(&Config::new(stamp()).then(probe().back_off("1h", "1h")));
    mill.wait_until("readiness", || mill.get("/readyz").status == 200);
    assert!(
        status_command(&mill, "status")
            .exits_with(0)
            .stdout()
            .contains("healthy")
    );

    let failing = json!({"transient": "no \u{1b}[2Jstock", "after_ms": 3_600_000});
    mill.feed(&[
        turn("a&b", 0).ordering(failing),
        turn("a&b", 1),
        turn("a&b", 2),
        turn("slow", 0).ordering(json!({"sleep_ms": 20_000})),
    ]);
    mill.wait_for_metric("retries_total", 1.0);
    mill.wait_for_metric("in_flight", 2.0);
    let about = |session| {
        let asked = status_command(&mill, "status")
            .args(["--json", "--session", session])
            .exits_with(0);
        serde_json::from_str::<Value>(&asked.stdout()).unwrap()["pipelines"][0]["sessions"].take()
    };
    let stuck = about("a&b");
    assert_eq!(
        ["stage", "attempt", "queued", "offset"].map(|part| stuck[0][part].clone()),
        [json!("probe"), json!(1), json!(2), json!(0)]
    );
    assert!(
        stuck[0]["next_retry_in_ms"].as_i64() > Some(3_000_000),
        "{stuck}"
    );
    assert_eq!(
        (&about("slow")[0]["doing"], &about("slow")[0]["last_error"]),
        (&json!("is in a call"), &Value::Null)
    );
    assert_eq!(about("nobody"), json!([]));

    let top = status_command(&mill, "top").start();
    top.wait_until("rates", || top.stdout().contains("records/s"));
    top.stop();
    for text in [
        r#"session "a&b" waits to be retried"#,
        r"last error: no \u{1b}[2Jstock",
        "2 queued behind it",
    ] {
        assert!(top.stdout().contains(text), "{}", top.stdout());
    }
}

#[test]
fn an_open_breaker_is_a_metric_and_a_problem() {
    let calling = probe().granted("api").always("http.url", "http://api/");
    let mill = watched(&Config::new(calling).upstream(
        "api",
        "url",
        format!("http://{}", closed_address()),
    ));
    mill.feed(&[turn("a", 0)]);
    mill.wait_for_metric("breaker_open", 1.0);
    assert!(
        status_command(&mill, "status")
            .exits_with(1)
            .stdout()
            .contains("calls to api wait, since it cannot be reached")
    );
}

fn after_some_work() -> Mill {
    let canary = probe()
        .untraced()
        .set("canary.percent", 0)
        .set("canary.settings.name", "x");
    let mill = watched(&Config::new(canary).dedup("json:/seq"));
    let orders = [
        json!({"sleep_ms": 30}),
        json!({"fail_until_attempt": 3}),
        json!({"permanent": "no"}),
        json!({"trap": true}),
    ];
    let mut sent: Vec<_> = orders
        .into_iter()
        .enumerate()
        .map(|(seq, orders)| turn("a", seq).ordering(orders))
        .collect();
    sent.push(sent[0].clone());
    mill.feed(&sent);
    mill.wait_for_metric("records_committed_total", 5.0);
    mill
}

#[test]
fn outcomes_add_up_to_the_records_read() {
    let mill = after_some_work();
    let totals = [
        "records_read",
        "outputs",
        "dead_letters",
        "duplicates",
        "retries",
    ];
    assert_eq!(
        totals.map(|name| mill.metric(&format!("{name}_total")).unwrap()),
        [5.0, 2.0, 2.0, 1.0, 3.0]
    );
    let calls = &mill.status()["stages"][0]["calls"];
    assert_eq!(
        *calls,
        json!({"success": 2, "transient": 2, "permanent": 1, "crash": 2, "postponed": 0})
    );
    assert!(mill.metric("stage_duration_seconds_sum") >= Some(0.03));
}

#[test]
#[ignore = "needs promtool: run `cargo xtask test`"]
fn promtool_accepts_the_metrics_and_the_rules_which_fire_on_a_dead_letter() {
    let mill = after_some_work();
    let metrics = mill.get("/metrics").body;
    std::fs::write(mill.folder().join("metrics"), &metrics).unwrap();
    let promtool = |arguments: &str| {
        let mut command = Command::new("promtool");
        let input = std::fs::File::open(mill.folder().join("metrics")).unwrap();
        output_of(
            command
                .args(arguments.split(' '))
                .current_dir(repository())
                .stdin(input),
        )
        .unwrap()
    };
    promtool("check metrics");
    promtool("check rules configs/alerts.yml");
    promtool("test rules tests/suite/admin/alert_tests.yml");

    let rules = std::fs::read_to_string(repository().join("configs/alerts.yml")).unwrap();
    let names = rules
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|word| word.starts_with("wasmill_"));
    let unknown: Vec<_> = names
        .filter(|name| !metrics.contains(&format!("# TYPE {name} ")))
        .collect();
    assert_eq!(
        unknown,
        ["wasmill_breaker_open"],
        "this config has no upstream"
    );
}

#[test]
fn beyond_loopback_it_needs_a_token() {
    let config = Config::new(probe());
    local(&config)
        .args(["--admin", "0.0.0.0:0"])
        .exits_with(2)
        .assert_says("needs a token");
    local(&config.clone().top("admin.token", "short"))
        .exits_with(2)
        .assert_says("16 or more");

    let mill = watched(&config.top("admin.token", TOKEN));
    let with = |line, token: &str| {
        ask(
            &mill.admin(),
            line,
            &[("authorization", &format!("Bearer {token}"))],
            "",
        )
        .status
    };
    for line in [
        "GET /metrics",
        "GET /api/status",
        "GET /api/dead-letters?pipeline=main",
        "POST /api/redrive",
    ] {
        assert_eq!(
            [with(line, ""), with(line, &TOKEN[1..])],
            [401, 401],
            "{line}"
        );
    }
    assert_eq!(
        [
            with("GET /metrics", TOKEN),
            with("GET /healthz", ""),
            with("GET /", "")
        ],
        [200; 3]
    );
    mill.wait_until("readiness", || mill.get("/readyz").status == 200);
    status_command(&mill, "status")
        .exits_with(1)
        .assert_says("WASMILL_ADMIN_TOKEN");
    status_command(&mill, "status")
        .env("WASMILL_ADMIN_TOKEN", TOKEN)
        .exits_with(0);
    mill.assert_never_prints(TOKEN);
}

#[test]
fn other_hosts_and_origins_are_refused() {
    let mill = watched(&Config::new(probe()).top("admin.hosts", ["mill.example"]));
    let with = |headers: &[(&str, &str)]| ask(&mill.admin(), "GET /api/status", headers, "").status;
    let own = format!("http://{}", mill.admin());
    for header in [
        ("host", "localhost:1"),
        ("host", "[::1]"),
        ("host", "MILL.example:80"),
        ("origin", &own),
    ] {
        assert_eq!(with(&[header]), 200, "{header:?}");
    }
    for header in [
        ("host", "other.example"),
        ("host", "localhost.example"),
        ("host", ""),
        ("origin", "http://other.example"),
        ("origin", "null"),
    ] {
        assert_eq!(with(&[header]), 403, "{header:?}");
    }
    // What a form on another site can send without asking first.
    let form = ask(
        &mill.admin(),
        "POST /api/redrive",
        &[("content-type", "text/plain")],
        r#"{"pipeline":"main","all":true}"#,
    );
    assert_eq!(form.status, 415);
    assert!(
        mill.get("/")
            .head
            .contains("content-security-policy: default-src 'self'")
    );
}

#[test]
fn a_port_in_use_and_a_process_that_is_not_there_are_named() {
    let mill = watched(&Config::new(probe()));
    local(&Config::new(probe()))
        .args(["--admin", &mill.admin()])
        .exits_with(1)
        .assert_says("cannot listen on");
    Invocation::new()
        .args(["status", "--admin", &closed_address()])
        .exits_with(1)
        .assert_says("start it with --admin");
}

#[test]
fn the_json_log_has_an_object_on_each_line_and_no_payload() {
    let sent = [turn("a", 0)
        .with("card", "4111-1111")
        .ordering(json!({"permanent": "two\nlines"}))];
    let config = Config::new(probe().untraced());
    let mill = local(&config)
        .args(["--log-format", "json"])
        .records(&sent)
        .exits_with(0);
    let lines: Vec<Value> = mill
        .stderr()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert!(
        lines
            .iter()
            .any(|line| line["level"] == "WARN" && line["stage"] == "probe" && line["offset"] == 0)
    );
    assert!(!mill.stderr().contains("4111"));

    let failed = local(&config)
        .args(["--log-format", "json"])
        .stdin(b"\xff")
        .exits_with(1)
        .stderr();
    let last: Value = serde_json::from_str(failed.lines().last().unwrap()).unwrap();
    assert!(last["level"] == "ERROR" && last["message"].as_str().unwrap().contains("not UTF-8"));
}

#[test]
fn a_plugins_log_is_held_to_its_rate() {
    let config = Config::new(probe().untraced().always("print", "chatter")).runtime("log_rate", 2);
    let outcome = run_local(&config, &turns("a", 0..500));
    assert_eq!(outcome.outputs.len(), 500);
    assert!((10..=100).contains(&outcome.mill.stderr().matches("chatter").count()));
}
