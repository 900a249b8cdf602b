//! Splits a text into words, and folds away case, accents and variant forms.

use std::iter;
use std::ops::Range;

use unicode_normalization::char::{decompose_compatible, is_combining_mark};

/// A text's words. In a script without spaces each character counts as one, with its marks.
pub struct Words {
    /// The folded words, each between two spaces.
    chars: Vec<char>,
    words: Vec<Word>,
    /// The kind of the last word, until a separator ends it.
    open: Option<Kind>,
}

pub struct Word {
    pub hash: u64,
    pub kind: Kind,
    chars: Range<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// A run of letters and digits.
    Spaced,
    /// A character that means something alone: Han, a Hangul syllable or an emoji.
    Sign,
    /// A letter of a script without spaces, such as kana or Thai.
    Letter,
}

enum Role {
    Part(Kind),
    Mark,
    Ignored,
    Separator,
}

impl Words {
    pub fn new(text: &str) -> Self {
        let mut words = Self {
            chars: Vec::with_capacity(text.len() + 2),
            words: Vec::with_capacity(text.len() / 4),
            open: None,
        };
        for character in text.chars() {
            if character.is_ascii() {
                words.push(character.to_ascii_lowercase());
            } else {
                decompose_compatible(character, |part| fold(part).for_each(|c| words.push(c)));
            }
        }
        words.chars.push(' ');
        words
    }

    /// The word's characters, with a space at each end.
    pub fn padded(&self, word: &Word) -> &[char] {
        &self.chars[word.chars.start - 1..word.chars.end + 1]
    }

    #[inline]
    fn push(&mut self, character: char) {
        match role(character) {
            Role::Part(Kind::Spaced) if self.open == Some(Kind::Spaced) => self.append(character),
            Role::Part(kind) => {
                self.begin(kind);
                self.append(character);
            }
            Role::Mark if self.open.is_some() => self.append(character),
            Role::Mark | Role::Ignored => {}
            Role::Separator => self.open = None,
        }
    }

    fn begin(&mut self, kind: Kind) {
        self.chars.push(' ');
        self.open = Some(kind);
        self.words.push(Word {
            hash: 0,
            kind,
            chars: self.chars.len()..self.chars.len(),
        });
    }

    fn append(&mut self, character: char) {
        let word = self.words.last_mut().expect("a word is open");
        word.hash = mix(word.hash, character.into());
        word.chars.end += 1;
        self.chars.push(character);
    }
}

impl std::ops::Deref for Words {
    type Target = [Word];

    fn deref(&self) -> &[Word] {
        &self.words
    }
}

/// Extends a hash. Unlike a library's hasher, it gives the same on every target and version.
pub fn mix(hash: u64, value: u64) -> u64 {
    (hash.rotate_left(29) ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// Going through upper case joins what `to_lowercase` leaves apart: ß and ss, ς and σ, ı and i.
fn fold(character: char) -> impl Iterator<Item = char> {
    // The Greek iota subscript is an accent, but its upper case is a letter.
    iter::once(character)
        .filter(|&c| c != '\u{345}')
        .flat_map(char::to_lowercase)
        .flat_map(char::to_uppercase)
        .flat_map(char::to_lowercase)
        .map(|lower| match lower {
            // Unicode does not decompose a stroke.
            'ø' => 'o',
            'ł' => 'l',
            'đ' => 'd',
            other => other,
        })
}

#[inline]
fn role(character: char) -> Role {
    if character.is_ascii_alphanumeric() {
        return Role::Part(Kind::Spaced);
    }
    match u32::from(character) {
        0..=0x7f => Role::Separator,
        // Accents, and the vowel points and stretching that Hebrew and Arabic mostly omit.
        0x300..=0x36f | 0x591..=0x5bd | 0x5bf..=0x5c2 | 0x640 | 0x64b..=0x65f | 0x670 => {
            Role::Ignored
        }
        // Soft hyphens, joiners, direction marks, variation selectors and skin tones.
        0xad | 0x200c..=0x200f | 0x2060 | 0xfe00..=0xfe0f | 0x1f3fb..=0x1f3ff => Role::Ignored,
        // The vowel and the final consonant of a Hangul syllable.
        0x1160..=0x11ff => Role::Mark,
        // Emoji.
        0x2600..=0x27bf | 0x1f300..=0x1faff => Role::Part(Kind::Sign),
        _ if is_combining_mark(character) => Role::Mark,
        _ if !character.is_alphanumeric() => Role::Separator,
        // The first consonant of a Hangul syllable, and Han.
        0x1100..=0x115f | 0x3400..=0x9fff | 0xf900..=0xfaff | 0x20000..=0x3ffff => {
            Role::Part(Kind::Sign)
        }
        // Thai, Lao, Tibetan, Myanmar, Khmer and kana.
        0xe00..=0x109f | 0x1780..=0x17ff | 0x3040..=0x30ff => Role::Part(Kind::Letter),
        _ => Role::Part(Kind::Spaced),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folded(text: &str) -> String {
        String::from_iter(Words::new(text).chars).trim().into()
    }

    #[test]
    fn case_accents_and_variant_forms_are_folded() {
        for (text, expected) in [
            ("Oh, it's 5PM!", "oh it s 5pm"),
            ("CAFÉ cafe\u{301}", "cafe cafe"),
            ("Straße STRAẞE", "strasse strasse"),
            ("ΟΔΌΣ οδός", "οδοσ οδοσ"),
            ("İzmir ılık Łódź", "izmir ilik lodz"),
            ("ｗｉ\u{ad}ﬁ", "wifi"),
            ("مَرْحَبًا", "مرحبا"),
            ("?! \u{301}", ""),
        ] {
            assert_eq!(folded(text), expected);
        }
    }

    #[test]
    fn scripts_without_spaces_split_at_each_character() {
        assert_eq!(folded("去北京的G7次"), "去 北 京 的 g7 次");
        assert_eq!(folded("สวัสดี"), "ส วั ส ดี");
        assert_eq!(folded("ok👍🏽👍"), "ok 👍 👍");
        assert_eq!(folded("ｶﾞｽ"), folded("ガス"));
        assert_eq!(Words::new("서울에").len(), 3);
    }

    #[test]
    fn vowel_signs_stay_in_their_word() {
        assert_eq!(folded("नमस्ते दुनिया"), "नमस्ते दुनिया");
    }
}
