//! Scores every intent for a text, with one linear model each.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::weights::Weights;
use crate::words::Words;
use crate::{features, svm};

#[derive(BorshSerialize, BorshDeserialize)]
pub struct Classifier {
    /// A class for each intent, then one for what is out of scope.
    weights: Weights,
}

impl Classifier {
    /// Takes the examples of each intent. `out_of_scope` may be empty.
    pub fn train(mut intents: Vec<Vec<String>>, out_of_scope: Vec<String>) -> Self {
        intents.push(out_of_scope);
        let mut examples = svm::Examples::default();
        for (class, texts) in intents.iter().enumerate() {
            for text in texts {
                examples.add(class, features::of(&Words::new(text)));
            }
        }
        let classes = (0..intents.len()).map(|class| examples.learn(class));
        Self {
            weights: Weights::new(classes),
        }
    }

    /// The position of the likeliest intent, and a confidence from 0 to 1, to three decimals.
    pub fn best_intent(&self, words: &Words) -> (usize, f32) {
        let features = features::of(words);
        let sums = self.weights.sums(&features);
        let (out_of_scope, intents) = sums.split_last().expect("there is always that class");
        let top = intents.iter().copied().max().expect("there is an intent");
        let best = intents.iter().position(|&sum| sum == top).unwrap_or(0);

        let lead = (top - out_of_scope.max(&0)) as f32 * Weights::STEP;
        let confidence = (lead * features::unit_value(features.len())).clamp(0.0, 1.0);
        (best, (confidence * 1000.0).round() / 1000.0)
    }
}
