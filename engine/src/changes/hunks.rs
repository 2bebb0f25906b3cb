//! Changed lines as text that is short to read. It is no patch.

use std::ops::Range;
use std::sync::Arc;

use super::tokens::is_word_byte;
use crate::document::Document;
use crate::edit::line_diff::{Run, changed_lines};
use crate::lines::{self, without_ending};
use crate::scan::show;

/// A lone line with a new indentation is more likely chance, such as a bracket.
const FEWEST_SHIFTED: usize = 2;
/// A longer run of them is only counted.
const MOST_SHIFTED_SHOWN: usize = 6;

/// Lines count from 0.
#[derive(Default)]
pub struct Edit {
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
    pub edits: Vec<Edit>,
    /// The new lines that may be shown around the edits, in order.
    pub around: Vec<usize>,
}

#[derive(Clone, Copy)]
pub struct Style {
    pub context: usize,
    /// Leaves out the indentation that all lines share, and shows once a line that only changed its own.
    pub is_brief: bool,
    pub mask_secrets: bool,
}

/// `at` is the new line that it is, or for a removed one, that comes after it.
enum Row<'a> {
    Line { sign: u8, at: usize, text: &'a [u8], shows_ending: bool },
    Shifted { at: usize, count: usize, by: isize },
}

impl Hunks {
    /// Of the runs that lie within those new lines.
    pub fn of_runs(
        [old, new]: [Option<Arc<Document>>; 2],
        runs: &[Run],
        around: Range<usize>,
    ) -> Hunks {
        let edit = |(old, new): &Run| Edit {
            removed: old.clone().collect(),
            added: new.clone().collect(),
            at: new.start,
        };
        Hunks { old, new, edits: runs.iter().map(edit).collect(), around: around.collect() }
    }

    /// Whether all that they do is to put one word for another.
    pub fn only_replace(&self, word: &[u8], by: &[u8]) -> bool {
        let pieces = |document: &Option<Arc<Document>>, side: fn(&Edit) -> &Vec<usize>| {
            let Some(document) = document else { return Vec::new() };
            let lines = self.edits.iter().flat_map(side);
            lines.flat_map(|at| line_of(document, document.text(), *at)).copied().collect()
        };
        let (old, new) = (pieces(&self.old, |it| &it.removed), pieces(&self.new, |it| &it.added));
        let words = old.chunk_by(|one, next| is_word_byte(*one) && is_word_byte(*next));
        words.flat_map(|it| if it == word { by } else { it }).eq(&new)
    }

    /// Each hunk starts with `@` and its first line, and the first one goes on with `title`.
    pub fn text(&self, title: &str, style: Style) -> String {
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

    fn rows<'a>(&self, line: &dyn Fn(usize, usize) -> &'a [u8], style: Style) -> Vec<Row<'a>> {
        let same = |at| Row::Line { sign: b' ', at, text: line(1, at), shows_ending: false };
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
            edit.add_rows(&mut rows, line, style);
            let end = edit.added.last().map_or(edit.at, |last| last + 1);
            let limit = self.edits.get(place + 1).map_or(usize::MAX, |edit| edit.at);
            let below = (end..limit).take(style.context).take_while(is_around);
            let last = below.filter(|it| tells(it) || it + 1 == limit).last();
            shown_until = last.map_or(end, |last| last + 1);
            rows.extend((end..shown_until).map(same));
        }
        rows
    }
}

impl Edit {
    fn add_rows<'a>(
        &self,
        rows: &mut Vec<Row<'a>>,
        line: &dyn Fn(usize, usize) -> &'a [u8],
        style: Style,
    ) {
        let old: Vec<&[u8]> = self.removed.iter().map(|at| line(0, *at)).collect();
        let new: Vec<&[u8]> = self.added.iter().map(|at| line(1, *at)).collect();
        let mut endings = old.iter().chain(&new).map(|line| ending(line));
        let shows_ending = endings.next().is_some_and(|first| endings.any(|other| other != first));
        let row = |sign, at, text| Row::Line { sign, at, text, shows_ending };
        let shifts = if style.is_brief { shifts(&old, &new) } else { Vec::new() };
        let end = (old.len()..old.len(), new.len()..new.len());
        let (mut old_done, mut new_done) = (0, 0);
        for ((before, after), by) in shifts.into_iter().chain([(end, 0)]) {
            let past_all = self.added.last().map_or(self.at, |last| last + 1);
            let at = self.added.get(new_done).copied().unwrap_or(past_all);
            rows.extend(old[old_done..before.start].iter().map(|text| row(b'-', at, *text)));
            rows.extend((new_done..after.start).map(|it| row(b'+', self.added[it], new[it])));
            if after.len() > MOST_SHIFTED_SHOWN {
                rows.push(Row::Shifted { at: self.added[after.start], count: after.len(), by });
            } else {
                rows.extend(after.clone().map(|it| row(b'~', self.added[it], new[it])));
            }
            (old_done, new_done) = (before.end, after.end);
        }
    }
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

fn print(rows: &[Row<'_>], mut title: &str, style: Style) -> String {
    let indentations = rows.iter().filter_map(|row| match row {
        Row::Line { text, .. } if !text.trim_ascii().is_empty() => Some(indentation(text)),
        _ => None,
    });
    let shared = indentations
        .reduce(|one, other| &one[..one.iter().zip(other).take_while(|(a, b)| a == b).count()]);
    let shared = shared.filter(|_| style.is_brief).unwrap_or_default();
    let (mut printed, mut next) = (String::new(), None);
    for row in rows {
        let (at, count, line) = match *row {
            Row::Shifted { at, count, by } => {
                (at, count, format!("~{count} lines indented {by:+}\n"))
            }
            Row::Line { sign, at, text, shows_ending } => {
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
