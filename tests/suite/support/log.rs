//! Follows what a process writes to stderr.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use super::trace::Trace;

pub struct Log {
    file: BufReader<File>,
    unfinished_line: Vec<u8>,
    /// All but the traces.
    pub lines: Vec<String>,
    pub trace: Trace,
}

impl Log {
    pub fn open(path: &Path) -> Self {
        Self {
            file: BufReader::new(File::open(path).unwrap()),
            unfinished_line: Vec::new(),
            lines: Vec::new(),
            trace: Trace::default(),
        }
    }

    pub fn catch_up(&mut self) {
        loop {
            let read = self.file.read_until(b'\n', &mut self.unfinished_line);
            if read.unwrap() == 0 || !self.unfinished_line.ends_with(b"\n") {
                return;
            }
            let line = String::from_utf8_lossy(&self.unfinished_line);
            if !self.trace.take(&line) {
                self.lines.push(line.trim_end().into());
            }
            self.unfinished_line.clear();
        }
    }

    pub fn owned_partitions(&self) -> BTreeSet<i32> {
        let mut owned = BTreeSet::new();
        for line in &self.lines {
            let partition = || number(line, "partition") as i32;
            if line.contains("partition assigned") {
                owned.insert(partition());
            } else if line.contains("partition released") {
                owned.remove(&partition());
            }
        }
        owned
    }

    /// A figure from the `stopped` lines, added up over the pipelines.
    pub fn total(&self, field: &str) -> u64 {
        self.sum("stopped pipeline=", field)
    }

    /// Adds up a figure over the lines with this text, of which there must be some.
    pub fn sum(&self, text: &str, field: &str) -> u64 {
        let lines = self.lines.iter().filter(|line| line.contains(text));
        let figures = lines.map(|line| number(line, field));
        figures
            .reduce(|sum, figure| sum + figure)
            .unwrap_or_else(|| panic!("no line has {text:?}"))
    }

    pub fn has_error(&self, text: &str) -> bool {
        // The level comes first, or after the time.
        let is_error = |line: &str| {
            let mut words = line.split_whitespace().take(2);
            words.any(|word| word.trim_end_matches(':').eq_ignore_ascii_case("error"))
        };
        let mut lines = self.lines.iter();
        lines.any(|line| is_error(line) && line.contains(text))
    }
}

fn number(line: &str, field: &str) -> u64 {
    line.split_whitespace()
        .find_map(|word| word.strip_prefix(field)?.strip_prefix('=')?.parse().ok())
        .unwrap_or_else(|| panic!("no {field}=N in: {line}"))
}
