//! Which offsets of one partition are finished: the watermark, and the done-set beyond it.

use crate::codec::{put_number, take_number};
use crate::offset_set::{OffsetSet, Word};

/// Keeps arithmetic on offsets from stored bytes clear of overflow. No log comes near it.
const MAX_OFFSET: i64 = i64::MAX / 2;

/// Only offsets that were really read are tracked, as compaction and transaction markers leave
/// gaps that never finish.
#[derive(Clone, Debug)]
pub struct Progress {
    /// The next offset to read.
    position: i64,
    /// No offset from here on has finished.
    finished_end: i64,
    /// The offsets below `position` or `finished_end` that have yet to finish.
    unfinished: OffsetSet,
}

impl Progress {
    pub fn starting_at(offset: i64) -> Self {
        Self {
            position: offset,
            finished_end: offset,
            unfinished: OffsetSet::default(),
        }
    }

    pub fn position(&self) -> i64 {
        self.position
    }

    /// The first unfinished offset.
    pub fn watermark(&self) -> i64 {
        self.unfinished
            .first()
            .unwrap_or(self.position.max(self.finished_end))
    }

    /// The offsets below `log_end` that are not known to be finished.
    pub fn remaining(&self, log_end: i64) -> u64 {
        let unseen = log_end - self.position.max(self.finished_end).min(log_end);
        self.unfinished.count() + unseen.cast_unsigned()
    }

    pub fn is_finished(&self, offset: i64) -> bool {
        offset < self.position.max(self.finished_end) && !self.unfinished.contains(offset)
    }

    /// Notes that a record was read. False if it must not run, since it already has.
    pub fn read(&mut self, offset: i64) -> bool {
        if offset < self.position {
            return false;
        }
        self.skip_to(offset);
        self.position = offset + 1;
        if offset < self.finished_end {
            return self.unfinished.contains(offset);
        }
        self.unfinished.push(offset);
        true
    }

    /// Notes that the log has no more records below `offset`.
    /// Returns how many of the offsets passed over were not known to be finished.
    pub fn skip_to(&mut self, offset: i64) -> u64 {
        if offset <= self.position {
            return 0;
        }
        let awaited = self.unfinished.remove(self.position..offset);
        let unseen = offset - self.position.max(self.finished_end).min(offset);
        self.position = offset;
        awaited + unseen.cast_unsigned()
    }

    /// # Panics
    /// If the offset was not read, or has finished before: that would be a duplicate.
    pub fn finish(&mut self, offset: i64) {
        assert_eq!(
            self.unfinished.remove(offset..offset + 1),
            1,
            "offset {offset} is not unfinished"
        );
        self.finished_end = self.finished_end.max(offset + 1);
    }

    /// The done-set as bytes; empty if nothing beyond the watermark has finished.
    ///
    /// It lists what is *un*finished below the last finished offset, so its size is bounded by
    /// the buffer however far the partition runs past a stuck record. The layout is the distance
    /// from the watermark to that end, then runs of adjacent bitmap words, each as words skipped,
    /// word count, and the words. Words are little-endian; the other numbers are LEB128.
    pub fn done_set(&self) -> Vec<u8> {
        let watermark = self.watermark();
        let mut bytes = Vec::new();
        if self.finished_end <= watermark {
            return bytes;
        }
        put_number(&mut bytes, self.finished_end - watermark);
        let words: Vec<Word> = self.unfinished.words_below(self.finished_end).collect();
        let mut next_index = watermark >> 6;
        for run in words.chunk_by(|a, b| a.index + 1 == b.index) {
            put_number(&mut bytes, run[0].index - next_index);
            put_number(&mut bytes, run.len() as i64);
            bytes.extend(run.iter().flat_map(|word| word.bits.to_le_bytes()));
            next_index = run[0].index + run.len() as i64;
        }
        bytes
    }

    /// Resumes from what [`Self::watermark`] and [`Self::done_set`] gave. `None` if damaged.
    pub fn resume(watermark: i64, mut done_set: &[u8]) -> Option<Self> {
        if !(0..=MAX_OFFSET).contains(&watermark) {
            return None;
        }
        if done_set.is_empty() {
            return Some(Self::starting_at(watermark));
        }
        let finished_end = watermark + take_number(&mut done_set)?;
        let mut words = Vec::new();
        let mut index = watermark >> 6;
        while !done_set.is_empty() {
            index += take_number(&mut done_set)?;
            for _ in 0..take_number(&mut done_set)?.max(1) {
                let (bits, rest) = done_set.split_first_chunk()?;
                let bits = u64::from_le_bytes(*bits);
                let past_last = index
                    .checked_mul(64)?
                    .checked_add((64 - bits.leading_zeros()).into())?;
                if past_last > finished_end.min(MAX_OFFSET) {
                    return None;
                }
                words.push(Word { index, bits });
                (index, done_set) = (index + 1, rest);
            }
        }
        let unfinished = OffsetSet::from_words(words);
        (unfinished.first() == Some(watermark)).then_some(Self {
            position: watermark,
            finished_end,
            unfinished,
        })
    }
}
