//! Trains one class against the rest: a linear SVM with squared hinge loss, by coordinate descent
//! on its dual.
//!
//! It aims to score the class's examples at 1 or more and all others at 0 or less, with no bias.
//! So text with nothing familiar in it scores 0 however many examples there are, and one threshold
//! suits small and large sets alike.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use crate::features::{Feature, unit_value};

// These were chosen by cross-validation on the CLINC150 training set.
const OWN_COST: f32 = 6.0;
const OTHER_COST: f32 = 3.0;
/// Holds back the features that a class has often, so that its rarer phrasings are learnt too.
const DAMPING: f32 = 0.1;
const PASSES: usize = 8;
/// Another class's example that scores this far below 0 is not visited again.
const SAFE_MARGIN: f32 = 0.1;

#[derive(Default)]
pub struct Examples {
    examples: Vec<Example>,
    /// Features are numbered densely, so that weights fit in an array.
    features: Vec<Feature>,
    columns: FxHashMap<Feature, u32>,
}

struct Example {
    class: usize,
    columns: Box<[u32]>,
}

impl Examples {
    pub fn add(&mut self, class: usize, features: Vec<Feature>) {
        let column = |&feature| match self.columns.entry(feature) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                self.features.push(feature);
                *new.insert(self.features.len() as u32 - 1)
            }
        };
        let columns = features.iter().map(column).collect();
        self.examples.push(Example { class, columns });
    }

    /// Every feature's weight for `class`.
    pub fn learn(&self, class: usize) -> impl Iterator<Item = (Feature, f32)> {
        let unvisited = self.examples.iter().map(|example| (example, 0.0));
        let (mut active, mut others): (Vec<_>, Vec<_>) =
            unvisited.partition(|(example, _)| example.class == class);

        let mut solver = Solver::new(class, self.features.len(), &active);
        let mut order = fastrand::Rng::with_seed(class as u64);
        for _ in 0..PASSES {
            order.shuffle(&mut active);
            active.retain_mut(|(example, pull)| solver.visit(example, pull));
            // They join after the first pass, when there is something for them to push against.
            active.append(&mut others);
        }
        self.features.iter().copied().zip(solver.weights)
    }
}

struct Solver {
    class: usize,
    weights: Vec<f32>,
    /// How freely each weight moves: the inverse of its regularisation.
    rates: Vec<f32>,
}

impl Solver {
    fn new(class: usize, columns: usize, own: &[(&Example, f32)]) -> Self {
        let mut rates = vec![1.0_f32; columns];
        for &column in own.iter().flat_map(|(example, _)| &example.columns) {
            let rate = &mut rates[column as usize];
            *rate = (rate.recip() + DAMPING).recip();
        }
        Self {
            class,
            weights: vec![0.0; columns],
            rates,
        }
    }

    /// Gives `pull`, the example's dual variable, its best value, and moves the weights to match.
    /// Returns whether the example is worth another visit.
    fn visit(&mut self, example: &Example, pull: &mut f32) -> bool {
        let is_own = example.class == self.class;
        let (sign, target, cost) = match is_own {
            true => (1.0, 1.0, OWN_COST),
            false => (-1.0, 0.0, OTHER_COST),
        };
        let value = unit_value(example.columns.len());
        let softness = 0.5 / cost;
        let score = value * sum_at(&self.weights, &example.columns);
        let gradient = sign * score - target + softness * *pull;
        if *pull == 0.0 && gradient >= 0.0 {
            return is_own || gradient < SAFE_MARGIN;
        }

        let curvature = value * value * sum_at(&self.rates, &example.columns) + softness;
        let change = (-gradient / curvature).max(-*pull);
        *pull += change;
        let step = sign * change * value;
        for &column in &example.columns {
            self.weights[column as usize] += step * self.rates[column as usize];
        }
        true
    }
}

/// Most of training is spent here, so four additions run side by side.
fn sum_at(values: &[f32], columns: &[u32]) -> f32 {
    let at = |column: &u32| values[*column as usize];
    let (fours, rest) = columns.as_chunks::<4>();
    let lanes = fours.iter().fold([0.0; 4], |lanes, four| {
        std::array::from_fn(|lane| lanes[lane] + at(&four[lane]))
    });
    lanes.into_iter().chain(rest.iter().map(at)).sum()
}
