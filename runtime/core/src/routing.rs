//! Which lane a record joins, and which worker owns that lane.

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Names a lane within a partition.
///
/// It is a hash, so two sessions may share a lane once in 2^64 pairs. They would then wait for
/// each other, and stay in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LaneId(u64);

/// Consistent-hash routing: a session always meets the same worker.
#[derive(Clone, Copy, Debug)]
pub struct Router {
    seed: u64,
    workers: usize,
}

impl Router {
    /// A secret `seed` keeps producers from choosing sessions that collide.
    pub fn new(seed: u64, workers: usize) -> Self {
        Self { seed, workers }
    }

    /// `None` is the one lane of the partition's keyless records.
    pub fn lane(&self, partition: i32, session: Option<&[u8]>) -> LaneId {
        let seed =
            self.seed ^ (u64::from(partition.cast_unsigned()) << 1) ^ u64::from(session.is_none());
        LaneId(xxh3_64_with_seed(session.unwrap_or_default(), seed))
    }

    /// A lane for one record that waits for no other.
    pub fn lane_of_its_own(&self, offset: i64) -> LaneId {
        LaneId(xxh3_64_with_seed(&offset.to_le_bytes(), !self.seed))
    }

    /// Lamping and Veach's jump consistent hash.
    pub fn worker(&self, lane: LaneId) -> usize {
        let (mut state, mut worker) = (lane.0, 0);
        loop {
            state = state
                .wrapping_mul(2_862_933_555_777_941_757)
                .wrapping_add(1);
            let next = ((worker + 1) << 31) / ((state >> 33) + 1);
            if next >= self.workers as u64 {
                return worker as usize;
            }
            worker = next;
        }
    }
}
