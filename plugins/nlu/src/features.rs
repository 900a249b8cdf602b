//! Turns words into the hashed features that the classifier weighs.

use rustc_hash::FxHashSet;

use crate::words::{Kind, Words, mix};

pub type Feature = u32;

/// How far apart two words may be and still form a pair.
const PAIR_REACH: usize = 8;
const FEATURES_PER_WORD: usize = 20;

// Seeds, which keep the kinds of feature apart.
const SPELLING: u64 = 1 << 32;
const SEQUENCE: u64 = 2 << 32;
const PAIR: u64 = 3 << 32;
/// Stands for the word before the first, and the word after the last.
const EDGE: u64 = 4 << 32;

/// A text's distinct features. A repeat counts once, so that padding cannot outweigh meaning.
pub fn of(words: &Words) -> Vec<Feature> {
    let capacity = (words.len() + 1) * FEATURES_PER_WORD;
    let mut features = Vec::with_capacity(capacity);
    let mut seen = FxHashSet::with_capacity_and_hasher(capacity, Default::default());
    let mut add = |hash: u64| features.push((hash >> 32) as Feature);

    let (mut second_last, mut last) = (EDGE, EDGE);
    for (position, word) in words.iter().enumerate() {
        let bigram = sequence(last, word.hash);
        add(bigram);
        if word.kind == Kind::Letter {
            // One letter says too little, and three come near to a word.
            add(sequence(second_last, bigram));
        } else {
            add(word.hash);
            spelling(words.padded(word), &mut add);
            for earlier in &words[position.saturating_sub(PAIR_REACH)..position] {
                // Addition, because the order within a pair does not count.
                add(mix(PAIR, earlier.hash.wrapping_add(word.hash)));
            }
        }
        (second_last, last) = (last, word.hash);
    }
    add(sequence(last, EDGE));

    features.retain(|&feature| seen.insert(feature));
    features
}

/// The value of each of `count` features in a vector of unit length. Features that training never
/// saw count too, which is how unfamiliar text gets a low score.
pub fn unit_value(count: usize) -> f32 {
    (count as f32).sqrt().recip()
}

fn sequence(first: u64, second: u64) -> u64 {
    mix(mix(SEQUENCE, first), second)
}

/// Every run of three and of four characters, which inflected and mistyped words share.
fn spelling(chars: &[char], mut add: impl FnMut(u64)) {
    for (start, &[a, b, c]) in chars.array_windows().enumerate() {
        let three = mix(mix(mix(SPELLING, a.into()), b.into()), c.into());
        add(three);
        if let Some(&fourth) = chars.get(start + 3) {
            add(mix(three, fourth.into()));
        }
    }
}
