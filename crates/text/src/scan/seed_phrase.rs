//! Twelve or more BIP-39 words in a row.

use std::ops::Range;
use std::sync::LazyLock;

use bip39::{Language, Mnemonic};
use rustc_hash::FxHashMap;

const FEWEST_WORDS: usize = 12;
const FEWEST_BYTES: usize = FEWEST_WORDS * "zoo ".len() - 1;
const MOST_WORDS: usize = 24;
/// Room for `", "` and a new line's indentation, or for `\n12. `.
const WIDEST_GAP: usize = 24;

static WORDS: LazyLock<FxHashMap<u64, u16>> = LazyLock::new(|| {
    let words = Language::English.word_list().iter().zip(0..);
    words.filter_map(|(word, index)| Some((packed(word.as_bytes())?, index))).collect()
});

/// A word of the list has 3 to 8 letters.
fn packed(word: &[u8]) -> Option<u64> {
    (3..=8)
        .contains(&word.len())
        .then(|| word.iter().fold(0, |packed, byte| packed << 8 | u64::from(byte | 0x20)))
}

struct Word {
    span: Range<usize>,
    index: u16,
}

pub fn seed_phrases(text: &[u8]) -> Vec<Range<usize>> {
    let is_foreign = |byte: &u8| !is_letter(byte) && !is_separating(byte);
    let (mut phrases, mut start) = (Vec::new(), 0);
    // Code is full of punctuation that no phrase holds: looking backwards for it skips most bytes.
    while let Some(window) = text.get(start..start + FEWEST_BYTES) {
        if let Some(foreign) = window.iter().rposition(is_foreign) {
            start += foreign + 1;
            continue;
        }
        let rest = &text[start + FEWEST_BYTES..];
        let end = start + FEWEST_BYTES + rest.iter().position(is_foreign).unwrap_or(rest.len());
        phrases.extend(phrases_from(start, &text[..end]));
        start = end;
    }
    phrases
}

fn phrases_from(mut at: usize, text: &[u8]) -> Vec<Range<usize>> {
    let (mut phrases, mut run) = (Vec::new(), Vec::<Word>::new());
    // The letter of an escape is no part of the first word.
    at += usize::from(
        text[..at].ends_with(b"\\") && matches!(text.get(at), Some(b'n' | b'r' | b't')),
    );
    while let Some(gap) = text[at..].iter().position(is_letter) {
        let start = at + gap;
        let end = start + text[start..].iter().take_while(|byte| is_letter(byte)).count();
        let index = packed(&text[start..end]).and_then(|word| WORDS.get(&word));
        if index.is_none() || gap > WIDEST_GAP {
            phrases.extend(phrases_in(&run, text));
            run.clear();
        }
        run.extend(index.map(|&index| Word { span: start..end, index }));
        at = end;
    }
    phrases.extend(phrases_in(&run, text));
    phrases
}

fn is_letter(byte: &u8) -> bool {
    byte.is_ascii_alphabetic() || *byte == b'_'
}

fn is_separating(byte: &u8) -> bool {
    byte.is_ascii_whitespace() || matches!(byte, b'0'..=b'9' | b',' | b'"' | b'\'' | b'.' | b')')
}

/// The run as a whole, or else each of its lines.
fn phrases_in(run: &[Word], text: &[u8]) -> Vec<Range<usize>> {
    if run.len() < FEWEST_WORDS {
        return Vec::new();
    }
    let lines = run.chunk_by(|a, b| !text[a.span.end..b.span.start].contains(&b'\n'));
    phrase_in(run, text).map_or_else(
        || lines.filter_map(|line| phrase_in(line, text)).collect(),
        |whole| vec![whole],
    )
}

fn phrase_in(run: &[Word], text: &[u8]) -> Option<Range<usize>> {
    // A much longer run is a list of words; a few more may be prose beside the phrase.
    if !(FEWEST_WORDS..=MOST_WORDS * 4).contains(&run.len())
        || run.is_sorted_by(|a, b| a.index < b.index)
    {
        return None;
    }
    let mut distinct: Vec<u16> = run.iter().map(|word| word.index).collect();
    distinct.sort_unstable();
    distinct.dedup();
    let is_varied = distinct.len() * 4 >= run.len() * 3;
    let span = run.first()?.span.start..run.last()?.span.end;
    // With a typing error the checksum fails, but the phrase is still nearly all of the secret.
    let is_spaced = |pair: &[Word]| &text[pair[0].span.end..pair[1].span.start] == b" ";
    let is_written_out = is_varied
        && run
            .windows(2)
            .collect::<Vec<_>>()
            .split(|pair| !is_spaced(pair))
            .any(|spaced| spaced.len() >= FEWEST_WORDS - 1);
    // One run in 16 has a checksum by chance, such as a table of `Output 1`, `Output 2`…
    let is_exact = run.len() <= MOST_WORDS + 3
        && (is_varied || has_no_numbers_but_ordinals(run, text))
        && (0..=run.len() % 3).any(|skip| has_checksum(&run[skip..][..run.len() / 3 * 3]));
    (distinct.len() > 1 && (is_written_out || is_exact)).then_some(span)
}

fn has_no_numbers_but_ordinals(run: &[Word], text: &[u8]) -> bool {
    run.windows(2).zip(2..).all(|(pair, ordinal): (_, usize)| {
        let gap = &text[pair[0].span.end..pair[1].span.start];
        let digits: Vec<u8> = gap.iter().copied().filter(u8::is_ascii_digit).collect();
        digits.is_empty() || digits == ordinal.to_string().as_bytes()
    })
}

fn has_checksum(words: &[Word]) -> bool {
    let list = Language::English.word_list();
    let phrase: Vec<&str> = words.iter().map(|word| list[usize::from(word.index)]).collect();
    Mnemonic::parse_in_normalized(Language::English, &phrase.join(" ")).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(text: &str) -> Vec<&str> {
        seed_phrases(text.as_bytes()).into_iter().map(|span| &text[span]).collect()
    }

    #[test]
    fn a_phrase_is_found_whole_at_any_offset() {
        let words = Language::English.word_list().iter().rev().filter(|word| word.len() == 3);
        let shortest = words.take(FEWEST_WORDS).copied().collect::<Vec<_>>().join(" ");
        for offset in 0..2 * FEWEST_BYTES {
            let before = "(".repeat(offset);
            assert_eq!(found(&format!("{before}{shortest}")), [&shortest]);
            assert_eq!(found(&format!("{before}{shortest};{shortest};")), [&shortest; 2]);
            assert!(found(&format!("{before}_{shortest}")).is_empty());
        }
    }

    #[test]
    fn repeated_words_among_numbers_are_a_table_unless_they_are_counted() {
        let phrase = Mnemonic::from_entropy(&[0; 16]).unwrap();
        let numbered = |step: usize| -> String {
            phrase.words().zip(1..).map(|(word, n)| format!("{}. {word}\n", n * step)).collect()
        };
        assert_eq!(found(&phrase.to_string()).len(), 1);
        assert_eq!(found(&numbered(1)).len(), 1);
        assert!(found(&numbered(2)).is_empty());
    }
}
