//! Whether a hunk depends on the changes that its step already holds for a file.
//!
//! Beginning a step costs a pass over the file, so it is put off while that changes no result.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use xxhash_rust::xxh3::xxh3_64;

use super::splice::Splice;
use super::{Subject, hunks};
use crate::edit::operation::{Hunk, Sign};
use crate::lines::{self, bom_length, without_ending};

#[derive(Default)]
pub struct Pending {
    /// How many of the step's splices are noted here.
    noted: usize,
    /// The end of each span, by its start.
    spans: BTreeMap<usize, usize>,
    added_lines: FxHashSet<u64>,
}

fn hash(line: &[u8]) -> u64 {
    xxh3_64(without_ending(&line[bom_length(line)..]))
}

impl Pending {
    /// `splices` are all that the step has for the file so far.
    pub fn catch_up(&mut self, splices: &[Splice]) {
        for splice in &splices[self.noted..] {
            let end = self.spans.entry(splice.span.start).or_default();
            *end = splice.span.end.max(*end);
            self.added_lines.extend(lines::split(&splice.text).map(hash));
        }
        self.noted = splices.len();
    }

    /// Whether the hunk has one place, the same before and after the changes: it holds a line that
    /// is in the file once and that they do not add, and none of them touches it.
    pub fn leaves_alone(&self, subject: Subject<'_>, hunk: &Hunk) -> bool {
        let (table, old) = (subject.lines(), hunks::side(hunk, Sign::Added));
        let first = old.iter().enumerate().find_map(|(offset, line)| match table.like(line) {
            [only] if !self.added_lines.contains(&hash(line)) => only.checked_sub(offset),
            _ => None,
        });
        first.filter(|first| table.has_at(*first, &old)).is_some_and(|first| {
            let span = subject.document.lines().span(first + 1, first + old.len());
            self.spans.range(..=span.end).next_back().is_none_or(|(_, end)| *end < span.start)
        })
    }

    /// Whether each line that the hunk replaces is in the file, or is added by the changes.
    pub fn may_supply(&self, subject: Subject<'_>, hunk: &Hunk) -> bool {
        let is_known = |line: &&[u8]| {
            self.added_lines.contains(&hash(line))
                || subject.lines().fits(&[line]).from(0).next().is_some()
        };
        hunks::side(hunk, Sign::Added).iter().all(is_known)
            || hunk.other_reading.as_ref().is_some_and(|other| self.may_supply(subject, other))
    }
}
