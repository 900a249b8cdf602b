//! Finds the values of a list, or their synonyms, as whole words.

use borsh::{BorshDeserialize, BorshSerialize};
use rustc_hash::FxHashMap;

use crate::words::{Word, Words, mix};

#[derive(Default, BorshSerialize, BorshDeserialize)]
pub struct List {
    values: Vec<String>,
    /// A trie, flattened: the hash of each beginning of a phrase, with its value if it is whole.
    beginnings: FxHashMap<u64, Option<usize>>,
}

impl List {
    /// Takes each value with its synonyms.
    pub fn new(entries: impl Iterator<Item = (String, Vec<String>)>) -> Result<Self, String> {
        let mut list = Self::default();
        for (value, synonyms) in entries {
            list.values.push(value.clone());
            for phrase in synonyms.iter().chain([&value]) {
                list.add_to_last_value(phrase)?;
            }
        }
        Ok(list)
    }

    fn add_to_last_value(&mut self, phrase: &str) -> Result<(), String> {
        let mut whole = None;
        for hash in beginnings(&Words::new(phrase)) {
            self.beginnings.entry(hash).or_default();
            whole = Some(hash);
        }
        let whole = whole.ok_or_else(|| format!("{phrase:?} has no word"))?;
        let last = self.values.len() - 1;
        match self.beginnings.insert(whole, Some(last)).flatten() {
            Some(other) if self.values[other] != self.values[last] => Err(format!(
                "{phrase:?} stands for both {:?} and {:?}",
                self.values[other], self.values[last]
            )),
            _ => Ok(()),
        }
    }

    /// The value of the longest phrase at the first place where there is one.
    pub fn find(&self, words: &[Word]) -> Option<&str> {
        let longest_at = |start| {
            let known = beginnings(&words[start..]).map_while(|hash| self.beginnings.get(&hash));
            known.flatten().last()
        };
        Some(&self.values[*(0..words.len()).find_map(longest_at)?])
    }
}

/// The hash of the first word, then of the first two, and so on.
fn beginnings(words: &[Word]) -> impl Iterator<Item = u64> {
    words.iter().scan(0, |hash, word| {
        *hash = mix(*hash, word.hash);
        Some(*hash)
    })
}
