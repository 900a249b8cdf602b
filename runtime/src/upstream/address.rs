//! From the URL that a plugin gives to one that lies under its upstream's.

use http::uri::{PathAndQuery, Uri};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode, utf8_percent_encode};

use super::error::{Error, refused};
use super::limits::URL_BYTES;

/// What a browser would escape.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

/// Each server on a request's way may decode its path once more.
const MAX_DECODINGS: usize = 4;

/// A plugin's URL, in pieces.
pub struct Address<'a> {
    /// All that stands where a host would. A user or a port makes it match no upstream.
    pub upstream: &'a str,
    path: &'a str,
    query: &'a str,
}

impl<'a> Address<'a> {
    pub fn parse(url: &'a str) -> Result<Self, Error> {
        if url.len() > URL_BYTES {
            return Err(refused(format!(
                "the URL is longer than the limit of {URL_BYTES} bytes"
            )));
        }
        let rest = url
            .strip_prefix("http://")
            .or_else(|| url.strip_prefix("https://"))
            .ok_or_else(|| refused("the URL must be http://NAME/path, for the upstream NAME"))?;
        let rest = rest.split_once('#').map_or(rest, |(rest, _fragment)| rest);
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (upstream, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        Ok(Self {
            upstream,
            path,
            query,
        })
    }

    pub fn under(&self, base: &Uri) -> Result<Uri, Error> {
        // JavaScript adds the slash to `http://NAME`, so the two must mean the same.
        let is_base = matches!(self.path, "" | "/");
        if is_base && self.query.is_empty() {
            return Ok(base.clone());
        }
        let mut target = base.path().to_owned();
        if !is_base {
            check_path(self.path)?;
            target.truncate(target.trim_end_matches('/').len());
            target.extend(utf8_percent_encode(self.path, ESCAPED));
        }

        let configured = base.query().unwrap_or_default();
        let own = self.query.split('&');
        let own = own.filter(|parameter| !overrides(parameter, configured));
        let parameters = [configured].into_iter().chain(own);
        for (index, parameter) in parameters.filter(|text| !text.is_empty()).enumerate() {
            target.push(if index == 0 { '?' } else { '&' });
            target.extend(utf8_percent_encode(parameter, ESCAPED));
        }

        let invalid = || refused("the URL's path or query is not valid");
        let mut parts = base.clone().into_parts();
        parts.path_and_query = Some(PathAndQuery::try_from(target).map_err(|_| invalid())?);
        Uri::from_parts(parts).map_err(|_| invalid())
    }
}

/// Refuses rather than tidies, as servers disagree on what such paths mean.
fn check_path(path: &str) -> Result<(), Error> {
    if path.contains("//") || !path.split('/').all(stays_in_place) {
        return Err(refused(
            "the path could lead out of the upstream's URL: it has a dot segment, an empty \
             segment, a backslash, a control character or an encoded slash",
        ));
    }
    Ok(())
}

fn stays_in_place(segment: &str) -> bool {
    let mut bytes = segment.as_bytes().to_vec();
    for _ in 0..MAX_DECODINGS {
        let decoded: Vec<u8> = percent_decode(&bytes).collect();
        if decoded == bytes {
            // Overlong UTF-8 is one more way to spell a dot.
            return str::from_utf8(&decoded).is_ok_and(is_plain_segment);
        }
        bytes = decoded;
    }
    false
}

fn is_plain_segment(segment: &str) -> bool {
    // Servers variously ignore what follows one of these, and trailing spaces.
    let name = segment.split([';', '?', '#']).next().unwrap_or_default();
    let is_dots = name.contains('.') && name.chars().all(|c| matches!(c, '.' | ' '));
    !is_dots && !segment.contains(|c: char| matches!(c, '/' | '\\') || c.is_control())
}

/// Whether a plugin's query parameter repeats a configured one. Some servers also split at `;`.
fn overrides(parameter: &str, configured: &str) -> bool {
    let name = |parameter: &str| {
        let name = parameter.split('=').next().unwrap_or_default();
        let decoded = percent_decode(name.as_bytes());
        decoded.map(|b| b.to_ascii_lowercase()).collect::<Vec<_>>()
    };
    let is_configured = |own| configured.split('&').any(|known| name(known) == name(own));
    !configured.is_empty() && parameter.split(';').any(is_configured)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_url_leads_out_of_its_upstream_or_overrides_its_query() {
        let base: Uri = "https://api.test/v1/?key=k".parse().unwrap();
        let fragments = [
            "/", ".", "..", "%2e", "%25", "2f", "\\", "?", "#", "&", ";", "key=", "@", "a", "é",
            " ", "\n",
        ];
        let mut allowed = 0;
        for rest in crate::fuzz::texts(&fragments) {
            let url = format!("http://app/{rest}");
            let Ok(uri) = Address::parse(&url).and_then(|address| address.under(&base)) else {
                continue;
            };
            allowed += 1;
            let resolved = url::Url::parse(&uri.to_string()).unwrap();
            assert!(
                resolved.as_str().starts_with("https://api.test/v1/"),
                "{url:?} became {resolved}"
            );
            let keys = resolved.query_pairs().filter(|(name, _)| name == "key");
            assert_eq!(
                Vec::from_iter(keys.map(|(_, value)| value)),
                ["k"],
                "{url:?}"
            );
        }
        assert!(allowed > 1_000);
    }
}
