//! Whether a hunk depends on the changes that its step already holds for a file.
//!
//! Beginning a step costs a pass over the file, so it is put off while that changes no result.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use xxhash_rust::xxh3::xxh3_64;

use super::splice::Splice;
use super::{PlannedFile, hunks};
use crate::operation::{Hunk, LineSign};
use lensfs_text::lines::{self, bom_length};

#[derive(Default)]
pub struct Pending {
    /// How many of the step's splices are noted here.
    noted: usize,
    /// The end of each span, by its start.
    spans: BTreeMap<usize, usize>,
    added_lines: FxHashSet<u64>,
}

fn hash(line: &[u8]) -> u64 {
    xxh3_64(line[bom_length(line)..].trim_ascii_end())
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

    /// Whether the hunk has one place, the same before and after the changes: it holds or is
    /// anchored at a line that is in the file once and that they do not add, and none of them
    /// touches it or the way from that anchor.
    pub fn leaves_alone(&self, subject: PlannedFile<'_>, hunk: &Hunk) -> bool {
        let (table, old) = (subject.lines(), hunks::side(hunk, LineSign::Added));
        let unique = |line: &[u8]| match table.like(line) {
            [only] if !self.added_lines.contains(&hash(line)) => Some(*only),
            _ => None,
        };
        let by_own_line = || {
            let mut lines = old.iter().enumerate();
            let first = lines.find_map(|(offset, line)| unique(line)?.checked_sub(offset))?;
            table.has_at(first, &old).then_some((first, first))
        };
        let by_anchor = || match &hunk.anchors[..] {
            [anchor] if !old.is_empty() && !hunk.at_end => {
                let line = unique(anchor)?;
                let first = table.fits(&old).from(line).next()?;
                (first > line || hunk.lines[0].0 == LineSign::Same).then_some((line, first))
            }
            _ => None,
        };
        by_own_line().or_else(by_anchor).is_some_and(|(top, first)| {
            let span = subject.document.lines().span(top + 1, first + old.len());
            self.spans.range(..=span.end).next_back().is_none_or(|(_, end)| *end < span.start)
        })
    }

    /// Whether each line that the hunk replaces is in the file, or is added by the changes.
    pub fn may_supply(&self, subject: PlannedFile<'_>, hunk: &Hunk) -> bool {
        let is_known = |line: &&[u8]| {
            self.added_lines.contains(&hash(line))
                || subject.lines().fits(&[line]).from(0).next().is_some()
        };
        hunks::side(hunk, LineSign::Added).iter().all(is_known)
            || hunk.other_reading.as_ref().is_some_and(|other| self.may_supply(subject, other))
    }
}
