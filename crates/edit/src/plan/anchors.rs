//! Finding the line that an envelope's `@@` names.

use std::ops::Range;

use bstr::ByteSlice;

use super::line_table::{LineTable, indent};
use super::{PlannedFile, nearest};
use lensfs_text::scan::show_line;
use lensfs_text::words::is_name_byte;
use lensfs_workspace::failure::{Result, fail};

/// The lines that the last anchor may mean. Only a part of a line can mean several.
///
/// The first anchor is looked for after `from`, then before it. Each further one is looked for
/// in the block of the one before, then after it.
pub fn find(subject: PlannedFile<'_>, anchors: &[Vec<u8>], from: usize) -> Result<Vec<usize>> {
    let (table, mut found) = (subject.lines(), Vec::<usize>::new());
    for anchor in anchors {
        let whole = |lines: Range<usize>| whole_line(table, anchor, lines).map(|line| vec![line]);
        let part = |lines: Range<usize>| part_of_line(table, anchor, lines);
        let lines = match found.first() {
            None => whole(from..usize::MAX)
                .or_else(|| whole(0..from))
                .or_else(|| part(from..usize::MAX))
                .or_else(|| part(0..from)),
            Some(&outer) => {
                let end = table.block_end(outer);
                [outer + 1..end, end..usize::MAX, outer..outer + 1]
                    .into_iter()
                    .find_map(|lines| whole(lines.clone()).or_else(|| part(lines)))
            }
        };
        let Some(lines) = lines else {
            fail!(
                NOENT,
                "no line has `{}`, from the @@ line. {}",
                show_line(anchor.trim_ascii()),
                nearest::describe(subject, anchor.trim_ascii(), false)
            )
        };
        found = lines;
    }
    Ok(found)
}

fn within(lines: &[usize], range: Range<usize>) -> impl Iterator<Item = usize> {
    let start = lines.partition_point(|line| *line < range.start);
    lines[start..].iter().copied().take_while(move |line| *line < range.end)
}

/// A line with the anchor's own indentation wins over an earlier one with another.
fn whole_line(table: LineTable<'_>, anchor: &[u8], range: Range<usize>) -> Option<usize> {
    within(table.like(anchor), range.clone())
        .find(|line| table.line(*line).trim_ascii_end() == anchor)
        .or_else(|| {
            within(table.with_words(anchor), range)
                .find(|line| table.line(*line).trim_ascii() == anchor.trim_ascii())
        })
}

/// Of the lines that hold the anchor as whole words, those that are indented most like it.
fn part_of_line(table: LineTable<'_>, anchor: &[u8], range: Range<usize>) -> Option<Vec<usize>> {
    let text = anchor.trim_ascii();
    let joins = |own: Option<&u8>, other: Option<&u8>| {
        own.is_some_and(is_name_byte) && other.is_some_and(is_name_byte)
    };
    let holds = |line: &[u8]| {
        line.find_iter(text).any(|at| {
            !joins(text.first(), line[..at].last())
                && !joins(text.last(), line.get(at + text.len()))
        })
    };
    let distance = |line: &usize| indent(table.line(*line)).abs_diff(indent(anchor));
    let mut lines: Vec<usize> =
        within(table.with_words(text), range).filter(|line| holds(table.line(*line))).collect();
    let least = lines.iter().map(distance).min()?;
    lines.retain(|line| distance(line) == least);
    Some(lines)
}
