//! Shows text from records and plugins without letting it act on a log or a terminal.

use std::fmt::{self, Write};
use std::time::{Duration, SystemTime};

/// Displays bytes on one line, with control characters and invalid UTF-8 escaped.
pub struct Printable<'a>(pub &'a [u8]);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for character in chunk.valid().chars() {
                if character.is_control() {
                    write!(f, "{}", character.escape_default())?;
                } else {
                    f.write_char(character)?;
                }
            }
            write!(f, "{}", chunk.invalid().escape_ascii())?;
        }
        Ok(())
    }
}

/// At most `bytes` of `text`, ending in an ellipsis if it was cut.
pub fn shortened(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    format!(
        "{}…",
        &text[..text.floor_char_boundary(bytes - '…'.len_utf8())]
    )
}

/// In RFC 3339.
pub fn timestamp(ms: i64) -> String {
    /// The end of the year 9999, beyond which formatting fails. Only damage gets there.
    const LAST_MS: i64 = 253_402_300_799_999;
    let since_epoch = Duration::from_millis(ms.clamp(0, LAST_MS).cast_unsigned());
    humantime::format_rfc3339_millis(SystemTime::UNIX_EPOCH + since_epoch).to_string()
}

/// A line of a file as people save it, without its ending or a byte-order mark. `None` if it is blank.
/// The error completes a sentence that begins with the line.
pub fn line(bytes: &[u8]) -> Result<Option<&str>, &'static str> {
    let line = str::from_utf8(bytes).map_err(|_| "is not UTF-8")?;
    let line = line
        .strip_prefix('\u{feff}')
        .unwrap_or(line)
        .trim_end_matches(['\n', '\r']);
    // A file whose lines end in CR alone would pass for one record.
    if line.contains('\r') {
        return Err("has a carriage return that no line feed follows");
    }
    Ok(Some(line).filter(|line| !line.trim_ascii().is_empty()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn line_breaks_escapes_and_invalid_bytes_are_shown_as_text() {
        let shown = Printable(b"caf\xc3\xa9\n\x1b[2J\xff").to_string();
        assert_eq!(shown, r"café\n\u{1b}[2J\xff");
    }

    #[test]
    fn a_line_may_end_in_crlf_and_not_in_cr_alone() {
        assert_eq!(line(b"\xef\xbb\xbfa\r\n"), Ok(Some("a")));
        assert_eq!(line(b" \r\n"), Ok(None));
        assert!(line(b"a\rb\r").unwrap_err().contains("carriage return"));
    }

    #[test]
    fn text_is_cut_between_characters() {
        assert_eq!(shortened("éééé", 6), "é…");
        assert_eq!(shortened("éééé", 8), "éééé");
    }

    #[test]
    fn a_byte_order_mark_and_crlf_never_change_a_line() {
        let fragments: [&[u8]; 7] = [b"a", b" ", b"\t", b"\r", b"\0", b"\xc3", b"\xa9"];
        for bytes in crate::fuzz::mixtures(&fragments) {
            let saved = [b"\xef\xbb\xbf", &bytes[..], b"\r\n"].concat();
            assert_eq!(line(&saved), line(&bytes), "{bytes:?}");
        }
    }
}
