//! All that is learnt from the settings, and what it makes of a text.

use std::borrow::Cow;
use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::classifier::Classifier;
use crate::settings::Settings;
use crate::slots::Slots;
use crate::words::Words;

/// No more of a text is read, which bounds the time that a message can take.
pub const MAX_TEXT_BYTES: usize = 4096;

#[derive(BorshSerialize, BorshDeserialize)]
pub struct Model {
    classifier: Classifier,
    threshold: f32,
    /// The name and the own slots of each intent, in the classifier's order.
    intents: Vec<(String, Slots)>,
    global_slots: Slots,
}

pub struct Meaning<'a> {
    pub intent: Option<&'a str>,
    pub confidence: f32,
    pub slots: BTreeMap<&'a str, Cow<'a, str>>,
}

impl Model {
    pub fn train(settings: &Settings) -> Result<Self, String> {
        let threshold = settings.threshold()?;
        let global_slots = settings.slots()?;
        let (intents, out_of_scope) = settings.intents()?;

        let mut examples = Vec::new();
        let mut named_slots = Vec::new();
        for (name, mut intent) in intents {
            // A name such as `book_flight` often holds a key word that few examples do.
            intent.examples.push(name.clone());
            examples.push(intent.examples);
            named_slots.push((name, intent.slots));
        }
        Ok(Self {
            classifier: Classifier::train(examples, out_of_scope),
            threshold,
            intents: named_slots,
            global_slots,
        })
    }

    pub fn read(&self, text: &str) -> Meaning<'_> {
        let text = &text[..text.floor_char_boundary(MAX_TEXT_BYTES)];
        let words = Words::new(text);
        let (best, confidence) = self.classifier.best_intent(&words);
        let intent = (confidence >= self.threshold).then(|| &self.intents[best]);

        let own_slots = intent.map(|(_, slots)| slots);
        let not_replaced = |name| !own_slots.is_some_and(|own| own.contains_key(name));
        let slots = (self.global_slots.iter())
            .filter(|(name, _)| not_replaced(*name))
            .chain(own_slots.into_iter().flatten())
            .filter_map(|(name, slot)| Some((name.as_str(), slot.find(text, &words)?)));
        Meaning {
            intent: intent.map(|(name, _)| name.as_str()),
            confidence,
            slots: slots.collect(),
        }
    }
}
