//! Text files, read the same whichever editor saved them, and positions within them.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytesize::{ByteSize, MIB};
use parking_lot::Mutex;

use super::{Files, Place, Problem};

/// Far above any written config. Bulky settings belong in a `${file:}`.
const MAX_CONFIG_BYTES: u64 = MIB;

/// The text of a config file.
pub struct Source {
    path: Arc<Path>,
    text: String,
    line_starts: Vec<usize>,
    /// Offsets of the bytes that start no character, so that finding a column needs no scan.
    continuation_bytes: Vec<usize>,
    /// All that [`Self::resolve`] has pointed to.
    pub files: Mutex<Files>,
}

impl Source {
    pub fn read(path: &Path) -> Result<Self, Problem> {
        match read_text(path, MAX_CONFIG_BYTES) {
            Ok(text) => Ok(Self::new(path, text)),
            Err(Unreadable { cause, help }) => {
                let message = format!("cannot read the config: {cause}");
                Err(Place::whole_file(path).problem(message, help))
            }
        }
    }

    pub fn new(path: &Path, text: String) -> Self {
        let after_newlines = text.match_indices('\n').map(|(at, _)| at + 1);
        Self {
            path: path.into(),
            line_starts: [0].into_iter().chain(after_newlines).collect(),
            continuation_bytes: (0..text.len())
                .filter(|&at| !text.is_char_boundary(at))
                .collect(),
            text,
            files: Mutex::default(),
        }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Where a path that is written in this file points.
    pub fn resolve(&self, path: &str) -> PathBuf {
        let path = self.path.parent().unwrap_or(Path::new("")).join(path);
        self.files.lock().note(&path);
        path
    }

    pub fn whole_file(&self) -> Place {
        Place::whole_file(&self.path)
    }

    pub fn place(&self, offset: usize) -> Place {
        let characters_before = |at| at - self.continuation_bytes.partition_point(|&b| b < at);
        let line = self.line_starts.partition_point(|&start| start <= offset);
        Place {
            file: self.path.clone(),
            line,
            column: characters_before(offset) - characters_before(self.line_starts[line - 1]) + 1,
        }
    }
}

/// Why a file gave no text.
pub struct Unreadable {
    pub cause: String,
    pub help: &'static str,
}

impl Unreadable {
    fn new(cause: impl Into<String>, help: &'static str) -> Self {
        let cause = cause.into();
        Self { cause, help }
    }
}

impl From<io::Error> for Unreadable {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Self::new("there is no such file", "check the path"),
            io::ErrorKind::PermissionDenied => {
                Self::new("permission is denied", "let this user read the file")
            }
            _ => Self::new(error.to_string(), "check the path"),
        }
    }
}

/// Reads a UTF-8 file, dropping a byte-order mark and turning CRLF into LF.
pub fn read_text(path: &Path, max_bytes: u64) -> Result<String, Unreadable> {
    let bytes = read_bytes(path, max_bytes)?;
    let text = str::from_utf8(&bytes).map_err(|error| not_utf8(&bytes, error.valid_up_to()))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

pub fn read_bytes(path: &Path, max_bytes: u64) -> Result<Vec<u8>, Unreadable> {
    // Checked before opening, which blocks on a pipe that has no writer.
    let metadata = fs::metadata(path)?;
    if metadata.is_dir() {
        return Err(Unreadable::new("it is a folder", "name a file inside it"));
    }
    if !metadata.is_file() {
        let cause = "it is a device, pipe or socket";
        return Err(Unreadable::new(cause, "name a regular file"));
    }

    let mut bytes = Vec::new();
    File::open(path)?
        .take(max_bytes + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 > max_bytes {
        let cause = format!("it is larger than {:.0}", ByteSize(max_bytes));
        let help = "check that this is the right file, or shorten it";
        return Err(Unreadable::new(cause, help));
    }
    Ok(bytes)
}

fn not_utf8(bytes: &[u8], valid_bytes: usize) -> Unreadable {
    let cause = if matches!(bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
        "it is UTF-16, not UTF-8".to_owned()
    } else {
        let line = bytes[..valid_bytes].split(|&byte| byte == b'\n').count();
        format!("its line {line} is not valid UTF-8")
    };
    Unreadable::new(cause, "save the file as UTF-8 text")
}
