//! Lines of bytes. They count from 1 and end at `\n`; a byte-order mark belongs to none.

use std::ops::Range;

use crate::failure::{Failure, Result, fail};

pub const BOM: &[u8] = b"\xEF\xBB\xBF";

pub fn bom_length(text: &[u8]) -> usize {
    if text.starts_with(BOM) { BOM.len() } else { 0 }
}

pub fn line_start(text: &[u8], at: usize) -> usize {
    memchr::memrchr(b'\n', &text[..at]).map_or(bom_length(text).min(at), |newline| newline + 1)
}

/// The offset just past the line's `\n`.
pub fn line_end(text: &[u8], at: usize) -> usize {
    memchr::memchr(b'\n', &text[at..]).map_or(text.len(), |newline| at + newline + 1)
}

pub fn without_ending(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\n").map_or(line, |line| line.strip_suffix(b"\r").unwrap_or(line))
}

pub fn count_newlines(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count()
}

/// The lines of `text`, each with its ending.
pub fn split(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let line;
        (line, text) = text.split_at(line_end(text, 0));
        (!line.is_empty()).then_some(line)
    })
}

/// How many bytes two texts share at their start, and then at their end.
pub fn common_ends(old: &[u8], new: &[u8]) -> (usize, usize) {
    const STEP: usize = 256;
    let whole =
        old.chunks_exact(STEP).zip(new.chunks_exact(STEP)).take_while(|(a, b)| a == b).count()
            * STEP;
    let prefix = whole + old[whole..].iter().zip(&new[whole..]).take_while(|(a, b)| a == b).count();
    let (old, new) = (&old[prefix..], &new[prefix..]);
    let whole =
        old.rchunks_exact(STEP).zip(new.rchunks_exact(STEP)).take_while(|(a, b)| a == b).count()
            * STEP;
    let rest = old[..old.len() - whole].iter().rev().zip(new[..new.len() - whole].iter().rev());
    (prefix, whole + rest.take_while(|(a, b)| a == b).count())
}

/// Where each line starts, then where the last one ends. Files are limited to well under 4 GiB.
pub struct LineIndex(Vec<u32>);

impl LineIndex {
    pub fn new(text: &[u8]) -> LineIndex {
        let mut starts = vec![bom_length(text) as u32];
        starts.extend(memchr::memchr_iter(b'\n', text).map(|newline| newline as u32 + 1));
        if starts.last() != Some(&(text.len() as u32)) {
            starts.push(text.len() as u32);
        }
        LineIndex(starts)
    }

    pub fn count(&self) -> usize {
        self.0.len() - 1
    }

    /// The bytes of lines `first` to `last`, which must exist.
    pub fn span(&self, first: usize, last: usize) -> Range<usize> {
        self.0[first - 1] as usize..self.0[last] as usize
    }

    /// The offset after `count` whole lines.
    pub fn after(&self, count: usize) -> usize {
        self.0[count] as usize
    }

    pub fn line_at(&self, offset: usize) -> usize {
        self.0.partition_point(|&start| start as usize <= offset).clamp(1, self.count().max(1))
    }

    /// The first and last line that a span touches.
    pub fn lines_of(&self, span: &Range<usize>) -> (usize, usize) {
        (self.line_at(span.start), self.line_at(span.end.saturating_sub(1).max(span.start)))
    }
}

/// `A-B`, `A` or `A-`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LineRange {
    pub first: usize,
    pub last: Option<usize>,
}

impl LineRange {
    pub fn parse(text: &str) -> Result<LineRange> {
        let number = |digits: &str| {
            let plain = digits.bytes().all(|byte| byte.is_ascii_digit());
            digits.parse::<usize>().ok().filter(|_| plain).ok_or_else(|| {
                Failure::invalid(format!("`{text}` is not a line range; write 10-20, 10 or 10-"))
            })
        };
        let (first, last) = match text.split_once('-') {
            None => (number(text)?, Some(number(text)?)),
            Some((first, "")) => (number(first)?, None),
            Some((first, last)) => (number(first)?, Some(number(last)?)),
        };
        if first == 0 {
            fail!(INVAL, "there is no line 0; lines count from 1");
        }
        if last.is_some_and(|last| last < first) {
            fail!(INVAL, "the range {text} is empty; it ends before it starts");
        }
        Ok(LineRange { first, last })
    }

    /// The span to read, which stops at the last line.
    pub fn clamped(self, lines: &LineIndex) -> Result<Range<usize>> {
        let count = lines.count();
        match self.first {
            1 if count == 0 && self.last.is_none() => Ok(lines.after(0)..lines.after(0)),
            first if first > count => {
                fail!(INVAL, "line {first} is past the end; the file has {count} lines")
            }
            first => Ok(lines.span(first, self.last.map_or(count, |last| last.min(count)))),
        }
    }

    /// The span to change, all of which must exist.
    pub fn exact(self, lines: &LineIndex) -> Result<Range<usize>> {
        let (span, count) = (self.clamped(lines)?, lines.count());
        match self.last {
            Some(last) if last > count => {
                fail!(
                    INVAL,
                    "line {last} is past the end; the file has {count} lines ({}- reaches the end)",
                    self.first
                )
            }
            _ => Ok(span),
        }
    }
}
