//! The `[admin]` table, whose keys every server has.

use std::net::{Ipv4Addr, SocketAddr};

use super::Server;
use super::field::Field;
use super::names::is_plain;
use super::table::Table;

pub const DEFAULT_ADDRESS: SocketAddr =
    SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 9464);

/// Long enough that guessing it over HTTP is hopeless.
const MIN_TOKEN_BYTES: usize = 16;

pub fn read(table: &mut Table<'_>, default_address: SocketAddr) -> Server {
    let listen = table
        .optional("listen")
        .and_then(|field| field.parse(&format!(r#"write "{default_address}""#), parse_address));
    let token = table.optional("token").and_then(|field| {
        field.parse_secret("make one with `openssl rand -hex 16`", |text| {
            field.reader.add_secret(text.trim(), "<token>");
            parse_token(text)
        })
    });
    let hosts = table
        .optional("hosts")
        .map(|field| field.items().unwrap_or_else(|| vec![field]));
    Server {
        listen: Some(listen.map_or(default_address, |listen| listen.value)),
        token,
        hosts: hosts.into_iter().flatten().filter_map(host).collect(),
    }
}

fn host(field: Field<'_>) -> Option<String> {
    let host = field.checked(
        r#"write a name such as "wasmill.internal", with no scheme or port"#,
        |name| {
            (!name.is_empty() && is_plain(name))
                .then_some(())
                .ok_or_else(|| "it is no host name".to_owned())
        },
    )?;
    Some(host.value)
}

/// Only `localhost` is taken for a name, so that what is loopback does not depend on DNS.
pub fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let text = text
        .strip_prefix("localhost:")
        .map_or(text.to_owned(), |port| format!("127.0.0.1:{port}"));
    text.parse()
        .map_err(|_| "it is not an IP address and a port".to_owned())
}

pub fn parse_token(text: &str) -> Result<String, String> {
    let token = text.trim();
    if token.len() < MIN_TOKEN_BYTES || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(format!(
            "a token needs {MIN_TOKEN_BYTES} or more ASCII characters, and no spaces"
        ));
    }
    Ok(token.to_owned())
}
