//! Each feature's weight for each class, in one byte, laid out to be added up fast.

use borsh::{BorshDeserialize, BorshSerialize};
use rustc_hash::FxHashMap;

use crate::features::Feature;

/// Classes are summed this many at a time, in loops that compile to SIMD.
const BLOCK: usize = 32;
/// This many weights cannot overflow a 16-bit sum.
const ROWS_PER_SUM: usize = 256;
/// Adding a block costs about as much as adding this many single weights.
const WEIGHTS_PER_BLOCK: usize = 3;

#[derive(BorshSerialize, BorshDeserialize)]
pub struct Weights {
    classes: usize,
    rows: FxHashMap<Feature, Row>,
    /// The rows of features that bear on many classes: a weight for every class.
    dense: Vec<[i8; BLOCK]>,
    /// The rows of all other features: a class and a weight, where that is not zero.
    sparse: Vec<(u16, i8)>,
}

#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
enum Row {
    Dense { start: u32 },
    Sparse { start: u32, length: u16 },
}

impl Weights {
    /// What one unit of a stored weight is worth. Most weights round to zero, and are left out.
    pub const STEP: f32 = 1.0 / 32.0;

    /// Takes the weights of each class in turn.
    pub fn new(classes: impl ExactSizeIterator<Item: Iterator<Item = (Feature, f32)>>) -> Self {
        let mut weights = Self {
            classes: classes.len(),
            rows: FxHashMap::default(),
            dense: Vec::new(),
            sparse: Vec::new(),
        };
        let mut cells = Vec::new();
        for (class, column) in (0..).zip(classes) {
            let kept = column.filter(|(_, weight)| weight.abs() >= Self::STEP / 2.0);
            let quantise = |weight: f32| (weight / Self::STEP).round() as i8;
            cells.extend(kept.map(|(feature, weight)| (feature, class, quantise(weight))));
        }
        cells.sort_unstable();
        for row in cells.chunk_by(|a, b| a.0 == b.0) {
            let cells = row.iter().map(|&(_, class, weight)| (class, weight));
            weights.add_row(row[0].0, cells);
        }
        weights
    }

    fn add_row(&mut self, feature: Feature, cells: impl ExactSizeIterator<Item = (u16, i8)>) {
        let row = if cells.len() >= self.blocks() * WEIGHTS_PER_BLOCK {
            let start = self.dense.len();
            self.dense.resize(start + self.blocks(), [0; BLOCK]);
            let row = self.dense[start..].as_flattened_mut();
            cells.for_each(|(class, weight)| row[usize::from(class)] = weight);
            Row::Dense {
                start: start as u32,
            }
        } else {
            let (start, length) = (self.sparse.len() as u32, cells.len() as u16);
            self.sparse.extend(cells);
            Row::Sparse { start, length }
        };
        self.rows.insert(feature, row);
    }

    fn blocks(&self) -> usize {
        self.classes.div_ceil(BLOCK)
    }

    /// For each class, the sum of these features' weights, in units of [`Self::STEP`].
    pub fn sums(&self, features: &[Feature]) -> Vec<i32> {
        // Looking every row up before reading any lets the cache misses overlap.
        let mut rows = Vec::with_capacity(features.len());
        rows.extend(features.iter().filter_map(|f| self.rows.get(f).copied()));

        let mut sums = vec![0; self.blocks() * BLOCK];
        let mut dense_starts = Vec::with_capacity(rows.len());
        for row in rows {
            match row {
                Row::Dense { start } => dense_starts.push(start as usize),
                Row::Sparse { start, length } => {
                    for &(class, weight) in &self.sparse[start as usize..][..length.into()] {
                        sums[usize::from(class)] += i32::from(weight);
                    }
                }
            }
        }
        for starts in dense_starts.chunks(ROWS_PER_SUM) {
            for (block, sums) in sums.as_chunks_mut().0.iter_mut().enumerate() {
                add_blocks(sums, starts.iter().map(|start| &self.dense[start + block]));
            }
        }
        sums.truncate(self.classes);
        sums
    }
}

fn add_blocks<'a>(sums: &mut [i32; BLOCK], blocks: impl Iterator<Item = &'a [i8; BLOCK]>) {
    let mut narrow = [0_i16; BLOCK];
    for block in blocks {
        for (sum, &weight) in narrow.iter_mut().zip(block) {
            *sum += i16::from(weight);
        }
    }
    for (sum, part) in sums.iter_mut().zip(narrow) {
        *sum += i32::from(part);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dense_and_sparse_rows_add_up_without_overflow() {
        // Features below 1000 bear on all 40 classes; feature 1000 + N on class N alone.
        let weights = Weights::new((0..40).map(|class| {
            let shared = (0..1000).map(|feature| (feature, -128.0 * Weights::STEP));
            shared.chain([(1000 + class, class as f32 * Weights::STEP)])
        }));
        let features: Vec<_> = (0..2000).collect();
        let expected: Vec<_> = (0..40).map(|class| class - 128_000).collect();
        assert_eq!(weights.sums(&features), expected);
    }
}
