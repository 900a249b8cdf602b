//! A record of what the committed Wasm was built from, which can be checked with no Wasm target.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::{fmt, fs};

use sha2::{Digest, Sha256};

use super::compile::{ARTIFACTS, RUSTFLAGS};
use super::sources::Sources;
use crate::toolchain::Compiler;

const HEADING: &str =
    "# Written by `cargo xtask plugins`: the compiler, then the SHA-256 of each input and output.";

pub struct Fingerprint {
    pub compiler: Compiler,
    hashes: BTreeMap<String, String>,
}

impl Fingerprint {
    pub fn take(root: &Path, sources: &Sources, compiler: Compiler) -> Self {
        Self {
            compiler,
            hashes: hashes(root, sources),
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let mut lines = text.lines().filter(|line| !line.starts_with('#'));
        let ["rustc", release, commit, host] = lines.next()?.split(' ').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let compiler = Compiler {
            release: release.into(),
            commit: commit.into(),
            host: host.into(),
        };
        let hashes = lines.map(|line| {
            line.split_once("  ")
                .map(|(hash, name)| (name.into(), hash.into()))
        });
        Some(Self {
            compiler,
            hashes: hashes.collect::<Option<_>>()?,
        })
    }

    /// The names of all that was added, removed or changed since this was taken.
    pub fn changes(&self, root: &Path, sources: &Sources) -> Vec<String> {
        let now = hashes(root, sources);
        let names: BTreeSet<_> = self.hashes.keys().chain(now.keys()).collect();
        names
            .into_iter()
            .filter(|name| self.hashes.get(*name) != now.get(*name))
            .cloned()
            .collect()
    }
}

fn hashes(root: &Path, sources: &Sources) -> BTreeMap<String, String> {
    let hash = |name: &str, bytes: &[u8]| (name.to_owned(), hex::encode(Sha256::digest(bytes)));
    let recipe: Vec<_> = ARTIFACTS
        .iter()
        .copied()
        .flat_map(<[&str; 3]>::from)
        .chain(RUSTFLAGS)
        .collect();

    let mut hashes = BTreeMap::from([hash("(targets and flags)", recipe.join(" ").as_bytes())]);
    hashes.extend(
        sources
            .0
            .iter()
            .map(|(path, text)| hash(path, text.as_bytes())),
    );
    hashes.extend(
        ARTIFACTS
            .iter()
            .filter_map(|(path, ..)| Some(hash(path, &fs::read(root.join(path)).ok()?))),
    );
    hashes
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Compiler {
            release,
            commit,
            host,
        } = &self.compiler;
        writeln!(formatter, "{HEADING}\nrustc {release} {commit} {host}")?;
        self.hashes
            .iter()
            .try_for_each(|(name, hash)| writeln!(formatter, "{hash}  {name}"))
    }
}

#[cfg(test)]
mod tests {
    use super::super::sources::tests::checkout;
    use super::*;

    #[test]
    fn every_kind_of_change_is_named() {
        let checkout = checkout("fn old() {}");
        let root = checkout.path();
        let write = |path: &str, text: &str| fs::write(root.join(path), text).unwrap();
        let (wasm, ..) = ARTIFACTS[0];
        fs::create_dir(root.join("plugins/built")).unwrap();
        write(wasm, "old");
        write("plugins/removed.rs", "");

        let compiler = Compiler {
            release: "1".into(),
            commit: "c".into(),
            host: "h".into(),
        };
        let text = Fingerprint::take(root, &Sources::read(root).unwrap(), compiler).to_string();
        let recorded = Fingerprint::parse(&text.replace('\n', "\r\n")).unwrap();
        let changes = || recorded.changes(root, &Sources::read(root).unwrap());
        assert_eq!(changes(), [""; 0]);

        write("guest-sdk/wit/added.wit", "");
        write(wasm, "new");
        write("plugins/lib.rs", "fn new() {}");
        fs::remove_file(root.join("plugins/removed.rs")).unwrap();
        assert_eq!(
            changes(),
            [
                "guest-sdk/wit/added.wit",
                wasm,
                "plugins/lib.rs",
                "plugins/removed.rs"
            ]
        );
    }
}
