//! One value in the file. A method that gives `None` for it has reported why.

use toml::Spanned;
use toml::de::{DeInteger, DeTable, DeValue};

use super::Place;
use super::reader::{Reader, Written};

/// How deep free-form tables and lists may nest. It is well within what JSON parsers accept.
const MAX_DEPTH: usize = 32;

/// How many characters of a value or key a message shows.
const MAX_SHOWN: usize = 80;

#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub reader: &'a Reader<'a>,
    /// For an item of a list, the list's key.
    pub key: &'a str,
    key_offset: usize,
    value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Field<'a> {
    /// The fields of `table`, in file order.
    pub fn all_of(reader: &'a Reader<'a>, table: &'a DeTable<'a>) -> Vec<Self> {
        let mut fields: Vec<_> = table
            .iter()
            .map(|(key, value)| Self {
                reader,
                key: key.get_ref(),
                key_offset: key.span().start,
                value,
            })
            .collect();
        fields.sort_by_key(|field| field.key_offset);
        fields
    }

    pub fn value(&self) -> &'a DeValue<'a> {
        self.value.get_ref()
    }

    pub fn place(&self) -> Place {
        self.reader.source.place(self.value.span().start)
    }

    pub fn key_place(&self) -> Place {
        self.reader.source.place(self.key_offset)
    }

    pub fn report(&self, message: impl Into<String>, help: impl Into<String>) {
        self.reader.report(&self.place(), message, help);
    }

    pub fn report_key(&self, message: impl Into<String>, help: impl Into<String>) {
        self.reader.report(&self.key_place(), message, help);
    }

    pub fn report_type(&self, expected: &str, help: impl Into<String>) {
        let found = match self.value() {
            DeValue::String(_) => "a string",
            DeValue::Integer(_) => "a number",
            DeValue::Float(_) => "a decimal number",
            DeValue::Boolean(_) => "a boolean",
            DeValue::Datetime(_) => "a date or time",
            DeValue::Array(_) => "a list",
            DeValue::Table(_) => "a table",
        };
        let message = format!("{} must be {expected}, not {found}", self.label());
        self.report(message, help);
    }

    /// The key, made safe to print.
    pub fn label(&self) -> String {
        shorten(self.key).escape_debug().to_string()
    }

    /// The entries of a table whose keys the user chooses. Any other type is reported.
    pub fn entries(&self) -> Vec<Self> {
        if let DeValue::Table(table) = self.value() {
            return Self::all_of(self.reader, table);
        }
        let help = format!("write {}.KEY = VALUE", self.label());
        self.report_type("a table", help);
        Vec::new()
    }

    /// The items, if this is a list. Other types are not reported.
    pub fn items(&self) -> Option<Vec<Self>> {
        let items = self.value().as_array()?.iter();
        Some(items.map(|value| Self { value, ..*self }).collect())
    }

    /// The depth of this field's children, given its own.
    pub fn descend(&self, depth: usize) -> Option<usize> {
        if depth >= MAX_DEPTH {
            let message = format!("tables and lists nest more than {MAX_DEPTH} deep");
            self.report(message, "use a flatter shape");
            return None;
        }
        Some(depth + 1)
    }

    /// The expanded string, which `parse` turns into a value or into the reason that it is none.
    /// The reason must not quote the string, which may be a secret.
    pub fn parse<T>(
        &self,
        help: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<Written<T>> {
        if !self.value().is_str() {
            self.report_type("a string", help);
            return None;
        }
        self.parse_scalar("a string", help, parse)
    }

    /// Like [`Self::parse`], but a number or boolean is taken as its text.
    pub fn parse_scalar<T>(
        &self,
        expected: &str,
        help: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<Written<T>> {
        let text = self.scalar(expected, help)?;
        let shown = match self.value() {
            DeValue::String(written) => format!("{:?}", shorten(written)),
            _ => shorten(&text),
        };
        match parse(&text) {
            Ok(value) => Some(Written {
                value,
                shown,
                place: self.place(),
            }),
            Err(reason) => {
                let message = format!("{} cannot be {shown}: {reason}", self.label());
                self.report(message, help);
                None
            }
        }
    }

    /// Like [`Self::parse_scalar`], for a value that may be a secret even as it is written.
    pub fn parse_secret<T>(
        &self,
        help: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        let report = |reason| self.report(format!("{} is refused: {reason}", self.label()), help);
        parse(&self.scalar("a string", help)?).map_err(report).ok()
    }

    /// The expanded string, if it passes `check`.
    pub fn checked(
        &self,
        help: &str,
        check: impl FnOnce(&str) -> Result<(), String>,
    ) -> Option<Written<String>> {
        self.parse(help, |text| check(text).map(|()| text.to_owned()))
    }

    pub fn flag(&self) -> Option<bool> {
        let help = "write true or false";
        let parse = |text: &str| text.trim().parse().map_err(|_| "not a boolean".to_owned());
        Some(self.parse_scalar("a boolean", help, parse)?.value)
    }

    /// An expanded string, a number or a boolean, as text. No message shows the value.
    pub fn scalar(&self, expected: &str, help: &str) -> Option<String> {
        let text = match self.value() {
            DeValue::String(written) => self.reader.expand(written, &self.place())?,
            DeValue::Integer(integer) => decimal(integer),
            DeValue::Float(float) => float.to_string(),
            DeValue::Boolean(flag) => flag.to_string(),
            _ => {
                self.report_type(expected, help);
                return None;
            }
        };
        // librdkafka and the file system take C strings, which end there.
        if text.contains('\0') {
            self.report(format!("{} holds a NUL byte", self.label()), "remove it");
            return None;
        }
        Some(text)
    }
}

/// An integer in base 10, or as written if it is too large for any use.
pub fn decimal(integer: &DeInteger<'_>) -> String {
    i128::from_str_radix(integer.as_str(), integer.radix())
        .map_or_else(|_| integer.to_string(), |number| number.to_string())
}

pub fn shorten(text: &str) -> String {
    match text.char_indices().nth(MAX_SHOWN) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}
