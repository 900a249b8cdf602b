//! What one load gathers as it goes: problems and secrets.

use std::cell::RefCell;
use std::collections::HashMap;

use super::expand::{Expander, Expansion};
use super::host::Host;
use super::source::Source;
use super::{Place, Problem, Problems, Purpose, Secrets};

/// A checked value, with how and where the file gave it.
#[derive(Clone)]
pub struct Written<T> {
    pub value: T,
    /// The value before expansion, quoted. Messages use this, as `value` may be a secret.
    pub shown: String,
    pub place: Place,
}

pub struct Reader<'a> {
    pub source: &'a Source,
    purpose: Purpose,
    expander: RefCell<Expander<'a>>,
    problems: RefCell<Vec<Problem>>,
}

impl<'a> Reader<'a> {
    pub fn new(source: &'a Source, host: &'a Host, purpose: Purpose) -> Self {
        Self {
            source,
            purpose,
            expander: RefCell::new(Expander::new(source, host)),
            problems: RefCell::default(),
        }
    }

    pub fn report(&self, place: &Place, message: impl Into<String>, help: impl Into<String>) {
        let problem = place.problem(message, help);
        self.problems.borrow_mut().push(problem);
    }

    /// Reports each of `names` that repeats an earlier one.
    pub fn report_repeats<'n>(
        &self,
        what: &str,
        names: impl IntoIterator<Item = &'n Written<String>>,
        help: &str,
    ) {
        let mut first_lines = HashMap::new();
        for name in names {
            if let Some(line) = first_lines.get(&name.value) {
                let message = format!("the {what} {} is already used on line {line}", name.shown);
                self.report(&name.place, message, help);
            } else {
                first_lines.insert(&name.value, name.place.line);
            }
        }
    }

    pub fn expand(&self, written: &str, place: &Place) -> Option<String> {
        let expanded = self.expander.borrow_mut().expand(written);
        expanded
            .map_err(|failures| {
                for failure in failures {
                    self.report(place, failure.message, failure.help);
                }
            })
            .ok()
    }

    pub fn is_for_tests(&self) -> bool {
        self.purpose == Purpose::Test
    }

    /// If this load is for tests, `read` sees placeholders expanded in that way.
    pub fn in_tests<T>(&self, expansion: Expansion, read: impl FnOnce() -> T) -> T {
        if self.is_for_tests() {
            self.expander.borrow_mut().expansion = expansion;
        }
        let result = read();
        self.expander.borrow_mut().expansion = Expansion::Full;
        result
    }

    pub fn problem_count(&self) -> usize {
        self.problems.borrow().len()
    }

    pub fn add_secret(&self, value: &str, placeholder: &str) {
        self.expander.borrow_mut().secrets.add(value, placeholder);
    }

    pub fn secrets_in(&self, text: &str) -> Vec<String> {
        self.expander.borrow().secrets.found_in(text)
    }

    pub fn finish(&self) -> Result<Secrets, Problems> {
        let mut problems = self.problems.take();
        if problems.is_empty() {
            return Ok(self.expander.borrow().secrets.clone());
        }
        problems.sort_by(|a, b| a.place.cmp(&b.place));
        problems.dedup();
        Err(Problems(problems))
    }
}
