//! Which methods and headers pass between a plugin and its upstream.

use std::time::{Duration, SystemTime};

use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::method::Method;
use wasmill_core::retry::MAX_RETRY_AFTER;

use super::error::{Error, refused};
use super::limits::REQUEST_HEADER_BYTES;
use crate::config::{Upstream, is_hop_by_hop};

const USER_AGENT: &str = concat!("wasmill/", env!("CARGO_PKG_VERSION"));

/// What a header costs beyond its text, as HTTP/2 reckons it.
const HEADER_OVERHEAD_BYTES: usize = 32;

/// Tunnels lead to other hosts, and a trace is an echo of the configured headers.
pub fn check_method(method: &Method) -> Result<(), Error> {
    let is = |name: &&str| method.as_str().eq_ignore_ascii_case(name);
    match ["CONNECT", "TRACE", "TRACK"].into_iter().find(is) {
        Some(name) => Err(refused(format!("the method {name} is not allowed"))),
        None => Ok(()),
    }
}

/// Collects a plugin's headers, within the limit.
pub fn from_pairs<N, V>(pairs: impl IntoIterator<Item = (N, V)>) -> Result<HeaderMap, Error>
where
    N: AsRef<[u8]>,
    V: AsRef<[u8]>,
{
    let (mut headers, mut bytes) = (HeaderMap::new(), 0);
    for (name, value) in pairs {
        let (name, value) = (name.as_ref(), value.as_ref());
        bytes += name.len() + value.len() + HEADER_OVERHEAD_BYTES;
        if bytes > REQUEST_HEADER_BYTES {
            return Err(refused(format!(
                "the headers are over the limit of {REQUEST_HEADER_BYTES} bytes"
            )));
        }
        let invalid = || {
            refused(format!(
                "the header \"{}\" is not valid",
                name.escape_ascii()
            ))
        };
        let name = HeaderName::from_bytes(name).map_err(|_| invalid())?;
        headers.append(name, HeaderValue::from_bytes(value).map_err(|_| invalid())?);
    }
    Ok(headers)
}

/// Turns a plugin's headers into those that are sent.
pub fn prepare(headers: &mut HeaderMap, upstream: &Upstream) -> Result<(), Error> {
    if headers.contains_key(header::UPGRADE) {
        return Err(refused("a connection may not be upgraded"));
    }
    let has_secrets = !upstream.secrets.is_empty();
    remove_where(headers, |name| {
        // To CGI and its heirs an underscore is a dash.
        let dashed = name.contains('_').then(|| name.replace('_', "-"));
        let name = dashed.as_deref().unwrap_or(name);
        is_hop_by_hop(name)
            || reroutes(name)
            || (has_secrets && disguises_an_echo(name))
            || upstream.headers.contains_key(name)
    });
    for (name, value) in &upstream.headers {
        let too_many = |_| refused("the upstream has too many headers");
        headers.try_insert(name, value.clone()).map_err(too_many)?;
    }
    if has_secrets {
        headers.insert(
            header::ACCEPT_ENCODING,
            HeaderValue::from_static("identity"),
        );
    }
    let agent = headers.entry(header::USER_AGENT);
    agent.or_insert(HeaderValue::from_static(USER_AGENT));
    Ok(())
}

pub fn remove_where(headers: &mut HeaderMap, unwanted: impl Fn(&str) -> bool) {
    let names = headers.keys().filter(|name| unwanted(name.as_str()));
    for name in names.cloned().collect::<Vec<_>>() {
        headers.remove(name);
    }
}

/// Whether a gateway in front of the upstream might take it for another host, path or method.
fn reroutes(name: &str) -> bool {
    let prefixes = ["x-forwarded-", "x-original-", "x-http-", "x-envoy-"];
    prefixes.iter().any(|prefix| name.starts_with(prefix))
        || matches!(
            name,
            "host"
                | "forwarded"
                | "via"
                | "x-host"
                | "x-method-override"
                | "x-real-ip"
                | "x-rewrite-url"
        )
}

/// Whether it asks for a response in pieces or in another form, where a secret would go unnoticed.
fn disguises_an_echo(name: &str) -> bool {
    matches!(
        name,
        "accept-charset" | "accept-encoding" | "if-range" | "range" | "request-range"
    )
}

pub fn is_encoded(headers: &HeaderMap) -> bool {
    let has_other_than = |name, plain: &[u8]| {
        let mut values = headers.get_all(name).into_iter();
        values.any(|value| !value.is_empty() && !value.as_bytes().eq_ignore_ascii_case(plain))
    };
    has_other_than(header::CONTENT_ENCODING, b"identity")
        || has_other_than(header::TRANSFER_ENCODING, b"chunked")
}

/// Zero if there is none. A date is read by the server's own clock, where it gives that.
pub fn retry_after(headers: &HeaderMap) -> Duration {
    let text = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let date = |name| httpdate::parse_http_date(text(name)?).ok();
    let seconds = || Duration::try_from_secs_f64(text(header::RETRY_AFTER)?.parse().ok()?).ok();
    let until_date = || {
        let now = date(header::DATE).unwrap_or_else(SystemTime::now);
        date(header::RETRY_AFTER)?.duration_since(now).ok()
    };
    let wait = seconds().or_else(until_date).unwrap_or_default();
    wait.min(MAX_RETRY_AFTER)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_is_bounded() {
        let wait = |value| {
            let date = ("date", "Sun, 06 Nov 1994 08:49:00 GMT");
            retry_after(&from_pairs([date, ("retry-after", value)]).unwrap()).as_millis()
        };
        assert_eq!(wait("12"), 12_000);
        assert_eq!(wait("Sun, 06 Nov 1994 08:49:37 GMT"), 37_000);
        assert_eq!(wait("99999999999"), MAX_RETRY_AFTER.as_millis());
        let useless = ["Sun, 06 Nov 1994 08:00:00 GMT", "-1", "NaN", "soon"];
        assert_eq!(useless.map(wait), [0; 4]);
    }
}
