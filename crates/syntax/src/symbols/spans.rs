//! Where a symbol, its declaration proper and its signature start and end.

use std::ops::Range;

use lensfs_text::lines::{bom_length, count_newlines, line_end};

use crate::facts::{DeclaredSymbol, LONGEST_SIGNATURE, SymbolKind};
use crate::parsed::{ParsedDeclaration, Remark};

/// In order, and none within another.
type Remarks = [(Range<usize>, Remark)];

/// Past the decorators, which are remarks though parsers put them in the declaration.
pub fn proper_start(statement: &Range<usize>, remarks: &Remarks, text: &[u8]) -> usize {
    let (mut start, end) = (statement.start, statement.end);
    while let Some((remark, _)) =
        remark_from(start, remarks).filter(|(remark, _)| remark.start == start && remark.end < end)
    {
        start = end - text[remark.end..end].trim_ascii_start().len();
    }
    start
}

/// After the last code before the body, or with no body at the first `{` or line break.
pub fn signature_end(found: &ParsedDeclaration, remarks: &Remarks, text: &[u8]) -> usize {
    let name_end = found.name.end;
    if let Some(mut end) = found.body_start {
        loop {
            end = text[..end].trim_ascii_end().len();
            match remarks.get(remarks.partition_point(|(span, _)| span.end < end)) {
                Some((span, Remark::Comment | Remark::Doc)) if span.start < end => end = span.start,
                _ => return end,
            }
        }
    }
    let mut depth = 0i32;
    let ends = |byte: &u8| {
        depth += i32::from(*byte == b'(') - i32::from(*byte == b')');
        depth <= 0 && matches!(byte, b'{' | b'\n')
    };
    let rest =
        &text[name_end..found.statement.end.clamp(name_end, name_end + 4 * LONGEST_SIGNATURE)];
    name_end + rest.iter().position(ends).unwrap_or(rest.len())
}

fn remark_from(at: usize, remarks: &Remarks) -> Option<&(Range<usize>, Remark)> {
    remarks.get(remarks.partition_point(|(span, _)| span.start < at))
}

/// The start of the line, if only blanks are before `at` on it.
fn blank_start(at: usize, text: &[u8]) -> Option<usize> {
    let start =
        at - text[..at].iter().rev().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
    (start <= bom_length(text) || text[start - 1] == b'\n').then_some(start)
}

/// Goes up over attributes, and over doc comments with no blank line below them.
pub fn remarks_start(mut start: usize, remarks: &Remarks, text: &[u8]) -> usize {
    let above = &remarks[..remarks.partition_point(|(span, _)| span.end <= start)];
    let (mut reached, mut detached) = (start, false);
    for (span, remark) in above.iter().rev() {
        let gap = &text[span.end..reached];
        if !gap.iter().all(u8::is_ascii_whitespace) {
            break;
        }
        detached |= count_newlines(gap) > 1;
        let is_own_line =
            blank_start(span.start, text).is_some() && !text[span.start..].starts_with(b"#!");
        if *remark == Remark::Attribute || (*remark == Remark::Doc && is_own_line && !detached) {
            (start, detached) = (span.start, false);
        }
        reached = span.start;
    }
    start
}

/// Takes in the closing `;`, and then the rest of the first and last line if no other code is there.
pub fn widen(span: Range<usize>, remarks: &Remarks, text: &[u8]) -> (Range<usize>, bool) {
    let skip_blanks = |at: usize| {
        at + text[at..].iter().take_while(|byte| matches!(byte, b' ' | b'\t' | b'\r')).count()
    };
    let past = |at: usize, mark: u8| {
        if text.get(skip_blanks(at)) == Some(&mark) { skip_blanks(at) + 1 } else { at }
    };
    let end = past(span.end, b';');
    let mut rest = skip_blanks(past(end, b','));
    if let Some((comment, Remark::Comment | Remark::Doc)) =
        remark_from(rest, remarks).filter(|(comment, _)| comment.start == rest)
    {
        rest = skip_blanks(comment.end);
    }
    match blank_start(span.start, text).filter(|_| text.get(rest).is_none_or(|byte| *byte == b'\n'))
    {
        Some(start) => (start..line_end(text, rest), true),
        None => (span.start..end, false),
    }
}

/// A heading's section runs to the next heading of its level or above.
pub fn extend_sections(symbols: &mut [DeclaredSymbol], text: &[u8]) {
    let mut next_of_level = [text.len(); 7];
    for section in symbols.iter_mut().rev().filter(|symbol| symbol.kind == SymbolKind::Section) {
        let heading = text[section.declaration.clone()].trim_ascii();
        let level = match heading.iter().take_while(|byte| **byte == b'#').count() {
            0 => 2 - usize::from(heading.ends_with(b"=")),
            hashes => hashes.min(6),
        };
        let start = section.span.start;
        let last = start + text[start..next_of_level[level].max(start)].trim_ascii_end().len();
        section.span.end = line_end(text, last).max(section.span.end);
        section.declaration.end = last.max(section.declaration.end);
        next_of_level[level..].fill(start);
    }
}
