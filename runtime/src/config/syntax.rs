//! Text to a TOML tree that remembers positions.

use toml::de::{DeTable, Error};

use super::source::Source;
use super::{Problem, Problems};

/// A file with bad syntax is checked no further, since the parser's guess at what it meant would
/// bring false reports.
pub fn parse(source: &Source) -> Result<DeTable<'_>, Problems> {
    let (document, errors) = DeTable::parse_recoverable(source.text());
    if errors.is_empty() {
        return Ok(document.into_inner());
    }
    let mut problems: Vec<_> = errors.iter().map(|e| describe(source, e)).collect();
    // Further errors on a line are nearly always echoes of its first.
    problems.sort_by_key(|problem| problem.place.line);
    problems.dedup_by_key(|problem| problem.place.line);
    Err(Problems(problems))
}

/// Avoids the error's `Display`, which quotes the line, and so perhaps a password.
fn describe(source: &Source, error: &Error) -> Problem {
    let place = error
        .span()
        .map_or_else(|| source.whole_file(), |span| source.place(span.start));
    let cause = error.message();
    let help = if cause.contains("duplicate key") {
        "set each key once; [[pipeline]] and [[pipeline.stage]] repeat only with double brackets"
    } else if cause.contains("recurs") {
        "nest tables and lists less deeply"
    } else if cause.contains("escape") {
        "double each backslash, or put the text in 'single quotes'"
    } else {
        "write key = value, with text, durations and sizes in quotes, and close each quote and bracket"
    };
    place.problem(format!("invalid TOML: {cause}"), help)
}
