//! Hides an upstream's secrets in what it sends back.
//!
//! Each byte of a secret becomes an asterisk, so lengths stay true and JSON stays valid.

use std::collections::BTreeSet;
use std::mem;

use bytes::Bytes;
use http::header::{HeaderMap, HeaderValue};
use memchr::memmem::Finder;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::headers::remove_where;

const URL_ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

pub struct Mask {
    spellings: Vec<Finder<'static>>,
    longest: usize,
}

/// The end of a body so far, which may be the start of a secret.
#[derive(Default)]
pub struct Tail {
    original: Bytes,
    masked: Bytes,
}

impl Mask {
    pub fn new(secrets: &[String]) -> Self {
        let spellings: BTreeSet<_> = secrets.iter().flat_map(|text| spellings(text)).collect();
        let finder = |text: &String| Finder::new(text).into_owned();
        Self {
            longest: spellings.iter().map(String::len).max().unwrap_or(0),
            spellings: spellings.iter().map(finder).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.spellings.is_empty()
    }

    pub fn text(&self, text: String) -> String {
        let masked = self.masked(text.as_bytes());
        masked.map_or(text, |masked| String::from_utf8_lossy(&masked).into_owned())
    }

    pub fn headers(&self, headers: &mut HeaderMap) {
        remove_where(headers, |name| self.masked(name.as_bytes()).is_some());
        for value in headers.values_mut() {
            if let Some(masked) = self.masked(value.as_bytes()) {
                *value = HeaderValue::try_from(masked).unwrap_or(HeaderValue::from_static("*"));
            }
        }
    }

    /// As much of a body as may be shown once `chunk` has come.
    ///
    /// What is kept back depends on line breaks alone. If it depended on whether the tail begins
    /// a secret, a plugin could have guesses echoed, and learn the secret a byte at a time.
    pub fn chunk(&self, tail: &mut Tail, chunk: Bytes) -> Bytes {
        if self.is_empty() {
            return chunk;
        }
        let original = if tail.original.is_empty() {
            chunk
        } else {
            [&tail.original[..], &chunk].concat().into()
        };
        let mut masked = self.masked(&original);
        if tail.masked != tail.original {
            // A secret that began in an earlier chunk reaches into the tail.
            let bytes = masked.get_or_insert_with(|| original.to_vec()).iter_mut();
            let hidden = bytes.zip(&tail.masked).filter(|(_, was)| **was == b'*');
            hidden.for_each(|(byte, _)| *byte = b'*');
        }
        let mut shown = masked.map_or_else(|| original.clone(), Bytes::from);

        let line_start = memchr::memrchr(b'\n', &original).map_or(0, |at| at + 1);
        let cut = line_start.max(original.len().saturating_sub(self.longest - 1));
        *tail = Tail {
            original: original.slice(cut..),
            masked: shown.split_off(cut),
        };
        shown
    }

    /// `None` if `bytes` holds no secret.
    fn masked(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        let mut masked = None;
        for spelling in &self.spellings {
            for at in spelling.find_iter(bytes) {
                let masked = masked.get_or_insert_with(|| bytes.to_vec());
                masked[at..at + spelling.needle().len()].fill(b'*');
            }
        }
        masked
    }
}

impl Tail {
    /// What is left to show when the body has ended.
    pub fn finish(&mut self) -> Bytes {
        mem::take(self).masked
    }
}

/// As it is, and as servers quote it: in JSON, in a URL, and in a header's name.
fn spellings(secret: &str) -> [String; 5] {
    let quoted = serde_json::Value::from(secret).to_string();
    let json = &quoted[1..quoted.len() - 1];
    [
        secret.to_owned(),
        json.to_owned(),
        json.replace('/', "\\/"),
        utf8_percent_encode(secret, URL_ESCAPED).to_string(),
        secret.to_ascii_lowercase(),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mask() -> Mask {
        Mask::new(&["abc/DEF".into(), "DEFghijklmnop".into()])
    }

    #[test]
    fn secrets_are_hidden_wherever_the_chunks_are_cut() {
        let body = "<abc/DEFghijklmnop>\nabc\\/DEF abc%2FDEF abc/DE";
        for size in 1..=body.len() {
            let (mask, mut tail, mut shown) = (mask(), Tail::default(), Vec::new());
            for chunk in body.as_bytes().chunks(size) {
                shown.extend(mask.chunk(&mut tail, Bytes::copy_from_slice(chunk)));
            }
            shown.extend(tail.finish());
            let expected = "<*****************>\n******** ********* abc/DE";
            assert_eq!(String::from_utf8_lossy(&shown), expected, "size {size}");
        }
    }

    #[test]
    fn whole_lines_pass_at_once_and_a_right_guess_looks_like_a_wrong_one() {
        let shown = |chunk: &'static str| mask().chunk(&mut Tail::default(), chunk.into());
        assert_eq!(shown("data: abc\n\n"), "data: abc\n\n");
        assert_eq!(shown("guess\nabc/"), shown("guess\nxyz/"));
    }

    #[test]
    fn any_body_in_any_chunks_is_masked_as_a_whole_one_is() {
        let (mask, mut random) = (mask(), fastrand::Rng::with_seed(1));
        for body in crate::fuzz::texts(&["abc/", "abc%2F", "DEF", "ghijklmnop", "\n", "*"]) {
            let (mut tail, mut shown) = (Tail::default(), Vec::new());
            for chunk in body.as_bytes().chunks(random.usize(1..20)) {
                shown.extend(mask.chunk(&mut tail, Bytes::copy_from_slice(chunk)));
            }
            shown.extend(tail.finish());
            assert_eq!(String::from_utf8_lossy(&shown), mask.text(body));
        }
    }
}
