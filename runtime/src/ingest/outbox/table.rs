//! The outbox's table in PostgreSQL, over one connection.

use std::time::Duration;

use anyhow::{Context, anyhow};
use tokio::time::timeout;
use tokio_postgres::Client;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres_rustls::MakeRustlsConnect;
use wasmill_core::outbox::Batch;

use crate::config::Outbox;
use crate::limits::{CONNECT_WAIT, OUTBOX_BYTES, OUTBOX_ROWS, SESSION_BYTES};
use crate::metrics::Backlog;
use crate::upstream::tls_client;

/// How long a frozen or cut-off relay keeps its lock.
const SILENCE: Duration = Duration::from_secs(30);
/// Tells wasmill's advisory locks from the application's. It spells "wmil".
const LOCK_CLASS: i32 = 0x776d_696c;

pub struct Table {
    client: Client,
    /// Quoted.
    name: String,
}

pub struct Row {
    pub id: i64,
    pub uid: String,
    pub topic: String,
    pub session: String,
    /// Of the value and the headers, both of which are left empty if no topic could take them.
    pub size: usize,
    pub value: String,
    /// JSON.
    pub headers: String,
}

pub fn ddl(outbox: &Outbox) -> String {
    include_str!("table.sql")
        .replace("{table}", &quoted(&outbox.table))
        .replace("{session_bytes}", &SESSION_BYTES.to_string())
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('.', "\".\""))
}

impl Table {
    /// Also checks that the table has the columns, and the user the rights, that the relay needs.
    pub async fn open(outbox: &Outbox) -> anyhow::Result<Self> {
        let mut database = outbox.database.clone();
        database.tcp_user_timeout(SILENCE).keepalives_idle(SILENCE);
        if database.get_application_name().is_none() {
            database.application_name("wasmill");
        }
        let tls = tls_client(&outbox.tls, database.get_ssl_mode() != SslMode::Disable)
            .map_err(|why| anyhow!(why))?;
        let connected = timeout(CONNECT_WAIT, database.connect(MakeRustlsConnect::new(tls))).await;
        let (client, connection) = connected.context("no answer").and_then(|connected| Ok(connected?)).map_err(|error| {
            anyhow!(
                "cannot connect to PostgreSQL: {error:#}\n  help: check url in [outbox]. A server on another machine must offer TLS, \
                 with a certificate that the system or ca trusts, unless the URL has sslmode=disable"
            )
        })?;
        // Its error shows in the next query.
        tokio::spawn(connection);

        let name = quoted(&outbox.table);
        // A backlog comes with stale statistics, by which all of it would be sorted for each batch.
        let trial = format!(
            "SET idle_session_timeout = {};
             SET enable_sort = off;
             SELECT id, uid, topic, session, value, headers, created_at FROM {name} LIMIT 0;
             UPDATE {name} SET sent_at = sent_at, error = error WHERE false;
             DELETE FROM {name} WHERE false",
            SILENCE.as_millis()
        );
        client.batch_execute(&trial).await.map_err(|error| {
            let fix = match error.code() {
                Some(&SqlState::INSUFFICIENT_PRIVILEGE) => "grant SELECT, UPDATE and DELETE on it",
                _ => "on PostgreSQL 14 or later, create it with the SQL that wasmill outbox ddl prints",
            };
            anyhow!("cannot use table {name}: {:#}\n  help: {fix}", anyhow!(error))
        })?;
        Ok(Self { client, name })
    }

    /// The lock ends with the connection.
    pub async fn try_lock(&self) -> anyhow::Result<bool> {
        let query = "SELECT pg_try_advisory_lock($1, $2::text::regclass::oid::int)";
        Ok(self
            .client
            .query_one(query, &[&LOCK_CLASS, &self.name])
            .await?
            .try_get(0)?)
    }

    /// The first rows that are unsent, and not behind a refused one of their session. There is no
    /// cursor, since a row whose transaction commits late would be behind it.
    pub async fn waiting(&self, largest: usize) -> anyhow::Result<Vec<Row>> {
        let name = &self.name;
        let query = format!(
            "WITH first AS (
                 SELECT *, octet_length(value)::bigint + octet_length(headers::text) AS size
                 FROM {name} AS waiting
                 WHERE sent_at IS NULL AND error IS NULL AND NOT EXISTS (
                     SELECT FROM {name} WHERE error IS NOT NULL AND session = waiting.session AND id < waiting.id)
                 ORDER BY id LIMIT {OUTBOX_ROWS}
             ), summed AS (SELECT *, sum(size) OVER (ORDER BY id) - size AS size_before FROM first)
             SELECT id, uid::text, topic, session, size,
                    CASE WHEN size <= {largest} THEN value ELSE '' END,
                    CASE WHEN size <= {largest} THEN headers::text ELSE '{{}}' END
             FROM summed WHERE size_before < {OUTBOX_BYTES} ORDER BY id"
        );
        let read = |row: &tokio_postgres::Row| {
            Ok(Row {
                id: row.try_get(0)?,
                uid: row.try_get(1)?,
                topic: row.try_get(2)?,
                session: row.try_get(3)?,
                size: row.try_get::<_, i64>(4)? as usize,
                value: row.try_get(5)?,
                headers: row.try_get(6)?,
            })
        };
        self.client
            .query_typed(&query, &[])
            .await?
            .iter()
            .map(read)
            .collect()
    }

    /// Does nothing if the batch is marked already, or came from another table.
    pub async fn mark_sent(&self, Batch { first_uid, ids }: &Batch) -> anyhow::Result<()> {
        let name = &self.name;
        let update = format!(
            "UPDATE {name} SET sent_at = now() WHERE id = ANY($1) AND EXISTS (
                 SELECT FROM {name} WHERE id = $2 AND uid::text = $3 AND sent_at IS NULL)"
        );
        self.client
            .execute(&update, &[ids, &ids.first(), first_uid])
            .await?;
        Ok(())
    }

    pub async fn mark_refused(&self, refused: Vec<(i64, String)>) -> anyhow::Result<()> {
        let (ids, reasons): (Vec<_>, Vec<_>) = refused.into_iter().unzip();
        let update = format!(
            "UPDATE {} SET error = reason FROM unnest($1::bigint[], $2::text[]) AS refused (row_id, reason) WHERE id = row_id",
            self.name
        );
        self.client.execute(&update, &[&ids, &reasons]).await?;
        Ok(())
    }

    /// Deletes some of the rows that were sent longer ago than `keep`. Returns whether there may be more.
    pub async fn clean_up(&self, keep: Duration) -> anyhow::Result<bool> {
        let (name, most) = (&self.name, 2 * OUTBOX_ROWS as u64);
        let delete = format!(
            "DELETE FROM {name} WHERE id = ANY(ARRAY(
                 SELECT id FROM {name} WHERE sent_at < now() - make_interval(secs => $1) ORDER BY sent_at LIMIT {most}))"
        );
        Ok(self.client.execute(&delete, &[&keep.as_secs_f64()]).await? == most)
    }

    pub async fn backlog(&self) -> anyhow::Result<Backlog> {
        let name = &self.name;
        let query = format!(
            "SELECT (SELECT count(*) FROM {name} WHERE error IS NOT NULL),
                    (SELECT (extract(epoch FROM now() - created_at) * 1000)::bigint
                     FROM {name} WHERE sent_at IS NULL ORDER BY id LIMIT 1)"
        );
        let row = self.client.query_one(&query, &[]).await?;
        Ok(Backlog {
            refused_rows: row.try_get::<_, i64>(0)? as u64,
            oldest_ms: row.try_get::<_, Option<i64>>(1)?.unwrap_or(0).max(0) as u64,
        })
    }
}
