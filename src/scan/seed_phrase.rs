//! Twelve or more BIP-39 words in a row.

use std::ops::Range;
use std::sync::LazyLock;

use bip39::{Language, Mnemonic};
use rustc_hash::FxHashMap;

const FEWEST_WORDS: usize = 12;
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
    let (mut phrases, mut run, mut at) = (Vec::new(), Vec::<Word>::new(), 0);
    let is_letter = |byte: &u8| byte.is_ascii_alphabetic() || *byte == b'_';
    while let Some(gap) = text[at..].iter().position(is_letter) {
        let start = at + gap;
        let end = start + text[start..].iter().take_while(|byte| is_letter(byte)).count();
        let index = packed(&text[start..end]).and_then(|word| WORDS.get(&word));
        if index.is_none() || !is_separator(&text[at..start]) {
            phrases.extend(phrases_in(&run, text));
            run.clear();
        }
        run.extend(index.map(|&index| Word { span: start..end, index }));
        at = end;
    }
    phrases.extend(phrases_in(&run, text));
    phrases
}

fn is_separator(gap: &[u8]) -> bool {
    gap.len() <= WIDEST_GAP
        && gap.iter().all(|byte| {
            byte.is_ascii_whitespace() || byte.is_ascii_digit() || b",\"'.)".contains(byte)
        })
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
    let span = run.first()?.span.start..run.last()?.span.end;
    // With a typing error the checksum fails, but the phrase is still nearly all of the secret.
    let is_spaced = |pair: &[Word]| &text[pair[0].span.end..pair[1].span.start] == b" ";
    let is_written_out = distinct.len() * 4 >= run.len() * 3
        && run
            .windows(2)
            .collect::<Vec<_>>()
            .split(|pair| !is_spaced(pair))
            .any(|spaced| spaced.len() >= FEWEST_WORDS - 1);
    let is_exact = run.len() <= MOST_WORDS + 3
        && (0..=run.len() % 3).any(|skip| has_checksum(&run[skip..][..run.len() / 3 * 3]));
    (distinct.len() > 1 && (is_written_out || is_exact)).then_some(span)
}

fn has_checksum(words: &[Word]) -> bool {
    let list = Language::English.word_list();
    let phrase: Vec<&str> = words.iter().map(|word| list[usize::from(word.index)]).collect();
    Mnemonic::parse_in_normalized(Language::English, &phrase.join(" ")).is_ok()
}
