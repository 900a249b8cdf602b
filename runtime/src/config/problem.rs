//! What is wrong with a config, where, and how to fix it.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

/// A position in a config file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub file: Arc<Path>,
    /// From 1. Zero stands for the file as a whole.
    pub line: usize,
    /// From 1, in characters.
    pub column: usize,
}

impl Place {
    pub fn whole_file(file: &Path) -> Self {
        Self {
            file: file.into(),
            line: 0,
            column: 0,
        }
    }

    pub fn problem(&self, message: impl Into<String>, help: impl Into<String>) -> Problem {
        Problem {
            place: self.clone(),
            message: message.into(),
            help: help.into(),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => write!(f, "{}", self.file.display()),
            line => write!(f, "{}:{line}:{}", self.file.display(), self.column),
        }
    }
}

/// One mistake. It displays as three lines, with no newline after the last.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub place: Place,
    pub message: String,
    pub help: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "error: {}", self.message)?;
        writeln!(f, "  --> {}", self.place)?;
        write!(f, "  help: {}", self.help)
    }
}

/// Every mistake found. They display in file order, with a blank line between them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problems(pub Vec<Problem>);

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Callers build their own lists, in the order of their checks.
        let mut problems: Vec<_> = self.0.iter().collect();
        problems.sort_by_key(|problem| &problem.place);
        for (index, problem) in problems.into_iter().enumerate() {
            let separator = if index == 0 { "" } else { "\n\n" };
            write!(f, "{separator}{problem}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Problems {}

/// The known word that `wrong` is most likely a slip for, if any is close.
pub fn did_you_mean<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wrong = wrong.to_lowercase();
    let allowed_edits = (wrong.chars().count() / 3).max(1);
    known
        .into_iter()
        .filter(|word| wrong.len() <= 3 * word.len())
        .filter_map(|word| {
            let lowercase = word.to_lowercase();
            let edits = strsim::osa_distance(&wrong, &lowercase);
            // The second test catches another ending, such as "retries" for "retry".
            let close = edits <= allowed_edits || strsim::jaro_winkler(&wrong, &lowercase) > 0.86;
            close.then_some((edits, word))
        })
        .min_by_key(|&(edits, _)| edits)
        .map(|(_, word)| word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_only_close_words() {
        let suggest = |wrong| did_you_mean(wrong, ["llm", "input", "output", "retry"]);
        assert_eq!(suggest("lmm"), Some("llm"));
        assert_eq!(suggest("OUPUT"), Some("output"));
        assert_eq!(suggest("retries"), Some("retry"));
        assert_eq!(suggest("dedup"), None);
        assert_eq!(suggest(""), None);
    }

    #[test]
    fn problems_display_in_file_order() {
        let at = |line| Place {
            file: Path::new("a.toml").into(),
            line,
            column: 3,
        };
        let problems = Problems(vec![at(10).problem("b", "y"), at(9).problem("a", "x")]);
        assert_eq!(
            problems.to_string(),
            "error: a\n  --> a.toml:9:3\n  help: x\n\nerror: b\n  --> a.toml:10:3\n  help: y"
        );
    }
}
