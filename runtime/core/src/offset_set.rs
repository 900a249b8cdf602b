//! A sparse bitmap of offsets, whose size follows what it holds and not the range that it spans.

use std::collections::VecDeque;
use std::ops::Range;

/// The offsets `64 * index ..= 64 * index + 63`.
#[derive(Clone, Copy, Debug)]
pub struct Word {
    pub index: i64,
    pub bits: u64,
}

impl Word {
    /// The bits of this word that stand for offsets below `end`.
    fn mask_below(self, end: i64) -> u64 {
        match end - self.index * 64 {
            ..=0 => 0,
            64.. => u64::MAX,
            count => (1 << count) - 1,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct OffsetSet {
    /// Ascending. The first is never empty; other empty ones are swept in bulk.
    words: VecDeque<Word>,
    emptied_since_sweep: usize,
}

impl OffsetSet {
    /// `words` must ascend.
    pub fn from_words(words: impl IntoIterator<Item = Word>) -> Self {
        Self {
            words: words.into_iter().filter(|word| word.bits != 0).collect(),
            emptied_since_sweep: 0,
        }
    }

    /// `offset` must be above all that the set has held.
    pub fn push(&mut self, offset: i64) {
        let (index, bit) = (offset >> 6, 1 << (offset & 63));
        match self.words.back_mut() {
            Some(last) if last.index == index => last.bits |= bit,
            _ => self.words.push_back(Word { index, bits: bit }),
        }
    }

    pub fn first(&self) -> Option<i64> {
        self.words
            .front()
            .map(|word| word.index * 64 + i64::from(word.bits.trailing_zeros()))
    }

    pub fn count(&self) -> u64 {
        self.words
            .iter()
            .map(|word| u64::from(word.bits.count_ones()))
            .sum()
    }

    pub fn contains(&self, offset: i64) -> bool {
        let word = self.words.get(self.position(offset));
        word.is_some_and(|word| word.index == offset >> 6 && word.bits & (1 << (offset & 63)) != 0)
    }

    /// Returns how many of `offsets` were in the set.
    pub fn remove(&mut self, offsets: Range<i64>) -> u64 {
        let mut removed = 0;
        let from = self.position(offsets.start);
        for word in self
            .words
            .range_mut(from..)
            .take_while(|word| word.index * 64 < offsets.end)
        {
            let hit = word.bits & word.mask_below(offsets.end) & !word.mask_below(offsets.start);
            word.bits &= !hit;
            removed += u64::from(hit.count_ones());
            self.emptied_since_sweep += usize::from(hit != 0 && word.bits == 0);
        }
        while self.words.pop_front_if(|word| word.bits == 0).is_some() {}
        if self.emptied_since_sweep > 64 + self.words.len() / 2 {
            self.words.retain(|word| word.bits != 0);
            self.emptied_since_sweep = 0;
        }
        removed
    }

    /// The part of the set below `end`, with no empty word.
    pub fn words_below(&self, end: i64) -> impl Iterator<Item = Word> {
        self.words
            .iter()
            .take_while(move |word| word.index * 64 < end)
            .map(move |word| Word {
                index: word.index,
                bits: word.bits & word.mask_below(end),
            })
            .filter(|word| word.bits != 0)
    }

    /// Where the word for `offset` is, or would be.
    fn position(&self, offset: i64) -> usize {
        let index = offset >> 6;
        // Words usually run without gaps, and then no search is needed.
        let guess = self
            .words
            .front()
            .map_or(0, |first| (index - first.index).max(0) as usize);
        if self
            .words
            .get(guess)
            .is_some_and(|word| word.index == index)
        {
            return guess;
        }
        self.words.partition_point(|word| word.index < index)
    }
}
