//! Scores every intent for a text, with one linear model each.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::weights::Weights;
use crate::words::Words;
use crate::{features, svm};

/// Phrases that say nothing about an intent. With a few examples, one intent would otherwise come
/// to own "what is the", and claim every question. They count against all classes alike.
#[rustfmt::skip]
const FILLERS: [&str; 22] = [
    "can i", "can you", "do you have", "for me", "give me a", "how do i", "how do you", "how many",
    "i need a", "i want to", "i would like to", "in the", "is there a", "of the", "please",
    "tell me", "tell me about the", "what are the", "what is a", "what is my", "what is the",
    "who is the",
];

#[derive(BorshSerialize, BorshDeserialize)]
pub struct Classifier {
    /// A class for each intent, then one for what is out of scope.
    weights: Weights,
}

impl Classifier {
    /// Takes the examples of each intent. `out_of_scope` may be empty.
    pub fn train(mut intents: Vec<Vec<String>>, out_of_scope: Vec<String>) -> Self {
        intents.push(out_of_scope);
        let classes = intents.len();
        intents.push(FILLERS.map(String::from).into());

        let mut examples = svm::Examples::default();
        for (class, texts) in intents.iter().enumerate() {
            for text in texts {
                examples.add(class, features::of(&Words::new(text)));
            }
        }
        Self {
            weights: Weights::new((0..classes).map(|class| examples.learn(class))),
        }
    }

    /// The position of the likeliest intent, and a confidence from 0 to 1, to three decimals.
    pub fn best_intent(&self, words: &Words) -> (usize, f32) {
        let features = features::of(words);
        let sums = self.weights.sums(&features);
        let (out_of_scope, intents) = sums.split_last().expect("there is always that class");
        let ranked = intents.iter().enumerate().max_by_key(|&(_, &sum)| sum);
        let (best, top) = ranked.expect("there is an intent");

        let lead = (top - out_of_scope.max(&0)) as f32 * Weights::STEP;
        let confidence = (lead * features::unit_value(features.len())).clamp(0.0, 1.0);
        (best, (confidence * 1000.0).round() / 1000.0)
    }
}
