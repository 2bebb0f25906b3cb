//! The long comments and docstrings of a file, which `,brief` folds to their first line.

use std::ops::{Range, RangeInclusive};

use crate::views::viewed_file::ViewedFile;
use lensfs_text::lines::bom_length;

/// To fold fewer lines would save too little.
const FEWEST_LINES: usize = 3;

/// The runs of lines to fold within `range`, in order.
pub fn long_comments(
    file: &ViewedFile,
    range: &RangeInclusive<usize>,
) -> Vec<RangeInclusive<usize>> {
    let (Some(outline), document) = (file.outline(), file.document()) else { return Vec::new() };
    let (text, lines) = (document.text(), document.lines());
    let within = lines.span(*range.start(), *range.end());
    let overlapping = |all: &[Range<usize>]| {
        let rest = &all[all.partition_point(|span| span.end <= within.start)..];
        rest[..rest.partition_point(|span| span.start < within.end)].to_vec()
    };
    let mut prose = Vec::new();
    for span in [overlapping(&outline.comments), overlapping(&outline.docstrings)].concat() {
        let (first, last) = lines.lines_of(&span);
        let whole = lines.span(first, last);
        let has_code = |part: Range<usize>| !text[part].trim_ascii().is_empty();
        let first = first + usize::from(has_code(whole.start.max(bom_length(text))..span.start));
        let last = last - usize::from(has_code(span.end..whole.end));
        prose.extend(first.max(*range.start())..=last.min(*range.end()));
    }
    prose.sort_unstable();
    prose.dedup();
    let fold = |run: &[usize]| {
        let has_words = |line: &usize| {
            let line = &text[lines.span(*line, *line)];
            line.iter().any(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii())
        };
        let rest = &run[run.iter().position(has_words)? + 1..];
        (rest.len() >= FEWEST_LINES).then(|| rest[0]..=rest[rest.len() - 1])
    };
    prose.chunk_by(|a, b| a + 1 == *b).filter_map(fold).collect()
}
