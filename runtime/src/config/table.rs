//! A table with fixed keys. Those that its reader never asks for are reported as unknown.

use toml::de::{DeTable, DeValue};

use super::field::Field;
use super::reader::Reader;
use super::{Place, did_you_mean};

pub struct Table<'a> {
    pub reader: &'a Reader<'a>,
    /// Where the table starts.
    pub place: Place,
    /// The dotted keys that lead here. Empty for the root.
    path: String,
    /// What messages call the table, such as `[[pipeline]]`.
    title: String,
    fields: Vec<Field<'a>>,
    known: Vec<&'static str>,
    /// Required keys that are absent, each with its message and fix.
    missing: Vec<(&'static str, String, String)>,
}

impl<'a> Table<'a> {
    pub fn read_root<T>(
        reader: &'a Reader<'a>,
        document: &'a DeTable<'a>,
        read: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let root = Self {
            reader,
            place: reader.source.whole_file(),
            path: String::new(),
            title: "the top level".to_owned(),
            fields: Field::all_of(reader, document),
            known: Vec::new(),
            missing: Vec::new(),
        };
        root.read(read)
    }

    pub fn optional(&mut self, key: &'static str) -> Option<Field<'a>> {
        if !self.known.contains(&key) {
            self.known.push(key);
        }
        self.fields.iter().find(|field| field.key == key).copied()
    }

    /// `fix` says what to add when the key is absent.
    pub fn required(&mut self, key: &'static str, fix: &str) -> Option<Field<'a>> {
        let field = self.optional(key);
        if field.is_none() {
            let message = format!("this {} has no {key}", self.title);
            self.missing.push((key, message, fix.to_owned()));
        }
        field
    }

    /// Reads the table under `key`. One that is absent reads as empty, and so gives its defaults.
    pub fn section<T>(&mut self, key: &'static str, read: impl FnOnce(&mut Self) -> T) -> T {
        let field = self.optional(key);
        self.child(key, field, ("[", "]")).read(read)
    }

    /// Reads each table of the `[[key]]` list.
    pub fn sections<T>(
        &mut self,
        key: &'static str,
        mut read: impl FnMut(&mut Self) -> T,
    ) -> Vec<T> {
        let Some(field) = self.optional(key) else {
            return Vec::new();
        };
        let path = self.path_to(key);
        let help = format!("start each {key} with [[{path}]], in double brackets");
        let items = field.items().unwrap_or_else(|| vec![field]);
        if field.value().is_table() {
            // It is still read, so that its other problems show now.
            let message = format!("[{path}] is a single table, but must be a list of tables");
            field.report_key(message, &help);
        }
        let mut results = Vec::new();
        for item in items {
            if let DeValue::Table(_) = item.value() {
                results.push(self.child(key, Some(item), ("[[", "]]")).read(&mut read));
            } else {
                item.report_type("a table", &help);
            }
        }
        results
    }

    /// Reads each `[key.NAME]` table, where the user chooses the names.
    pub fn named_sections<T>(
        &mut self,
        key: &'static str,
        mut read: impl FnMut(Field<'a>, &mut Self) -> T,
    ) -> Vec<T> {
        let entries = self.optional(key).map(|field| field.entries());
        let mut results = Vec::new();
        for entry in entries.unwrap_or_default() {
            if entry.value().is_table() {
                let path = format!("{key}.{}", entry.label());
                let table = self.child(&path, Some(entry), ("[", "]"));
                results.push(table.read(|table| read(entry, table)));
            } else {
                entry.report_type("a table", format!("put it under a heading [{key}.NAME]"));
            }
        }
        results
    }

    /// Reads `field`, which is somewhere under `key`. If it is no table, it should be `expected`.
    pub fn inner<T>(
        &self,
        key: &str,
        field: Field<'a>,
        expected: &str,
        read: impl FnOnce(&mut Self) -> T,
    ) -> Option<T> {
        if !field.value().is_table() {
            field.report_type(expected, "write { key = value }");
            return None;
        }
        Some(self.child(key, Some(field), ("[", "]")).read(read))
    }

    /// Whether it has a key that has not been asked for so far.
    pub fn has_unknown_keys(&self) -> bool {
        self.fields
            .iter()
            .any(|field| !self.known.contains(&field.key))
    }

    fn path_to(&self, key: &str) -> String {
        let dot = if self.path.is_empty() { "" } else { "." };
        format!("{}{dot}{key}", self.path)
    }

    fn child(&self, key: &str, field: Option<Field<'a>>, (open, close): (&str, &str)) -> Self {
        let path = self.path_to(key);
        Self {
            reader: self.reader,
            place: field.map_or_else(|| self.place.clone(), |field| field.place()),
            title: format!("{open}{path}{close}"),
            path,
            fields: field.map(|field| field.entries()).unwrap_or_default(),
            known: Vec::new(),
            missing: Vec::new(),
        }
    }

    fn read<T>(mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let result = read(&mut self);
        for field in self.fields.iter().filter(|f| !self.known.contains(&f.key)) {
            let help = match did_you_mean(field.key, self.known.iter().copied()) {
                Some(meant) => {
                    // A misspelt required key is one mistake, not two.
                    self.missing.retain(|(key, ..)| *key != meant);
                    format!("did you mean {meant:?}?")
                }
                None => format!("remove it; the keys here are {}", self.known.join(", ")),
            };
            field.report_key(
                format!("unknown key {:?} in {}", field.key, self.title),
                help,
            );
        }
        for (_, message, fix) in self.missing {
            self.reader.report(&self.place, message, fix);
        }
        result
    }
}
