//! An outbox table on a PostgreSQL of the test's own.

use wasmill_cluster::Postgres;

use super::{Config, Job};

pub fn with_outbox(config: Config, url: &str) -> Config {
    config
        .top("outbox.name", "{job}")
        .top("outbox.url", url)
        .top("outbox.topics", ["{job}.in"])
}

impl Job {
    pub fn create_outbox(&self, config: &Config, postgres: &Postgres) {
        postgres
            .run(&self.command("outbox ddl", config).exits_with(0).stdout())
            .unwrap();
    }

    /// SQL that inserts the turns of each session, in rotation. `sessions` is an SQL array.
    pub fn insert_turns(&self, sessions: &str, seqs: std::ops::Range<usize>) -> String {
        format!(
            "INSERT INTO wasmill_outbox (topic, session, value)
             SELECT '{}', session, json_build_object('session', session, 'seq', seq)
             FROM generate_series({}, {}) AS seq, unnest({sessions}) AS session ORDER BY seq;",
            self.input,
            seqs.start,
            seqs.end - 1
        )
    }
}

/// Rows for which the SQL `condition` holds.
pub fn count_rows(postgres: &Postgres, condition: &str) -> usize {
    let query = format!("SELECT count(*) FROM wasmill_outbox WHERE {condition}");
    postgres.run(&query).unwrap().parse().unwrap()
}
