//! Named values that are picked out of a text.

mod list;
mod pattern;

use std::borrow::Cow;
use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};
use list::List;
use pattern::Pattern;
use serde::Deserialize;

use crate::words::Words;

pub type Slots = BTreeMap<String, Slot>;

#[derive(Deserialize, BorshSerialize, BorshDeserialize)]
#[serde(try_from = "Definition")]
pub struct Slot {
    list: List,
    pattern: Option<Pattern>,
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a table that holds `values`, `synonyms` or `pattern`"
)]
struct Definition {
    #[serde(default)]
    values: Vec<String>,
    #[serde(default)]
    synonyms: BTreeMap<String, Vec<String>>,
    pattern: Option<Pattern>,
}

impl TryFrom<Definition> for Slot {
    type Error = String;

    fn try_from(slot: Definition) -> Result<Self, String> {
        if slot.values.is_empty() && slot.synonyms.is_empty() && slot.pattern.is_none() {
            return Err("a slot needs `values`, `synonyms` or a `pattern`".into());
        }
        let plain = slot.values.into_iter().map(|value| (value, Vec::new()));
        Ok(Self {
            list: List::new(plain.chain(slot.synonyms))?,
            pattern: slot.pattern,
        })
    }
}

impl Slot {
    pub fn find(&self, text: &str, words: &Words) -> Option<Cow<'_, str>> {
        let listed = self.list.find(words).map(Cow::from);
        listed.or_else(|| self.pattern.as_ref()?.find(text).map(Cow::from))
    }
}
