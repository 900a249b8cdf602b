//! Picks out the parts of an upstream's settings that are secret.
//!
//! Not all are: hiding `application/json` or a host name in responses would spoil their data.

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use url::Url;

use super::reader::Reader;
use super::secrets::MIN_SECRET_BYTES;

/// A header or query parameter with one of these in its name holds a secret.
const TELLING_WORDS: [&str; 10] = [
    "auth",
    "cookie",
    "credential",
    "jwt",
    "key",
    "pass",
    "secret",
    "session",
    "sig",
    "token",
];

/// In a URL that comes whole from a variable, a piece this long is taken for a token.
const URL_TOKEN_BYTES: usize = 16;

pub struct Credentials<'a> {
    reader: &'a Reader<'a>,
    upstream: String,
    pub found: Vec<String>,
}

impl<'a> Credentials<'a> {
    pub fn new(reader: &'a Reader<'a>, upstream: &str) -> Self {
        Self {
            reader,
            upstream: upstream.to_owned(),
            found: Vec::new(),
        }
    }

    /// Hides `secret` from plugins, and from the log, which shows the `key` that it came from.
    pub fn add(&mut self, secret: &str, key: &str) {
        if secret.len() >= MIN_SECRET_BYTES {
            let placeholder = format!("<upstreams.{}.{key}>", self.upstream);
            self.reader.add_secret(secret, &placeholder);
            self.found.push(secret.to_owned());
        }
    }

    pub fn find_in_header(&mut self, name: &str, value: &str) {
        let key = format!("headers.{name}");
        for expanded in self.reader.secrets_in(value) {
            self.add(&expanded, &key);
        }
        if !is_telling(name) {
            return;
        }
        // A server that refuses a credential tends to quote it without its wrapping.
        match value.split_once(' ') {
            _ if name == "cookie" => {
                for (_, content) in value.split(';').filter_map(|pair| pair.split_once('=')) {
                    self.add(content, &key);
                }
            }
            Some((scheme, token)) if token.trim().len() >= MIN_SECRET_BYTES => {
                self.add(token.trim(), &key);
                if scheme.eq_ignore_ascii_case("basic") {
                    self.find_in_basic(token.trim(), &key);
                } else if !name.ends_with("authorization") {
                    self.add(value, &key);
                }
            }
            _ => self.add(value, &key),
        }
    }

    fn find_in_basic(&mut self, token: &str, key: &str) {
        let decoded = BASE64_STANDARD.decode(token).unwrap_or_default();
        match String::from_utf8_lossy(&decoded).split_once(':') {
            // Some APIs take their key as the user's name.
            Some((user, "")) => self.add(user, key),
            Some((_, password)) => self.add(password, key),
            None => {}
        }
    }

    /// `text` is the URL as it was before parsing.
    pub fn find_in_url(&mut self, text: &str, url: &Url) {
        let expanded = self.reader.secrets_in(text);
        let target = &url[url::Position::BeforePath..];
        for value in expanded.iter().filter(|value| target.contains(*value)) {
            self.add(value, "url");
        }
        let segments = url.path().split('/').map(|segment| ("", segment));
        let parameters = url.query().unwrap_or_default().split('&');
        for (name, piece) in segments.chain(parameters.filter_map(|pair| pair.split_once('='))) {
            let decoded = percent_decode_str(piece).decode_utf8_lossy();
            let is_expanded = expanded
                .iter()
                .any(|value| value.contains(piece) || value.contains(&*decoded));
            if is_telling(name) || (is_expanded && piece.len() >= URL_TOKEN_BYTES) {
                self.add(piece, "url");
                self.add(&decoded, "url");
            }
        }
    }
}

fn is_telling(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    TELLING_WORDS.iter().any(|word| name.contains(word))
}
