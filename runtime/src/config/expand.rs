//! `${NAME}`, `${NAME:-default}` and `${file:PATH}`.

use bytesize::{ByteSize, MIB};

use super::Secrets;
use super::host::Host;
use super::source::{Source, Unreadable, read_text};

/// For all placeholders together, so that repeating one cannot exhaust memory.
const MAX_EXPANDED_BYTES: u64 = 16 * MIB;

const LITERAL_HINT: &str = "for a literal ${, write $${";

/// Why a placeholder has no value.
pub struct Unexpanded {
    pub message: String,
    pub help: String,
}

/// All but the first are for tests, which must not need a secret.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Expansion {
    Full,
    /// A variable that is not set stands for its name.
    Lenient,
    /// No variable or file is read. Each placeholder stands for its default, or else its name.
    Blind,
    /// A placeholder is plain text.
    Off,
}

/// Expands the strings of one config, and remembers what it brought in from outside.
pub struct Expander<'a> {
    source: &'a Source,
    host: &'a Host,
    expanded_bytes: u64,
    pub secrets: Secrets,
    pub expansion: Expansion,
}

impl<'a> Expander<'a> {
    pub fn new(source: &'a Source, host: &'a Host) -> Self {
        Self {
            source,
            host,
            expanded_bytes: 0,
            secrets: Secrets::default(),
            expansion: Expansion::Full,
        }
    }

    /// What a placeholder brings in is not scanned again.
    pub fn expand(&mut self, written: &str) -> Result<String, Vec<Unexpanded>> {
        if self.expansion == Expansion::Off {
            return Ok(written.to_owned());
        }
        let mut expanded = String::new();
        let mut failures = Vec::new();
        let mut rest = written;
        while let Some((before, after)) = rest.split_once("${") {
            expanded.push_str(before);
            if before.ends_with('$') {
                expanded.push('{');
                rest = after;
                continue;
            }
            let Some((inside, after)) = after.split_once('}') else {
                failures.push(malformed("a ${ is never closed", "add the }"));
                break;
            };
            match self.placeholder(inside) {
                Ok(value) => expanded.push_str(&value),
                Err(failure) => failures.push(failure),
            }
            rest = after;
        }
        if failures.is_empty() {
            Ok(expanded + rest)
        } else {
            Err(failures)
        }
    }

    fn placeholder(&mut self, inside: &str) -> Result<String, Unexpanded> {
        if inside.contains("${") {
            return Err(malformed("placeholders do not nest", "use a single one"));
        }
        match (inside.strip_prefix("file:"), inside.split_once(":-")) {
            (Some(_), _) if self.expansion == Expansion::Blind => Ok(inside.to_owned()),
            (Some(path), _) => self.file(path),
            (None, Some((name, default))) => {
                let value = self.variable(name)?.filter(|value| !value.is_empty());
                Ok(value.unwrap_or_else(|| default.to_owned()))
            }
            (None, None) if self.expansion != Expansion::Full => {
                Ok(self.variable(inside)?.unwrap_or_else(|| inside.to_owned()))
            }
            (None, None) => self.variable(inside)?.ok_or_else(|| Unexpanded {
                message: format!("the environment variable {inside} is not set"),
                help: format!("set it, or give a default: ${{{inside}:-default}}"),
            }),
        }
    }

    fn variable(&mut self, name: &str) -> Result<Option<String>, Unexpanded> {
        if !is_variable_name(name) {
            return Err(malformed(
                "a placeholder names no variable or file",
                "write ${NAME}, ${NAME:-default} or ${file:PATH}",
            ));
        }
        let value = (self.expansion != Expansion::Blind).then(|| (self.host.variable)(name));
        let Some(value) = value.flatten() else {
            return Ok(None);
        };
        let value = value.into_string().map_err(|_| Unexpanded {
            message: format!("the environment variable {name} is not valid UTF-8"),
            help: "set it to UTF-8 text".to_owned(),
        })?;
        self.admit(&value, name)?;
        Ok(Some(value))
    }

    fn file(&mut self, written_path: &str) -> Result<String, Unexpanded> {
        if written_path.is_empty() {
            return Err(malformed("${file:} has no path", "write ${file:PATH}"));
        }
        self.check_total()?;
        let path = self.source.resolve(written_path);
        let text = read_text(&path, MAX_EXPANDED_BYTES).map_err(|Unreadable { cause, help }| {
            Unexpanded {
                message: format!("cannot read {written_path:?}: {cause}"),
                help: format!("{help} (relative paths start at the config's folder)"),
            }
        })?;
        let value = text.strip_suffix('\n').unwrap_or(&text);
        self.admit(value, &format!("file:{written_path}"))?;
        Ok(value.to_owned())
    }

    fn admit(&mut self, value: &str, origin: &str) -> Result<(), Unexpanded> {
        self.expanded_bytes += value.len() as u64;
        self.check_total()?;
        self.secrets.add(value, &format!("${{{origin}}}"));
        Ok(())
    }

    fn check_total(&self) -> Result<(), Unexpanded> {
        if self.expanded_bytes <= MAX_EXPANDED_BYTES {
            return Ok(());
        }
        let limit = ByteSize(MAX_EXPANDED_BYTES);
        Err(Unexpanded {
            message: format!("placeholders bring in more than {limit:.0} in all"),
            help: "use smaller files, or build large data into the plugin".to_owned(),
        })
    }
}

/// Never quotes the text, which may be a password that happens to hold `${`.
fn malformed(message: &str, fix: &str) -> Unexpanded {
    Unexpanded {
        message: message.to_owned(),
        help: format!("{fix}; {LITERAL_HINT}"),
    }
}

fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
