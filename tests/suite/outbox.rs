//! The outbox relay, on real PostgreSQL.

use std::io::Write;
use std::process::Stdio;

use wasmill_cluster::Postgres;

use crate::support::*;

const A: &str = "ARRAY['a']";
const B: &str = "ARRAY['b']";
const ACTIVE: &str = "now relays the outbox";

fn set_up() -> (Postgres, Job, Config) {
    let (postgres, job) = (Postgres::start(None).unwrap(), Job::new(2));
    let config =
        with_outbox(Config::new(stamp()), &postgres.url()).quick_failover(Protocol::Classic);
    job.create_outbox(&config, &postgres);
    (postgres, job, config)
}

#[track_caller]
fn wait_for_unsent(postgres: &Postgres, mill: &Mill, count: usize) {
    mill.wait_until("rows to be sent", || {
        count_rows(postgres, "sent_at IS NULL") == count
    });
}

#[test]
#[ignore = "needs Kafka and PostgreSQL: run `cargo xtask test`"]
fn a_row_that_commits_late_is_sent_and_sent_rows_are_cleaned_up() {
    let (postgres, job, config) = set_up();
    let mill = job.start(&config.top("outbox.keep", "1ms"));
    let mut slow = postgres.psql().stdin(Stdio::piped()).spawn().unwrap();
    let mut script = slow.stdin.take().unwrap();
    writeln!(script, "BEGIN; {}", job.insert_turns(A, 0..2)).unwrap();
    wait_until("the first ids to be taken", || {
        postgres
            .run("SELECT last_value FROM wasmill_outbox_id_seq")
            .unwrap()
            == "2"
    });
    postgres
        .run(&format!("BEGIN; {} ROLLBACK", job.insert_turns(B, 7..9)))
        .unwrap();
    postgres.run(&job.insert_turns(B, 0..3)).unwrap();
    wait_for_unsent(&postgres, &mill, 0);
    assert_eq!(labels(&job.kafka.read(&job.input)), ["b/0", "b/1", "b/2"]);

    writeln!(script, "COMMIT;").unwrap();
    drop(script);
    assert!(slow.wait().unwrap().success());
    mill.wait_until("the table to be empty", || {
        count_rows(&postgres, "true") == 0
    });
    job.wait_until_caught_up(&mill);
    assert_once_in_order(
        &[turns("a", 0..2), turns("b", 0..3)].concat(),
        &job.outputs(),
    );
}

#[test]
#[ignore = "needs Kafka and PostgreSQL: run `cargo xtask test`"]
fn a_relay_that_dies_between_kafka_and_the_mark_causes_no_repeat() {
    let (postgres, job, config) = set_up();
    // Holds the mark up for as long as its client lives, and then fails it.
    let stall = "CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(600); RETURN NEW; END';
                 CREATE TRIGGER stall BEFORE UPDATE ON wasmill_outbox FOR EACH ROW EXECUTE FUNCTION stall();";
    postgres.run(&(job.insert_turns(A, 0..5) + stall)).unwrap();
    let first = job.start(&config);
    let marking = "FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    first.wait_until("the mark", || {
        postgres.run(&format!("SELECT count(*) {marking}")).unwrap() == "1"
    });
    let second = job.start_with_admin(&config);
    second.wait_for_partitions(1);
    assert_eq!(second.metric("outbox_active"), Some(0.0));
    first.kill();
    postgres
        .run(&format!(
            "SELECT pg_terminate_backend(pid) {marking}; DROP TRIGGER stall ON wasmill_outbox"
        ))
        .unwrap();

    postgres.run(&job.insert_turns(A, 5..8)).unwrap();
    wait_for_unsent(&postgres, &second, 0);
    second.wait_for_metric("outbox_rows_total", 3.0);
    assert_once_in_order(&turns("a", 0..8), &job.kafka.read(&job.input));
}

#[test]
#[ignore = "needs Kafka and PostgreSQL: run `cargo xtask test`"]
fn it_outlasts_a_crash_of_postgresql_and_a_table_that_is_made_again() {
    let (mut postgres, job, config) = set_up();
    let mill = job.start(&config);
    postgres.run(&job.insert_turns(A, 0..3)).unwrap();
    wait_for_unsent(&postgres, &mill, 0);
    postgres.crash().unwrap();
    mill.wait_until("a warning", || {
        mill.stderr().contains("the outbox will try again")
    });
    postgres.resume().unwrap();
    mill.wait_until("a second term", || {
        mill.stderr().matches(ACTIVE).count() == 2
    });
    mill.stop();

    // These get the ids of the last batch, and are not its rows.
    postgres
        .run(&format!(
            "TRUNCATE wasmill_outbox RESTART IDENTITY; {}",
            job.insert_turns(A, 3..6)
        ))
        .unwrap();
    wait_for_unsent(&postgres, &job.start(&config), 0);
    assert_once_in_order(&turns("a", 0..6), &job.kafka.read(&job.input));
}

#[test]
#[ignore = "needs Kafka and PostgreSQL: run `cargo xtask test`"]
fn a_bad_row_holds_up_its_own_session_until_it_is_mended() {
    let (postgres, job, config) = set_up();
    let spoil = format!(
        "UPDATE wasmill_outbox SET topic = '{}' WHERE session = 'a' AND value LIKE '%1}}';
         UPDATE wasmill_outbox SET value = value || repeat(' ', 3000000) WHERE session = 'b' AND value LIKE '%1}}';
         UPDATE wasmill_outbox SET headers = '[1]' WHERE session = 'c' AND value LIKE '%1}}';",
        job.output
    );
    postgres
        .run(&(job.insert_turns("ARRAY['a', 'b', 'c', 'd']", 0..3) + &spoil))
        .unwrap();
    let mill = job.start_with_admin(&config);
    wait_for_unsent(&postgres, &mill, 6);
    mill.wait_for_metric("outbox_refused_rows", 3.0);
    let errors = postgres.run("SELECT error FROM wasmill_outbox").unwrap();
    for why in [
        "not among the topics",
        "too large for topic",
        "not a JSON object of strings",
    ] {
        assert!(errors.contains(why), "{errors}");
    }
    assert!(
        mill.get("/api/status")
            .body
            .contains("3 rows of the outbox hold up")
    );

    let mend = "value = trim(value), headers = '{\"source\": \"shop\"}', error = NULL WHERE error IS NOT NULL";
    postgres
        .run(&format!(
            "UPDATE wasmill_outbox SET topic = '{}', {mend}",
            job.input
        ))
        .unwrap();
    wait_for_unsent(&postgres, &mill, 0);
    let written = job.kafka.read(&job.input);
    assert_once_in_order(
        &["a", "b", "c", "d"]
            .map(|session| turns(session, 0..3))
            .concat(),
        &written,
    );
    let mended = written
        .iter()
        .find(|record| record.label() == "c/1")
        .unwrap();
    assert_eq!(mended.header("source"), "shop");
    assert_eq!(
        count_rows(
            &postgres,
            &format!("uid = '{}' AND session = 'c'", mended.header("outbox-id"))
        ),
        1
    );
}

#[test]
#[ignore = "needs Kafka and PostgreSQL: run `cargo xtask test`"]
fn tls_is_verified_and_a_failure_at_the_start_names_its_cause() {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let certificate = identity.cert.pem();
    let postgres =
        Postgres::start(Some((&certificate, &identity.signing_key.serialize_pem()))).unwrap();
    let job = Job::new(1);
    let config = |url: &str| with_outbox(Config::new(stamp()), url);
    let refused = |url: &str| job.command("run", &config(url)).soon_exits_with(1);
    let over_tls = format!("{}?sslmode=require", postgres.url());
    refused(&over_tls).assert_says("invalid peer certificate");
    refused(&postgres.url()).assert_says("wasmill outbox ddl");
    let wrong = refused(&postgres.url().replace(Postgres::PASSWORD, "another-secret"));
    wrong.assert_says("password authentication failed");
    wrong.assert_never_prints("another-secret");
    let injected = config(&over_tls).top("outbox.table", "a\"; DROP TABLE b");
    job.command("check", &injected)
        .exits_with(2)
        .assert_says("letters, digits or underscores");

    job.create_outbox(&config(&over_tls), &postgres);
    postgres.run(&job.insert_turns(A, 0..1)).unwrap();
    let trusting = config(&over_tls).top("outbox.ca", "ca.pem");
    let mill = job
        .command("run", &trusting)
        .file("ca.pem", certificate)
        .start();
    wait_for_unsent(&postgres, &mill, 0);
    assert_eq!(postgres.run("SELECT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'wasmill'").unwrap(), "t");
}
