//! Finding where hunks go, by their lines.

use std::ops::Range;

use bstr::ByteSlice;
use rustc_hash::FxHashMap;

use super::occurrences::places;
use super::splice::Splice;
use super::{Subject, endings, nearest};
use crate::edit::operation::{Hint, Hunk, Sign};
use crate::failure::{Failure, Result, fail};
use crate::lines::{self, BOM, bom_length, without_ending};
use crate::scan::show_line;

struct Target<'a> {
    subject: Subject<'a>,
    /// Line 1 is without the byte-order mark.
    lines: Vec<&'a [u8]>,
    /// Each distinct line as a number of 4 bytes, so that a hunk is found in linear time.
    numbers: FxHashMap<&'a [u8], u32>,
    numbered: Vec<u8>,
    /// Where the hunk before ended, and how far it was from its hint.
    reached: usize,
    drift: isize,
}

pub fn splices(subject: Subject<'_>, hunks: &[Hunk]) -> Result<Vec<Splice>> {
    if !hunks.is_empty() {
        subject.document.require_plain()?;
    }
    let text = &subject.document.bytes;
    let lines: Vec<&[u8]> = lines::split(&text[bom_length(text)..]).collect();
    let (mut numbers, mut numbered) = (FxHashMap::default(), Vec::with_capacity(4 * lines.len()));
    for line in &lines {
        let next = numbers.len() as u32;
        numbered.extend(token(*numbers.entry(without_ending(line)).or_insert(next)));
    }
    let (mut target, mut splices) =
        (Target { subject, lines, numbers, numbered, reached: 0, drift: 0 }, Vec::new());
    for (index, hunk) in hunks.iter().enumerate() {
        let numbered = |failure: Failure| {
            if hunks.len() > 1 { failure.within(format!("hunk {}", index + 1)) } else { failure }
        };
        let first = target.locate(hunk).map_err(numbered)?;
        splices.extend(target.changes(hunk, first));
    }
    Ok(splices)
}

/// Only the first byte has its top bit set, so tokens match only in step.
fn token(number: u32) -> [u8; 4] {
    [
        0x80 | (number >> 21) as u8,
        (number >> 14) as u8 & 0x7f,
        (number >> 7) as u8 & 0x7f,
        number as u8 & 0x7f,
    ]
}

impl Target<'_> {
    /// The index of the hunk's first line.
    fn locate(&mut self, hunk: &Hunk) -> Result<usize> {
        let mut old: Vec<&[u8]> = hunk.without(Sign::Added).collect();
        if let Some(first) = old.first_mut() {
            *first = &first[bom_length(first)..];
        }
        let mut from = if hunk.hint == Hint::None { 0 } else { self.reached };
        for (index, anchor) in hunk.anchors.iter().enumerate() {
            from = self.anchor(anchor, from, index == 0)?;
        }
        let first = if old.is_empty() {
            self.insertion_point(hunk, from)?
        } else {
            self.choose(hunk, &old, from)?
        };
        self.reached = first + old.len();
        if let Hint::Near(hint) = hunk.hint {
            self.drift = (first as isize).saturating_sub_unsigned(hint);
        }
        Ok(first)
    }

    fn anchor(&self, anchor: &[u8], from: usize, may_go_back: bool) -> Result<usize> {
        let order = || (from..self.lines.len()).chain(0..if may_go_back { from } else { 0 });
        let whole = order().find(|&index| self.lines[index].trim_ascii() == anchor);
        let is_start = |line: &[u8]| {
            line.find(anchor).is_some_and(|at| {
                line.get(at + anchor.len())
                    .is_none_or(|next| !next.is_ascii_alphanumeric() && *next != b'_')
            })
        };
        match whole.or_else(|| order().find(|&index| is_start(self.lines[index]))) {
            Some(index) => Ok(index),
            None => fail!(
                NOENT,
                "no line has `{}`, from the @@ line. {}",
                show_line(anchor),
                nearest::describe(self.subject, anchor, false)
            ),
        }
    }

    fn insertion_point(&self, hunk: &Hunk, anchor: usize) -> Result<usize> {
        match hunk.hint {
            _ if self.lines.is_empty() => Ok(0),
            Hint::Near(line) if line <= self.lines.len() => Ok(line),
            Hint::Near(line) => {
                fail!(INVAL, "line {line} is past the end; the file has {} lines", self.lines.len())
            }
            _ if hunk.at_end => Ok(self.lines.len()),
            _ if !hunk.anchors.is_empty() => Ok(anchor + 1),
            _ => fail!(INVAL, "it only adds lines and does not say where; give a line of context"),
        }
    }

    fn choose(&self, hunk: &Hunk, old: &[&[u8]], from: usize) -> Result<usize> {
        let mut fits = self.fits(old);
        let ends_file = |first: &usize| first + old.len() == self.lines.len();
        if fits.iter().any(ends_file) && hunk.at_end {
            fits.retain(ends_file);
        } else if hunk.lines.iter().any(|(_, line)| !line.ends_with(b"\n")) {
            fits.clear();
        }
        if fits.last().is_some_and(|last| *last >= from) && hunk.hint == Hint::InOrder
            || !hunk.anchors.is_empty()
        {
            fits.retain(|first| *first >= from);
        }
        if let Hint::Near(hint) = hunk.hint {
            let goal = if fits.contains(&hint) && self.drift == 0 {
                hint
            } else {
                hint.saturating_add_signed(self.drift)
            };
            let least = fits.iter().map(|first| first.abs_diff(goal)).min();
            fits.retain(|first| Some(first.abs_diff(goal)) == least);
        }
        match fits[..] {
            [] if self.is_applied(hunk) => fail!(
                NOENT,
                "its old lines are not in the file, but its new lines are; it seems to be applied already"
            ),
            [] => fail!(
                NOENT,
                "its lines are not in the file. {}",
                nearest::describe(self.subject, &old.concat(), true)
            ),
            [only] => Ok(only),
            [first, ..] if !hunk.anchors.is_empty() => Ok(first),
            _ => {
                let starts = fits.iter().map(|first| self.subject.document.lines().after(*first));
                fail!(
                    INVAL,
                    "its lines are in {} places; add context to tell them apart:{}",
                    fits.len(),
                    places(self.subject, starts)
                )
            }
        }
    }

    /// Every place where the lines stand, whatever their endings.
    fn fits(&self, wanted: &[&[u8]]) -> Vec<usize> {
        let tokens: Option<Vec<[u8; 4]>> = wanted
            .iter()
            .map(|line| self.numbers.get(without_ending(line)).copied().map(token))
            .collect();
        let Some(tokens) = tokens.filter(|tokens| !tokens.is_empty()) else { return Vec::new() };
        let (finder, mut at, mut found) =
            (memchr::memmem::Finder::new(tokens.as_flattened()), 0, Vec::new());
        // Long hunks that overlap themselves would make this quadratic.
        let step = if tokens.len() > 64 { tokens.len() } else { 1 };
        while let Some(offset) = finder.find(&self.numbered[4 * at..]) {
            found.push(at + offset / 4);
            at += offset / 4 + step;
        }
        found
    }

    fn is_applied(&self, hunk: &Hunk) -> bool {
        let new: Vec<&[u8]> = hunk.without(Sign::Removed).collect();
        hunk.lines.iter().any(|(sign, _)| *sign == Sign::Added) && self.fits(&new).len() == 1
    }

    /// One splice for each run of changed lines, so that hunks may share context.
    fn changes(&self, hunk: &Hunk, first: usize) -> Vec<Splice> {
        let (document, mut line) = (self.subject.document, first);
        let has_bom = first == 0
            && hunk.without(Sign::Added).next().is_some_and(|line| line.starts_with(BOM));
        let span = |lines: Range<usize>| {
            let start = if has_bom && lines.start == 0 && !lines.is_empty() {
                0
            } else {
                document.lines().after(lines.start)
            };
            start..document.lines().after(lines.end)
        };
        // A hunk that has the file's very endings means its own too, as git takes it.
        let old: Vec<&[u8]> = hunk.without(Sign::Added).collect();
        let is_exact = hunk.hint != Hint::None
            && !old.is_empty()
            && old.concat() == document.bytes[span(first..first + old.len())];
        let is_lines = hunk.lines.iter().all(|(_, line)| line.ends_with(b"\n"));
        let mut splices = Vec::new();
        for run in hunk.lines.chunk_by(|a, b| (a.0 == Sign::Same) == (b.0 == Sign::Same)) {
            let covered =
                span(line..line + run.iter().filter(|(sign, _)| *sign != Sign::Added).count());
            line += run.iter().filter(|(sign, _)| *sign != Sign::Added).count();
            if run[0].0 != Sign::Same {
                let added: Vec<u8> = run
                    .iter()
                    .filter(|(sign, _)| *sign == Sign::Added)
                    .flat_map(|(_, text)| text)
                    .copied()
                    .collect();
                let text =
                    if is_exact { added } else { endings::fit(&document.bytes, &covered, &added) };
                splices.push(Splice { is_lines, ..Splice::new(covered, text) });
            }
        }
        splices
    }
}
