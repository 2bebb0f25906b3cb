//! Where lines and words stand in a file, so that finding a hunk does not cost a pass over it.

use std::cell::OnceCell;

use xxhash_rust::xxh3::xxh3_64;

use lensfs_text::lines::without_ending;
use lensfs_text::words::is_name_byte;
use lensfs_workspace::document::Document;

/// Of the polynomial hash that compares a run of lines in one step.
const BASE: u64 = 0x9e37_79b9_7f4a_7c15;

/// Each part is built when it is first needed. A hunk that is where it says needs none.
#[derive(Default)]
pub struct Tables {
    by_text: OnceCell<Postings>,
    by_word: OnceCell<Postings>,
    prefix_hashes: OnceCell<Vec<u64>>,
    block_ends: OnceCell<Vec<usize>>,
}

/// A file's lines. They count from 0, and the first is without the byte-order mark.
#[derive(Clone, Copy)]
pub struct LineTable<'a> {
    pub document: &'a Document,
    pub tables: &'a Tables,
}

/// The lines that have each key, in order. Keys are hashes, so a line may be there by chance.
struct Postings {
    keys: Vec<u64>,
    lines: Vec<usize>,
}

impl Postings {
    fn new(entries: impl Iterator<Item = (u64, usize)>) -> Postings {
        let mut entries: Vec<(u64, usize)> = entries.collect();
        entries.sort_unstable();
        entries.dedup();
        let (keys, lines) = entries.into_iter().unzip();
        Postings { keys, lines }
    }

    fn get(&self, text: &[u8]) -> &[usize] {
        let key = xxh3_64(text);
        &self.lines[self.keys.partition_point(|other| *other < key)
            ..self.keys.partition_point(|other| *other <= key)]
    }
}

/// The places where some lines stand, whatever their endings.
pub struct Fits<'a> {
    table: LineTable<'a>,
    wanted: &'a [&'a [u8]],
    /// Where the rarest of the wanted lines stands, and which of them it is.
    rarest: (&'a [usize], usize),
    hash: u64,
    shift: u64,
}

impl<'a> LineTable<'a> {
    pub fn count(self) -> usize {
        self.document.lines().count()
    }

    /// Without its ending.
    pub fn line(self, index: usize) -> &'a [u8] {
        #[cfg(test)]
        super::tests::note_work(1);
        without_ending(&self.document.bytes[self.document.lines().span(index + 1, index + 1)])
    }

    pub fn has_at(self, first: usize, wanted: &[&[u8]]) -> bool {
        first.saturating_add(wanted.len()) <= self.count()
            && wanted.iter().zip(first..).all(|(line, at)| without_ending(line) == self.line(at))
    }

    /// The lines that may be `text` but for trailing blanks.
    pub fn like(self, text: &[u8]) -> &'a [usize] {
        let entry = |index| (xxh3_64(self.line(index).trim_ascii_end()), index);
        let build = || Postings::new((0..self.count()).map(entry));
        self.tables.by_text.get_or_init(build).get(text.trim_ascii_end())
    }

    /// The lines that may hold all the words of `text`.
    pub fn with_words(self, text: &[u8]) -> &'a [usize] {
        let entries = |index| words(self.line(index)).map(move |word| (xxh3_64(word), index));
        let build = || Postings::new((0..self.count()).flat_map(entries));
        let by_word = self.tables.by_word.get_or_init(build);
        words(text).map(|word| by_word.get(word)).min_by_key(|lines| lines.len()).unwrap_or(&[])
    }

    /// The first line after this one that is not indented under it.
    pub fn block_end(self, line: usize) -> usize {
        let build = || {
            let (mut ends, mut open) = (vec![self.count(); self.count()], Vec::new());
            for (index, text) in (0..self.count()).map(|index| (index, self.line(index))) {
                // These carry a declaration on at its own depth.
                if matches!(text.trim_ascii(), [] | [b'{' | b')' | b'#', ..] | b"where") {
                    continue;
                }
                while let Some((above, _)) = open.pop_if(|(_, depth)| *depth >= indent(text)) {
                    ends[above] = index;
                }
                open.push((index, indent(text)));
            }
            ends
        };
        self.tables.block_ends.get_or_init(build)[line]
    }

    pub fn fits(self, wanted: &'a [&'a [u8]]) -> Fits<'a> {
        let places = wanted.iter().map(|line| self.like(line)).zip(0..);
        Fits {
            table: self,
            wanted,
            rarest: places.min_by_key(|(lines, _)| lines.len()).unwrap_or((&[], 0)),
            hash: wanted.iter().fold(0, |hash, line| extend(hash, without_ending(line))),
            shift: BASE.wrapping_pow(wanted.len() as u32),
        }
    }

    fn prefix_hashes(self) -> &'a [u64] {
        self.tables.prefix_hashes.get_or_init(|| {
            let mut hashes = vec![0];
            (0..self.count()).for_each(|at| hashes.push(extend(hashes[at], self.line(at))));
            hashes
        })
    }
}

impl Fits<'_> {
    /// The places that start at `from` or later, nearest first.
    pub fn from(&self, from: usize) -> impl Iterator<Item = usize> {
        self.likely_from(from).filter(|first| self.table.has_at(*first, self.wanted))
    }

    /// As [`Fits::from`], by hashes alone. That will do for a message.
    pub fn likely_from(&self, from: usize) -> impl Iterator<Item = usize> {
        self.split(from).1.iter().filter_map(|line| self.likely(*line))
    }

    /// The nearest place that starts above `line`, by at most `reach` lines.
    pub fn above(&self, line: usize, reach: usize) -> Option<usize> {
        let lowest = line.saturating_sub(reach).saturating_add(self.rarest.1);
        let lines = self.split(line).0.iter().rev().take_while(|line| **line >= lowest);
        lines.filter_map(|line| self.likely(*line)).find(|at| self.table.has_at(*at, self.wanted))
    }

    fn split(&self, first: usize) -> (&[usize], &[usize]) {
        let (lines, offset) = self.rarest;
        lines.split_at(lines.partition_point(|line| *line < first.saturating_add(offset)))
    }

    fn likely(&self, rarest_at: usize) -> Option<usize> {
        #[cfg(test)]
        super::tests::note_work(1);
        let (first, hashes) = (rarest_at.checked_sub(self.rarest.1)?, self.table.prefix_hashes());
        let end = hashes.get(first + self.wanted.len())?;
        (end.wrapping_sub(hashes[first].wrapping_mul(self.shift)) == self.hash).then_some(first)
    }
}

fn extend(hash: u64, line: &[u8]) -> u64 {
    hash.wrapping_mul(BASE).wrapping_add(xxh3_64(line))
}

pub fn indent(line: &[u8]) -> usize {
    line.len() - line.trim_ascii_start().len()
}

/// The empty word comes first, so that every text has one.
fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let words = text.split(|byte| !is_name_byte(byte)).filter(|word| !word.is_empty());
    std::iter::once(&b""[..]).chain(words)
}
