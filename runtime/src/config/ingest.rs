//! The `[gateway]` and `[outbox]` tables.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use tokio_postgres::config::{Host, SslMode};

use super::field::Field;
use super::names::{NAME_HELP, TOPIC_HELP, check_name};
use super::table::Table;
use super::{
    Gateway, Outbox, Pipeline, SessionSource, admin, certificates, check_topic_name, pipeline,
};

const GATEWAY_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 9465);
const DEFAULT_TABLE: &str = "wasmill_outbox";
const DEFAULT_KEEP: Duration = Duration::from_secs(3_600);
/// PostgreSQL cuts a longer name short.
const MAX_IDENTIFIER_BYTES: usize = 63;

pub fn gateway(table: &mut Table<'_>, pipelines: &[Option<Pipeline>]) -> Option<Gateway> {
    let server = admin::read(table, GATEWAY_ADDRESS);
    let own = table.optional("session").and_then(pipeline::session);
    let with_session = |topic: String| {
        let reader = pipelines
            .iter()
            .flatten()
            .find(|pipeline| pipeline.input == topic);
        // A key that differs from the reader's session would spread that session over partitions.
        let session = match (reader.map(|reader| &reader.session), &own) {
            (Some(session @ SessionSource::Part(_)), _)
            | (_, Some(session))
            | (Some(session), None) => session.clone(),
            (None, None) => SessionSource::Key,
        };
        (topic, session)
    };
    Some(Gateway {
        server,
        topics: topics(table)?.into_iter().map(with_session).collect(),
    })
}

pub fn outbox(table: &mut Table<'_>) -> Option<Outbox> {
    let name = table
        .required(
            "name",
            r#"add name = "NAME", which no other outbox on the cluster has"#,
        )
        .and_then(|field| field.checked(NAME_HELP, check_name));
    let database = table
        .required("url", r#"add url = "${DATABASE_URL}""#)
        .and_then(database);
    let table_name = table.optional("table").and_then(|field| {
        field.checked(
            r#"write a name such as "outbox" or "shop.outbox""#,
            check_table,
        )
    });
    let topics = topics(table);
    let keep = table.optional("keep").and_then(|field| field.lifetime());
    let tls = certificates::read(table);
    Some(Outbox {
        name: name?.value,
        database: database?,
        tls,
        table: table_name.map_or(DEFAULT_TABLE.into(), |name| name.value),
        topics: topics?,
        keep: keep.unwrap_or(DEFAULT_KEEP),
    })
}

fn topics(table: &mut Table<'_>) -> Option<Vec<String>> {
    let fix = r#"add topics = ["TOPIC"], the topics that it may write"#;
    let field = table.required("topics", fix)?;
    let items = field.items().unwrap_or_else(|| vec![field]);
    if items.is_empty() {
        field.report("the list of topics is empty", fix);
    }
    let checked = items
        .iter()
        .filter_map(|item| item.checked(TOPIC_HELP, check_topic_name));
    let topics: Vec<_> = checked.collect();
    table
        .reader
        .report_repeats("topic", &topics, "list each topic once");
    Some(topics.into_iter().map(|topic| topic.value).collect())
}

fn database(field: Field<'_>) -> Option<tokio_postgres::Config> {
    let help = r#"write "postgres://USER:PASSWORD@HOST/DATABASE"; its sslmode may be require, which verifies the server, or disable"#;
    let mut database: tokio_postgres::Config = field.parse_secret(help, |text| {
        // The parser's own words may repeat the password.
        text.trim()
            .parse()
            .map_err(|_| "it is no PostgreSQL URL, or has an unknown option".to_owned())
    })?;
    if let Some(password) = database.get_password() {
        field
            .reader
            .add_secret(&String::from_utf8_lossy(password), "<password>");
    }
    let is_local = database.get_hostaddrs().iter().all(IpAddr::is_loopback)
        && database.get_hosts().iter().all(|host| match host {
            Host::Tcp(name) => {
                name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
            }
            Host::Unix(_) => true,
        });
    // To merely prefer TLS would let anyone on the way turn it off.
    if database.get_ssl_mode() == SslMode::Prefer {
        database.ssl_mode(if is_local {
            SslMode::Disable
        } else {
            SslMode::Require
        });
    }
    Some(database)
}

/// Nothing that passes can end a quoted name in SQL.
fn check_table(name: &str) -> Result<(), String> {
    let is_plain = |part: &str| {
        (1..=MAX_IDENTIFIER_BYTES).contains(&part.len())
            && part
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    name.splitn(2, '.')
        .all(is_plain)
        .then_some(())
        .ok_or_else(|| {
            format!("each part needs 1 to {MAX_IDENTIFIER_BYTES} letters, digits or underscores")
        })
}
