//! The words of a text, in any script.

use std::sync::LazyLock;

use icu_normalizer::DecomposingNormalizerBorrowed;
use icu_segmenter::{WordSegmenter, WordSegmenterBorrowed};
use smol_str::SmolStr;

static SEGMENTER: LazyLock<WordSegmenterBorrowed> = LazyLock::new(|| WordSegmenter::new_auto(Default::default()));

/// In lower case, without accents, and with full-width letters as plain ones.
pub fn folded(text: &str) -> impl Iterator<Item = char> {
    let letters = DecomposingNormalizerBorrowed::new_nfkd().normalize_iter(text.chars());
    letters.filter(|letter| !matches!(letter, '\u{300}'..='\u{36f}')).flat_map(char::to_lowercase)
}

/// Each is folded. Chinese, Japanese and Thai are split too, though they have no spaces.
pub fn split(text: &str) -> impl Iterator<Item = SmolStr> {
    let mut start = 0;
    let pieces = SEGMENTER.segment_str(text).map(move |end| &text[std::mem::replace(&mut start, end)..end]);
    pieces.filter(|piece| piece.contains(char::is_alphanumeric)).map(|word| folded(word).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_found_with_and_without_spaces() {
        assert_eq!(Vec::from_iter(split("Amélie's ＲＥＤ mug, 2-pack")), ["amelie's", "red", "mug", "2", "pack"]);
        assert_eq!(Vec::from_iter(split("红色咖啡")), ["红色", "咖啡"]);
        assert_eq!(Vec::from_iter(split("Красная КРУЖКА")), ["красная", "кружка"]);
    }
}
