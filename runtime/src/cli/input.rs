//! Reads the lines that `run --input` and `send` turn into records.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use bytesize::ByteSize;
use wasmill_core::message::Message;

use super::arguments::{Format, Lines};
use super::{Usage, records};
use crate::config::{JsonPointer, Pipeline, RecordPart, SessionSource};
use crate::engine::json_session;
use crate::limits::{KIB, LINE_BYTES};
use crate::text;

pub struct Input {
    name: String,
    reader: BufReader<Box<dyn Read + Send>>,
    line: Vec<u8>,
    line_number: u64,
    format: Format,
    key: Option<JsonPointer>,
    /// Whether a line with nothing at `key` is an error, rather than the pipeline's to dead-letter.
    key_required: bool,
}

impl Input {
    /// `pipeline` is the one that will read the records, if any.
    pub fn open(path: &Path, lines: Lines, pipeline: Option<&Pipeline>) -> anyhow::Result<Self> {
        let (name, source): (_, Box<dyn Read + Send>) = if path == Path::new("-") {
            ("stdin".into(), Box::new(io::stdin()))
        } else {
            let file = File::open(path)
                .map_err(|error| Usage(format!("cannot read {}: {error}", path.display())))?;
            (path.display().to_string(), Box::new(file))
        };
        let session = pipeline.and_then(|pipeline| match &pipeline.session {
            SessionSource::Part(RecordPart::Json(pointer)) => Some(pointer.clone()),
            _ => None,
        });
        Ok(Self {
            name,
            reader: BufReader::with_capacity(64 * KIB, source),
            line: Vec::new(),
            line_number: 0,
            format: lines.format.unwrap_or(Format::Lines),
            key_required: lines.key.is_some(),
            key: lines.key.or(session),
        })
    }

    /// Names the line that was read last.
    pub fn place(&self) -> String {
        format!("{}:{}", self.name, self.line_number)
    }

    /// Passes over blank lines. `None` at the end.
    pub fn next_message(&mut self) -> anyhow::Result<Option<Message>> {
        loop {
            self.line.clear();
            self.line_number += 1;
            let read = self
                .reader
                .by_ref()
                .take(LINE_BYTES as u64 + 1)
                .read_until(b'\n', &mut self.line);
            if read.with_context(|| format!("cannot read {}", self.name))? == 0 {
                return Ok(None);
            }
            if let Some(message) = self.parse().with_context(|| self.place())? {
                return Ok(Some(message));
            }
        }
    }

    fn parse(&self) -> anyhow::Result<Option<Message>> {
        ensure!(
            self.line.len() <= LINE_BYTES,
            "the line is longer than the limit of {}",
            ByteSize(LINE_BYTES as u64)
        );
        let line = text::line(&self.line).map_err(|why| {
            anyhow!("the line {why}\n  help: save the file as UTF-8, with LF or CRLF; for other values use --format records, with base64")
        })?;
        let Some(line) = line else { return Ok(None) };
        let mut message = match self.format {
            Format::Lines => Message {
                value: Some(line.into()),
                ..Message::default()
            },
            Format::Records => records::parse(line)?,
        };
        if let Some(pointer) = self
            .key
            .as_ref()
            .filter(|_| self.key_required || self.format == Format::Lines)
        {
            match json_session(message.value.as_deref().unwrap_or_default(), pointer) {
                Ok(key) => message.key = Some(key),
                Err(why) if self.key_required => {
                    return Err(anyhow!("no key: {why}\n  help: correct the line, or --key"));
                }
                Err(_) => {}
            }
        }
        Ok(Some(message))
    }
}
