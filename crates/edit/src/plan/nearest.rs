//! For text that is not in a file: what is nearest to it, and how the two differ.

use bstr::ByteSlice;
use rustc_hash::FxHashMap;

use super::PlannedFile;
use lensfs_search::Hit;
use lensfs_text::lines::{self, bom_length, without_ending};
use lensfs_text::scan::show_line;

/// Bounds the work on a huge file or request.
const MOST_VOTES: usize = 2_000_000;
const MOST_LINES_COMPARED: usize = 200_000;
const MOST_ROWS: usize = 12;

/// A sentence to follow the one that says what was not found.
pub fn describe(subject: PlannedFile<'_>, wanted: &[u8], is_lines: bool) -> String {
    let text = subject.document.shown(subject.mask_secrets);
    if !wanted.is_ascii()
        && std::str::from_utf8(text).is_err()
        && std::str::from_utf8(wanted).is_ok()
    {
        return "The file is not UTF-8, so its accented letters are other bytes than the request's; match ASCII text or use a line range".into();
    }
    let (have, want) = (lines_of(text), lines_of(wanted));
    let Some(first) = by_equal_lines(&have, &want).or_else(|| by_likeness(&have, &want)) else {
        return "Nothing in the file is like it".into();
    };
    let near = &have[first..have.len().min(first + want.len())];
    // Exact text may start and end inside a line, but a hunk may not.
    let fits = |index: usize, have: &[u8], text: &[u8]| match index {
        _ if is_lines || want.len() == 1 => have == text,
        0 => have.ends_with(text),
        _ if index + 1 == want.len() && !wanted.ends_with(b"\n") => have.starts_with(text),
        _ => have == text,
    };
    let odd = near
        .iter()
        .zip(&want)
        .enumerate()
        .position(|(index, (have, want))| !fits(index, have, want));
    let how = match odd {
        Some(odd) => format!("line {} {}", first + odd + 1, difference(near[odd], want[odd])),
        None if near.len() < want.len() => "the file ends sooner".into(),
        None => "it differs in where its lines start or end, or in the final newline".into(),
    };
    let skip = odd.unwrap_or(0).saturating_sub(MOST_ROWS / 2);
    let row = |(index, line): (usize, &&[u8])| {
        format!("\n{}\t{}", first + index + 1, show_line(&Hit::at(0, line, 0..0).text))
    };
    format!(
        "In the nearest text, {how}:{}",
        near.iter().enumerate().skip(skip).take(MOST_ROWS).map(row).collect::<String>()
    )
}

fn lines_of(text: &[u8]) -> Vec<&[u8]> {
    lines::split(&text[bom_length(text)..]).map(without_ending).collect()
}

fn squeezed(line: &[u8]) -> Vec<u8> {
    line.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect()
}

/// Lines that are equal but for blanks vote, by their length, on where the text starts.
fn by_equal_lines(have: &[&[u8]], want: &[&[u8]]) -> Option<usize> {
    let mut wanted: FxHashMap<Vec<u8>, Vec<usize>> = FxHashMap::default();
    want.iter()
        .enumerate()
        .for_each(|(index, line)| wanted.entry(squeezed(line)).or_default().push(index));
    let ballots = have.iter().enumerate().flat_map(|(line, text)| {
        let found = wanted.get_key_value(&squeezed(text)).into_iter();
        found.flat_map(move |(key, indexes)| {
            indexes.iter().map(move |index| (line.saturating_sub(*index), key.len()))
        })
    });
    let mut votes: FxHashMap<usize, usize> = FxHashMap::default();
    ballots.take(MOST_VOTES).for_each(|(first, weight)| *votes.entry(first).or_default() += weight);
    let (first, weight) =
        votes.into_iter().max_by_key(|(first, weight)| (*weight, std::cmp::Reverse(*first)))?;
    (weight > 0 && weight * 4 >= want.iter().map(|line| squeezed(line).len()).sum::<usize>())
        .then_some(first)
}

/// By the line that holds the most triples of bytes from the longest wanted line.
fn by_likeness(have: &[&[u8]], want: &[&[u8]]) -> Option<usize> {
    let (index, longest) =
        want.iter().enumerate().max_by_key(|(_, line)| line.trim_ascii().len())?;
    let folded = |line: &[u8]| squeezed(&line[..line.len().min(1000)]).to_ascii_lowercase();
    let longest = folded(longest);
    let triples: rustc_hash::FxHashSet<&[u8]> = longest.windows(3).collect();
    let score = |(line, text): (usize, &&[u8])| {
        let text = folded(text);
        let shared: rustc_hash::FxHashSet<&[u8]> =
            text.windows(3).filter(|triple| triples.contains(triple)).collect();
        (shared.len(), std::cmp::Reverse((text.len(), line)))
    };
    let (shared, std::cmp::Reverse((_, line))) =
        have.iter().enumerate().take(MOST_LINES_COMPARED).map(score).max()?;
    (shared > 0 && shared * 2 >= triples.len()).then(|| line.saturating_sub(index))
}

fn difference(have: &[u8], want: &[u8]) -> &'static str {
    let only_blanks = squeezed(have).contains_str(squeezed(want));
    match (have.contains(&b'\t'), want.contains(&b'\t')) {
        _ if have.trim_ascii_end() == want.trim_ascii_end() => "differs in trailing blanks",
        (true, false) if only_blanks && !have.contains_str(want) => {
            "has tabs where the request has spaces"
        }
        (false, true) if only_blanks => "has spaces where the request has tabs",
        _ if have.trim_ascii() == want.trim_ascii() => "is indented differently",
        _ if want.trim_ascii().is_empty() => "is not blank",
        _ if have.contains_str(want) => "has more on it",
        _ if only_blanks => "is spaced differently",
        _ if have.to_ascii_lowercase().contains_str(want.to_ascii_lowercase()) => {
            "differs in upper and lower case"
        }
        _ if have.is_ascii() != want.is_ascii() => {
            "differs, and only one of the two has characters that are not ASCII"
        }
        _ => "differs",
    }
}
