//! Latin words with look-alike letters from another script.

use std::ops::Range;

use unicode_security::skeleton;

/// Longer runs of letters are data, not words.
const LONGEST_WORD: usize = 128;

/// Greek, Cyrillic, Armenian, Cherokee, fullwidth and mathematical letters.
pub fn is_foreign_letter(c: char) -> bool {
    let in_range = matches!(c, '\u{370}'..='\u{58F}' | '\u{13A0}'..='\u{13FF}' | '\u{FF21}'..='\u{FF5A}' | '\u{1D400}'..='\u{1D6A3}');
    in_range && c.is_alphabetic()
}

/// The word around the foreign letter at `at`, and whether it passes for ASCII.
pub fn examine_word(text: &[u8], at: usize) -> (Range<usize>, bool) {
    let mut start = at
        - text[..at]
            .iter()
            .rev()
            .take(LONGEST_WORD)
            .take_while(|b| b.is_ascii_alphabetic())
            .count();
    // The letter of `\n` or `%s` is no part of the word after it.
    if start < at && start > 0 && matches!(text[start - 1], b'\\' | b'%') {
        start += 1;
    }
    let (mut end, mut latin, mut all_alike, mut greek) = (start, 0, true, false);
    while let (Some(c), length) = bstr::decode_utf8(&text[end..]) {
        if c.is_ascii_alphabetic() {
            latin += 1;
        } else if is_foreign_letter(c) {
            greek |= ('\u{370}'..='\u{3FF}').contains(&c);
            all_alike = all_alike && looks_like_ascii(c);
        } else {
            break;
        }
        end += length;
    }
    // Mathematics pairs a Greek letter with a Latin one all the time.
    (start..end, all_alike && latin > usize::from(greek))
}

fn looks_like_ascii(c: char) -> bool {
    c >= '\u{FF21}' || skeleton(c.encode_utf8(&mut [0; 4])).all(|c| c.is_ascii_alphanumeric())
}

/// The ASCII that a word passes for.
pub fn apparent(word: &str) -> String {
    let one = |c: char| match c {
        '\0'..='\x7f' => c.to_string(),
        '\u{FF21}'..='\u{FF5A}' => char::from((c as u32 - 0xFEE0) as u8).to_string(),
        _ => skeleton(c.encode_utf8(&mut [0; 4])).collect(),
    };
    word.chars().map(one).collect()
}
