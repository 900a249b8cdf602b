//! Seeded inputs for the tests of decoders.

use fastrand::Rng;
use serde_json::{Value, json};

const CASES: usize = 20_000;

/// Bytes made of up to eight of `fragments`, so that many come close to being valid.
pub fn mixtures<F: AsRef<[u8]>>(fragments: &[F]) -> impl Iterator<Item = Vec<u8>> {
    cases(|random| {
        let picks =
            (0..random.usize(..=8)).map(|_| fragments[random.usize(..fragments.len())].as_ref());
        picks.collect::<Vec<_>>().concat()
    })
}

pub fn texts(fragments: &[&str]) -> impl Iterator<Item = String> {
    mixtures(fragments).map(|bytes| String::from_utf8(bytes).unwrap())
}

pub fn cases<T>(mut make: impl FnMut(&mut Rng) -> T) -> impl Iterator<Item = T> {
    let mut random = Rng::with_seed(1);
    (0..CASES).map(move |_| make(&mut random))
}

/// Its objects' members are among `names`.
pub fn json(random: &mut Rng, names: &[&str], depth: usize) -> Value {
    let count = random.usize(..4);
    match random.usize(..if depth == 0 { 2 } else { 5 }) {
        0 => json!(random.i64(..)),
        1 => [json!(null), json!(""), json!(1.5), json!("é\"\n")][count].clone(),
        2 => (0..count).map(|_| json(random, names, depth - 1)).collect(),
        _ => (0..count)
            .map(|_| {
                (
                    names[random.usize(..names.len())],
                    json(random, names, depth - 1),
                )
            })
            .collect(),
    }
}
