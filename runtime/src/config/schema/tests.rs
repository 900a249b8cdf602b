//! Holds the schema against the loader, and against the configs in the repository.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use boon::{Compiler, Schemas};
use serde_json::{Value, json};

use super::keys::CONFIG;
use super::{Key, Kind, json_schema};
use crate::config::host::Host;
use crate::config::source::Source;
use crate::config::{Problem, Purpose, read_source};

/// A config with every key of the schema but `without`, and in each table the unknown key `?PATH`,
/// which makes the loader list the keys that it knows there.
#[derive(Default)]
struct Sample {
    without: String,
    tables: Vec<(String, Vec<&'static Key>)>,
}

impl Sample {
    fn value(&mut self, kind: Kind, path: &str) -> Value {
        match kind {
            Kind::Text | Kind::Scalar => json!("x"),
            Kind::Duration => json!("1s"),
            Kind::Size | Kind::Count | Kind::Number | Kind::Anything => json!(1),
            Kind::Flag => json!(true),
            Kind::Choice(words) => json!(words[0]),
            Kind::List(item) => json!([self.value(*item, path)]),
            Kind::Named(value) => json!({"x": self.value(*value, path)}),
            Kind::Either(first, _) => self.value(*first, path),
            Kind::Table(lists) => {
                let keys: Vec<_> = lists.iter().copied().flatten().collect();
                let mut table = json!({format!("?{path}"): 0});
                for key in &keys {
                    let path = format!("{path}/{}", key.name);
                    if path != self.without {
                        table[key.name] = self.value(key.kind, &path);
                    }
                }
                self.tables.push((path.to_owned(), keys));
                table
            }
        }
    }

    fn problems(&mut self) -> Vec<Problem> {
        let text = toml::to_string(&self.value(CONFIG, "")).unwrap();
        let source = Source::new(Path::new("sample.toml"), text);
        let host = Host {
            variable: |_| None,
            memory: 1 << 30,
            cores: 1,
        };
        let load = |purpose| read_source(&source, &host, purpose).err().unwrap().0;
        [load(Purpose::Run), load(Purpose::Test)].concat()
    }
}

#[test]
fn the_schema_and_the_loader_know_the_same_keys() {
    let mut sample = Sample::default();
    let problems = sample.problems();
    for (path, keys) in sample.tables {
        let marker = format!("unknown key \"?{path}\"");
        let problem = problems
            .iter()
            .find(|problem| problem.message.starts_with(&marker));
        let problem = problem.unwrap_or_else(|| panic!("the loader reads no table at {path}"));
        let known = problem
            .help
            .strip_prefix("remove it; the keys here are ")
            .unwrap();
        assert_eq!(
            keys.iter().map(|key| key.name).collect::<BTreeSet<_>>(),
            known.split(", ").collect(),
            "the schema's keys (left) and the loader's differ at {path}; edit config/schema/keys.rs"
        );
    }
    let wrong_type = problems
        .iter()
        .find(|problem| problem.message.contains(", not a "));
    assert_eq!(
        wrong_type, None,
        "the schema gives a key a type that the loader refuses"
    );
}

#[test]
fn the_schema_and_the_loader_require_the_same_keys() {
    let mut whole = Sample::default();
    whole.problems();
    for (path, keys) in whole.tables {
        // These tables are all alike, and many.
        if keys.iter().any(|key| key.name == "base64") {
            continue;
        }
        for key in keys {
            let without = format!("{path}/{}", key.name);
            let mut sample = Sample {
                without: without.clone(),
                ..Sample::default()
            };
            let complaint = format!(" has no {}", key.name);
            let is_missed = sample
                .problems()
                .iter()
                .any(|problem| problem.message.ends_with(&complaint));
            assert_eq!(key.is_required, is_missed, "{without}");
        }
    }
}

fn validate(config: &str) -> Result<(), String> {
    let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
    compiler.add_resource("urn:wasmill", json_schema()).unwrap();
    let index = compiler.compile("urn:wasmill", &mut schemas).unwrap();
    let config: Value = toml::from_str(config).unwrap();
    schemas
        .validate(&config, index)
        .map_err(|error| format!("{error:#}"))
}

#[test]
fn the_shipped_configs_fit_the_schema() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let shipped = fs::read_dir(root.join("../configs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut checked = 0;
    for path in shipped.chain([root.join("src/config/tests/full.toml")]) {
        let text = fs::read_to_string(&path).unwrap_or_default();
        if text.contains("[[pipeline]]") {
            assert_eq!(validate(&text), Ok(()), "{}", path.display());
            checked += 1;
        }
    }
    assert!(checked >= 5, "only {checked} configs were found");
}

#[test]
fn the_schema_refuses_unknown_keys_missing_keys_and_wrong_types() {
    let good = "[[pipeline]]\nname = 'a'\ninput = 'in'\nstart = 'latest'\nstage = [{ name = 's', plugin = 'p' }]";
    assert_eq!(validate(good), Ok(()));
    assert_eq!(validate(&good.replace("latest", "${START}")), Ok(()));
    for (right, wrong) in [
        ("start", "begin"),
        ("input = 'in'", ""),
        ("'latest'", "'newest'"),
        ("'p'", "7"),
    ] {
        assert!(validate(&good.replace(right, wrong)).is_err(), "{wrong}");
    }
}
