//! An `[upstreams.NAME]` table, and a stage's list of them.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytesize::GIB;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::uri::Uri;
use url::Url;

use super::credentials::Credentials;
use super::expand::Expansion;
use super::field::Field;
use super::names::{NAME_HELP, check_name};
use super::quantity::TICK;
use super::reader::Written;
use super::table::Table;
use super::{HttpVersion, Rate, Upstream, certificates, did_you_mean};

const DEFAULT_MAX_RESPONSE: usize = 16 << 20;
const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_PATIENCE: Duration = Duration::from_secs(60);
const MAX_BURST: usize = 1_000_000;
const TEST_SIGNING_KEY: &str = "wasmill test";

/// Whether a header describes one connection, and so belongs to the HTTP client alone.
pub fn is_hop_by_hop(name: &str) -> bool {
    name.starts_with("proxy-")
        || matches!(
            name,
            "connection"
                | "expect"
                | "http2-settings"
                | "keep-alive"
                | "te"
                | "trailer"
                | "transfer-encoding"
                | "upgrade"
        )
}

/// Also gives the names of the broken ones, so that stages are not blamed for naming them.
pub fn read_all<'a>(root: &mut Table<'a>) -> (Vec<Upstream>, Vec<&'a str>) {
    let (mut names, mut as_hosts) = (Vec::new(), Vec::new());
    let upstreams = root.named_sections("upstreams", |field, table| {
        if let Err(reason) = check_name(field.key) {
            let name = field.label();
            let message = format!(r#"an upstream cannot be named "{name}": {reason}"#);
            field.report_key(message, NAME_HELP);
        }
        names.push(field.key);
        as_hosts.push(Written {
            value: field.key.to_ascii_lowercase(),
            shown: format!(r#""{}""#, field.label()),
            place: field.key_place(),
        });
        read(field.key, table)
    });
    let help = "plugins write it as a host name, so it must differ in more than case";
    root.reader.report_repeats("upstream name", &as_hosts, help);
    (upstreams.into_iter().flatten().collect(), names)
}

/// A stage's `upstreams`.
pub fn grants(field: Field<'_>, defined: &[&str]) -> Vec<String> {
    let help = r#"write upstreams = ["NAME"]"#;
    let Some(items) = field.items() else {
        field.report_type("a list", help);
        return Vec::new();
    };
    let grant = |item: Field<'_>| {
        let Written { value, shown, .. } = item.checked(help, check_name)?;
        if !defined.contains(&value.as_str()) {
            let help = match did_you_mean(&value, defined.iter().copied()) {
                Some(meant) => format!("did you mean {meant:?}?"),
                None => format!("add [upstreams.{shown}] with a url"),
            };
            item.report(format!("the upstream {shown} is not defined"), help);
        }
        Some(value)
    };
    items.into_iter().filter_map(grant).collect()
}

fn read(name: &str, table: &mut Table<'_>) -> Option<Upstream> {
    let endpoint = read_endpoint(name, table);
    let mut credentials = Credentials::new(table.reader, name);
    let signing_keys = table
        .optional("sign")
        .map(|field| match field.reader.is_for_tests() {
            true => vec![TEST_SIGNING_KEY.into()],
            false => signing_keys(field, &mut credentials),
        });
    let rate = rate(table);
    let max_response = table
        .optional("max_response")
        .and_then(|field| field.size(1..=GIB));
    let patience = table
        .optional("patience")
        .and_then(|field| field.duration(TICK));

    let endpoint = endpoint?;
    Some(Upstream {
        signing_keys: signing_keys.unwrap_or_default(),
        secrets: [endpoint.secrets, credentials.found].concat(),
        rate,
        max_response: max_response.map_or(DEFAULT_MAX_RESPONSE, |size| size.value),
        patience: patience.map_or(DEFAULT_PATIENCE, |patience| patience.value),
        ..endpoint
    })
}

/// The keys that say how to reach an HTTP server, which `[traces]` has too.
pub fn read_endpoint(name: &str, table: &mut Table<'_>) -> Option<Upstream> {
    let mut credentials = Credentials::new(table.reader, name);
    let reader = table.reader;
    let url = table
        .required("url", r#"add url = "https://HOST/PATH""#)
        .and_then(|field| match reader.is_for_tests() {
            true => Uri::try_from(format!("http://{name}/")).ok(),
            false => url(field, &mut credentials),
        });
    let headers = table
        .optional("headers")
        .map(|field| reader.in_tests(Expansion::Blind, || headers(field, &mut credentials)));
    let connect_timeout = table
        .optional("connect_timeout")
        .and_then(|field| field.duration(TICK));
    let version = table.optional("http_version").and_then(version);
    let tls = certificates::read(table);
    Some(Upstream {
        name: name.to_owned(),
        place: table.place.clone(),
        url: url?,
        headers: headers.unwrap_or_default(),
        signing_keys: Vec::new(),
        secrets: credentials.found,
        rate: None,
        max_response: DEFAULT_MAX_RESPONSE,
        connect_timeout: connect_timeout.map_or(DEFAULT_CONNECT_TIMEOUT, |timeout| timeout.value),
        patience: DEFAULT_PATIENCE,
        version: version.unwrap_or(HttpVersion::Negotiated),
        tls,
    })
}

fn url(field: Field<'_>, credentials: &mut Credentials<'_>) -> Option<Uri> {
    let help = r#"write a URL such as "https://api.example.com/v1""#;
    field.parse_secret(help, |text| {
        let url = Url::parse(text).map_err(|error| format!("it is not a URL ({error})"))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err("it must begin with http:// or https://".to_owned());
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err("a user and password belong in headers.authorization".to_owned());
        }
        if url.fragment().is_some() {
            return Err("it has a #fragment, which is never sent".to_owned());
        }
        credentials.find_in_url(text, &url);
        Uri::try_from(url.as_str()).map_err(|error| format!("it is not a URL ({error})"))
    })
}

fn headers(field: Field<'_>, credentials: &mut Credentials<'_>) -> HeaderMap {
    let mut headers = HeaderMap::new();
    for entry in field.entries() {
        let refuse = |why: &str, help: &str| {
            entry.report_key(format!(r#"the header "{}" {why}"#, entry.label()), help);
        };
        let Ok(name) = HeaderName::try_from(entry.key) else {
            refuse("has no legal name", r#"use letters, digits and "-""#);
            continue;
        };
        if is_hop_by_hop(name.as_str())
            || [header::CONTENT_LENGTH, header::ACCEPT_ENCODING].contains(&name)
        {
            refuse("is wasmill's to set", "remove it");
            continue;
        }
        let value = entry.parse_secret("write one line of text", |text| {
            credentials.find_in_header(name.as_str(), text.trim());
            HeaderValue::try_from(text.trim())
                .map_err(|_| "it holds a line break or a control character".to_owned())
        });
        let Some(mut value) = value else { continue };
        value.set_sensitive(true);
        match headers.try_insert(name, value) {
            Ok(None) => {}
            Ok(Some(_)) => refuse("is set twice", "keep one; case makes no difference"),
            Err(_) => refuse("is one too many", "remove it"),
        }
    }
    headers
}

fn signing_keys(field: Field<'_>, credentials: &mut Credentials<'_>) -> Vec<Vec<u8>> {
    let help = r#"write "whsec_" and then base64, as from `openssl rand -base64 32`"#;
    let items = field.items().unwrap_or_else(|| vec![field]);
    if items.is_empty() {
        field.report("the list is empty", help);
    }
    let key = |item: Field<'_>| {
        item.parse_secret(help, |text| {
            let encoded = text.trim().strip_prefix("whsec_").unwrap_or(text.trim());
            credentials.add(encoded, "sign");
            let key = BASE64_STANDARD.decode(encoded).ok();
            key.filter(|key| !key.is_empty())
                .ok_or_else(|| "it is not a Standard Webhooks secret".to_owned())
        })
    };
    items.into_iter().filter_map(key).collect()
}

fn rate(table: &mut Table<'_>) -> Option<Rate> {
    let rate = table.optional("rate_per_process");
    let burst = table.optional("burst").and_then(|field| {
        if rate.is_none() {
            let help = r#"add rate_per_process = "50/s", or remove burst"#;
            field.report_key("burst means nothing without a rate", help);
        }
        u32::try_from(field.count(MAX_BURST)?).ok()
    });
    Some(Rate {
        interval: rate?.rate()?,
        burst: burst.unwrap_or(1),
    })
}

fn version(field: Field<'_>) -> Option<HttpVersion> {
    let help = r#"write "auto", "1.1" or "2""#;
    let version = field.parse_scalar("a string", help, |text| match text {
        "auto" => Ok(HttpVersion::Negotiated),
        "1.1" => Ok(HttpVersion::One),
        "2" => Ok(HttpVersion::Two),
        _ => Err("not a version of HTTP that wasmill speaks".to_owned()),
    })?;
    Some(version.value)
}
