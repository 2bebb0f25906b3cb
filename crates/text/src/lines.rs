//! Lines of bytes. They count from 1 and end at `\n`; a byte-order mark belongs to none.

use std::ops::Range;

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

/// What follows the first `count` lines.
pub fn skip(mut text: &[u8], mut count: usize) -> &[u8] {
    // Counting a block's lines is many times faster than finding each.
    while let Some((block, rest)) = text.split_at_checked(1024)
        && let Some(left @ 1..) = count.checked_sub(count_newlines(block))
    {
        (text, count) = (rest, left);
    }
    (0..count).fold(text, |rest, _| &rest[line_end(rest, 0)..])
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn skipping_lines_agrees_with_splitting_them() {
        let lines = (0..90).map(|at| "x".repeat(at * at % 1500) + "\n");
        let text = lines.collect::<String>() + "unended";
        for count in 0..93 {
            let rest: Vec<u8> = split(text.as_bytes()).skip(count).flatten().copied().collect();
            assert_eq!(skip(text.as_bytes(), count), rest, "{count}");
        }
    }
}
