//! Changed lines as text that is short to read. It is no patch.

use std::ops::Range;
use std::sync::Arc;

use lensfs_text::line_diff::{Run, changed_lines};
use lensfs_text::lines::{self, without_ending};
use lensfs_text::scan::show;
use lensfs_text::words::is_name_byte;
use lensfs_workspace::document::Document;

/// A lone line with a new indentation is more likely chance, such as a bracket.
const FEWEST_SHIFTED: usize = 2;
/// A longer run of them is only counted.
const MOST_SHIFTED_SHOWN: usize = 6;

/// To count fewer lines of comments would save too little.
const FEWEST_FOLDED: usize = 3;

/// Lines count from 0.
#[derive(Default)]
pub struct LineEdit {
    pub removed: Vec<usize>,
    pub added: Vec<usize>,
    /// The new line that comes after the removed ones.
    pub at: usize,
}

/// Some of what differs between two versions of a file, or of a symbol in two files.
#[derive(Default)]
pub struct Hunks {
    pub old: Option<Arc<Document>>,
    pub new: Option<Arc<Document>>,
    pub edits: Vec<LineEdit>,
    /// The new lines that may be shown around the edits, in order.
    pub around: Vec<usize>,
}

#[derive(Clone, Copy)]
pub struct HunkStyle {
    pub context: usize,
    /// Leaves out the indentation that all lines share, and shows once a line that only changed its own.
    pub is_lean: bool,
    /// Only counts the lines of a long comment or docstring.
    pub folds_comments: bool,
    pub mask_secrets: bool,
}

/// `at` is the new line that it is, or for a removed one, that comes after it.
enum HunkRow<'a> {
    Line { sign: u8, at: usize, text: &'a [u8], shows_ending: bool },
    Shifted { at: usize, count: usize, by: isize },
    Comments { sign: u8, at: usize, count: usize },
}

impl Hunks {
    /// Of the runs that lie within those new lines.
    pub fn of_runs(
        [old, new]: [Option<Arc<Document>>; 2],
        runs: &[Run],
        around: Range<usize>,
    ) -> Hunks {
        let edit = |(old, new): &Run| LineEdit {
            removed: old.clone().collect(),
            added: new.clone().collect(),
            at: new.start,
        };
        Hunks { old, new, edits: runs.iter().map(edit).collect(), around: around.collect() }
    }

    /// Whether all that they do is to put one word for another.
    pub fn only_replace(&self, word: &[u8], by: &[u8]) -> bool {
        let pieces = |document: &Option<Arc<Document>>, side: fn(&LineEdit) -> &Vec<usize>| {
            let Some(document) = document else { return Vec::new() };
            let lines = self.edits.iter().flat_map(side);
            lines.flat_map(|at| line_of(document, document.text(), *at)).copied().collect()
        };
        let (old, new) = (pieces(&self.old, |it| &it.removed), pieces(&self.new, |it| &it.added));
        let words = old.chunk_by(|one, next| is_name_byte(one) && is_name_byte(next));
        words.flat_map(|it| if it == word { by } else { it }).eq(&new)
    }

    /// Each hunk starts with `@` and its first line, and the first one goes on with `title`.
    pub fn text(&self, title: &str, style: HunkStyle) -> String {
        let mut versions = [self.old.clone(), self.new.clone()];
        if let [Some(old), Some(new)] = &mut versions {
            Document::mask_alike([old, new]);
        }
        let line = |side: usize, index: usize| {
            let document = versions[side].as_deref();
            document.map_or(&[][..], |it| line_of(it, it.shown(style.mask_secrets), index))
        };
        print(&self.rows(&line, style), title, style)
    }

    fn rows<'a>(
        &self,
        line: &dyn Fn(usize, usize) -> &'a [u8],
        style: HunkStyle,
    ) -> Vec<HunkRow<'a>> {
        let same = |at| HunkRow::Line { sign: b' ', at, text: line(1, at), shows_ending: false };
        let is_around = |at: &usize| self.around.binary_search(at).is_ok();
        // A blank line or a lone bracket tells nothing, unless it joins two edits.
        let tells = |at: &usize| {
            line(1, *at).iter().any(|it| !it.is_ascii_punctuation() && !it.is_ascii_whitespace())
        };
        let (mut rows, mut shown_until) = (Vec::new(), 0);
        for (place, edit) in self.edits.iter().enumerate() {
            let above = (shown_until..edit.at).rev().take(style.context).take_while(is_around);
            let first = above.filter(|it| tells(it) || (place > 0 && *it == shown_until)).last();
            rows.extend((first.unwrap_or(edit.at)..edit.at).map(same));
            self.add_rows(edit, &mut rows, line, style);
            let end = edit.added.last().map_or(edit.at, |last| last + 1);
            let limit = self.edits.get(place + 1).map_or(usize::MAX, |edit| edit.at);
            let below = (end..limit).take(style.context).take_while(is_around);
            let last = below.filter(|it| tells(it) || it + 1 == limit).last();
            shown_until = last.map_or(end, |last| last + 1);
            rows.extend((end..shown_until).map(same));
        }
        rows
    }

    fn add_rows<'a>(
        &self,
        edit: &LineEdit,
        rows: &mut Vec<HunkRow<'a>>,
        line: &dyn Fn(usize, usize) -> &'a [u8],
        style: HunkStyle,
    ) {
        let old: Vec<&[u8]> = edit.removed.iter().map(|at| line(0, *at)).collect();
        let new: Vec<&[u8]> = edit.added.iter().map(|at| line(1, *at)).collect();
        let mut endings = old.iter().chain(&new).map(|line| ending(line));
        let shows_ending = endings.next().is_some_and(|first| endings.any(|other| other != first));
        // Removed lines all stand before one new line.
        let signed = |sign: u8, lines: &[usize], before: Option<usize>| {
            let (side, mut rows) = (usize::from(before.is_none()), Vec::new());
            let document = [&self.old, &self.new][side].as_deref().filter(|_| style.folds_comments);
            let is_prose = |at: usize| document.is_some_and(|it| is_comment(it, at));
            for run in
                lines.chunk_by(|one, next| one + 1 == *next && is_prose(*one) && is_prose(*next))
            {
                if run.len() >= FEWEST_FOLDED {
                    rows.push(HunkRow::Comments {
                        sign,
                        at: before.unwrap_or(run[0]),
                        count: run.len(),
                    });
                    continue;
                }
                let row = |&at: &usize| HunkRow::Line {
                    sign,
                    at: before.unwrap_or(at),
                    text: line(side, at),
                    shows_ending,
                };
                rows.extend(run.iter().map(row));
            }
            rows
        };
        let shifts = if style.is_lean { shifts(&old, &new) } else { Vec::new() };
        let end = (old.len()..old.len(), new.len()..new.len());
        let past_all = edit.added.last().map_or(edit.at, |last| last + 1);
        let (mut old_done, mut new_done) = (0, 0);
        for ((before, after), by) in shifts.into_iter().chain([(end, 0)]) {
            let at = edit.added.get(new_done).copied().unwrap_or(past_all);
            rows.extend(signed(b'-', &edit.removed[old_done..before.start], Some(at)));
            rows.extend(signed(b'+', &edit.added[new_done..after.start], None));
            if after.len() > MOST_SHIFTED_SHOWN {
                rows.push(HunkRow::Shifted { at: edit.added[after.start], count: after.len(), by });
            } else {
                rows.extend(signed(b'~', &edit.added[after.clone()], None));
            }
            (old_done, new_done) = (before.end, after.end);
        }
    }
}

/// Whether all of a line lies in a comment or a docstring.
fn is_comment(document: &Document, index: usize) -> bool {
    let Ok(outline) = document.outline() else { return false };
    let line = line_of(document, document.text(), index);
    let start = document.lines().after(index) + indentation(line).len();
    let end = start + line.trim_ascii().len();
    [&outline.comments, &outline.docstrings].into_iter().any(|spans| {
        spans.get(spans.partition_point(|span| span.end < end)).is_some_and(|it| it.start <= start)
    })
}

/// The runs of lines that have only moved sideways, each with how far.
fn shifts<'a>(old: &[&'a [u8]], new: &[&'a [u8]]) -> Vec<(Run, isize)> {
    let bare = |line: &&'a [u8]| &line[indentation(line).len()..];
    let runs = changed_lines(old.iter().map(bare), new.iter().map(bare));
    let (mut pairs, mut done) = (Vec::new(), (0, 0));
    for (before, after) in runs.into_iter().chain([(old.len()..0, new.len()..0)]) {
        pairs.extend((done.0..before.start).zip(done.1..after.start));
        done = (before.end, after.end);
    }
    let by = |&(before, after): &(usize, usize)| {
        new[after].len().cast_signed() - old[before].len().cast_signed()
    };
    pairs
        .chunk_by(|one, next| (one.0 + 1, one.1 + 1) == *next && by(one) == by(next))
        .filter(|run| run.len() >= FEWEST_SHIFTED && by(&run[0]) != 0)
        .map(|run| ((run[0].0..run[0].0 + run.len(), run[0].1..run[0].1 + run.len()), by(&run[0])))
        .collect()
}

fn print(rows: &[HunkRow<'_>], mut title: &str, style: HunkStyle) -> String {
    let indentations = rows.iter().filter_map(|row| match row {
        HunkRow::Line { text, .. } if !text.trim_ascii().is_empty() => Some(indentation(text)),
        _ => None,
    });
    let shared = indentations
        .reduce(|one, other| &one[..one.iter().zip(other).take_while(|(a, b)| a == b).count()]);
    let shared = shared.filter(|_| style.is_lean).unwrap_or_default();
    let (mut printed, mut next) = (String::new(), None);
    for row in rows {
        let (at, count, line) = match *row {
            HunkRow::Shifted { at, count, by } => {
                (at, count, format!("~{count} lines indented {by:+}\n"))
            }
            HunkRow::Comments { sign, at, count } => {
                let line = format!("{}… {count} lines of comments\n", char::from(sign));
                (at, if sign == b'-' { 0 } else { count }, line)
            }
            HunkRow::Line { sign, at, text, shows_ending } => {
                let mark = match ending(text) {
                    b"" if shows_ending => " (no newline)",
                    b"\r\n" if shows_ending => "\\r",
                    _ => "",
                };
                // After the sign, a byte-order mark shows as any hidden character does.
                let text = without_ending(text.strip_prefix(shared).unwrap_or(text));
                (at, usize::from(sign != b'-'), show(&[&[sign], text].concat()) + mark + "\n")
            }
        };
        if next != Some(at) {
            printed += format!("@{} {}", at + 1, std::mem::take(&mut title)).trim_end();
            printed.push('\n');
        }
        next = Some(at + count);
        printed += &line;
    }
    printed
}

fn indentation(line: &[u8]) -> &[u8] {
    &line[..line.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count()]
}

/// A line of `text`, which is the document's, or that masked. The first has the byte-order mark.
pub fn line_of<'a>(document: &Document, text: &'a [u8], index: usize) -> &'a [u8] {
    let lines = document.lines();
    match index {
        0 => &text[..lines::line_end(text, 0)],
        _ if index < lines.count() => &text[lines.span(index + 1, index + 1)],
        _ => &[],
    }
}

fn ending(line: &[u8]) -> &[u8] {
    &line[without_ending(line).len()..]
}
