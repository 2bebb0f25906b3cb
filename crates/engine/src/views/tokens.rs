//! Estimating how many tokens a text takes.

/// A high estimate for the usual tokenizers: a token for each punctuation mark, and for each four
/// letters of a word.
pub fn tokens(text: &str) -> usize {
    let marks = text.bytes().filter(|byte| !byte.is_ascii_alphanumeric() && *byte != b' ').count();
    marks
        + text
            .split(|c: char| !c.is_ascii_alphanumeric())
            .map(|word| word.len().div_ceil(4))
            .sum::<usize>()
}
