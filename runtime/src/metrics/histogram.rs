//! How long things take, in fixed buckets.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Count;

/// The upper bound of each bucket but the last, which has none.
pub const BOUNDS_S: [f64; 22] = [
    0.000_002, 0.000_005, 0.000_01, 0.000_025, 0.000_1, 0.000_25, 0.000_5, 0.001, 0.002_5, 0.005,
    0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 120.0,
];

#[derive(Debug, Default)]
pub struct Histogram {
    buckets: [Count; BOUNDS_S.len() + 1],
    sum_ns: Count,
}

/// A histogram at one moment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Distribution {
    /// How many fell into each bucket, and into no earlier one.
    pub counts: Vec<u64>,
    pub sum_s: f64,
}

impl Histogram {
    /// Counts it `weight` times, where it stands for others that were not timed.
    pub fn note(&self, took: Duration, weight: usize) {
        let seconds = took.as_secs_f64();
        self.buckets[BOUNDS_S.partition_point(|bound| *bound < seconds)].add(weight);
        self.sum_ns.add(took.as_nanos() as usize * weight);
    }
}

impl Distribution {
    pub fn of<'a>(parts: impl IntoIterator<Item = &'a Histogram>) -> Self {
        let mut all = Self {
            counts: vec![0; BOUNDS_S.len() + 1],
            sum_s: 0.0,
        };
        for part in parts {
            all.counts
                .iter_mut()
                .zip(&part.buckets)
                .for_each(|(total, count)| *total += count.get());
            all.sum_s += part.sum_ns.get() as f64 / 1e9;
        }
        all
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    pub fn since(&self, earlier: &Self) -> Self {
        let counts = self
            .counts
            .iter()
            .zip(&earlier.counts)
            .map(|(now, then)| now.saturating_sub(*then));
        Self {
            counts: counts.collect(),
            sum_s: self.sum_s - earlier.sum_s,
        }
    }

    /// The bound that this share of all stayed within. `None` if there are none.
    pub fn quantile_s(&self, share: f64) -> Option<f64> {
        let (wanted, mut seen) = ((share * self.count() as f64).max(1.0), 0);
        let bucket = self.counts.iter().position(|count| {
            seen += count;
            seen as f64 >= wanted
        })?;
        Some(BOUNDS_S[bucket.min(BOUNDS_S.len() - 1)])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_belongs_to_its_own_bucket_and_weights_count() {
        let histogram = Histogram::default();
        assert_eq!(Distribution::of([&histogram]).quantile_s(0.5), None);
        histogram.note(Duration::from_millis(1), 98);
        let earlier = Distribution::of([&histogram]);
        histogram.note(Duration::from_millis(30), 2);
        let now = Distribution::of([&histogram]);
        assert_eq!(
            [0.5, 0.99].map(|share| now.quantile_s(share)),
            [Some(0.001), Some(0.05)]
        );
        assert_eq!((now.count(), now.sum_s), (100, 0.158));
        assert_eq!(now.since(&earlier).quantile_s(0.5), Some(0.05));
    }
}
