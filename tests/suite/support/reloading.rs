//! Changes the files of a running wasmill.

use std::fs;

use super::{Config, Invocation, LOCAL, Mill, Record, Stage, guest, json, probe_named};

/// No test connects to it, and it must be the same on each save.
const UNUSED_BROKERS: &str = "127.0.0.1:1";

/// A probe that gives its outputs the header `version`, in place of all others.
pub fn versioned(name: &str, version: impl ToString) -> Stage {
    probe_named(name).always("headers", json!([["version", version.to_string()]]))
}

/// A plugin with code of its own, which adds the field `v` and six digits to a JSON object.
pub fn stamp_plugin(version: usize) -> Vec<u8> {
    let mut plugin = fs::read(guest("module-wasip1")).unwrap();
    let at = plugin
        .windows(7)
        .position(|bytes| bytes == b"stamped")
        .unwrap();
    plugin[at..at + 7].copy_from_slice(format!("v{version:06}").as_bytes());
    plugin
}

/// Which [`stamp_plugin`] the record went through.
pub fn stamp_of(record: &Record) -> usize {
    let value = record.json();
    let mut fields = value.as_object().unwrap().keys();
    fields
        .find_map(|field| field.strip_prefix('v')?.parse().ok())
        .unwrap()
}

pub fn local_text(config: &Config) -> String {
    config.text(LOCAL, UNUSED_BROKERS)
}

/// Runs on the in-process log for as long as the test sends it records.
pub fn serving(config: &Config) -> Invocation {
    let invocation = Invocation::with_config("run", &local_text(config));
    invocation
        .args(["--input", "-", "--format", "records"])
        .typed_into()
}

impl Mill {
    /// Overwrites the file in place, as most editors do.
    pub fn save(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.folder().join(name), content).unwrap();
    }

    /// Gives what is logged from `change` until a reload has been applied or refused.
    #[track_caller]
    pub fn reload_after(&self, change: impl FnOnce()) -> String {
        let before = self.stderr().len();
        change();
        let news = || self.stderr().split_off(before);
        self.wait_until("a reload", || {
            news().contains("INFO reloaded") || news().contains("ERROR reload refused")
        });
        news()
    }

    #[track_caller]
    pub fn applies(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let news = self.reload_after(|| self.save(name, content));
        assert!(news.contains("reloaded: "), "{news}");
        news
    }

    #[track_caller]
    pub fn refuses(&self, name: &str, content: impl AsRef<[u8]>, cause: &str) {
        let news = self.reload_after(|| self.save(name, content));
        assert!(
            news.contains("reload refused") && news.contains(cause),
            "{news}\nlacks {cause:?}"
        );
    }

    /// For a process that is [`serving`].
    #[track_caller]
    pub fn switch_to(&self, config: &Config) -> String {
        self.applies("wasmill.toml", local_text(config))
    }

    pub fn feed(&self, records: &[Record]) {
        self.type_in(&records.iter().map(Record::to_line).collect::<String>());
    }

    #[track_caller]
    pub fn wait_for_printed(&self, count: usize) -> Vec<Record> {
        self.wait_until(&format!("{count} records"), || {
            self.stdout().matches('\n').count() >= count
        });
        self.printed()
    }

    /// Feeds records that each give one, and waits for those.
    #[track_caller]
    pub fn answers(&self, records: &[Record]) -> Vec<Record> {
        let before = self.printed().len();
        self.feed(records);
        self.wait_for_printed(before + records.len())
            .split_off(before)
    }

    #[track_caller]
    pub fn answer(&self, record: Record) -> Record {
        self.answers(&[record]).remove(0)
    }
}
