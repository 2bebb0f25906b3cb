//! Ranges of lines as users write them.

use std::ops::Range;

use crate::failure::{Failure, Result, fail};
use lensfs_text::lines::LineIndex;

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
                Failure::invalid(format!(
                    "`{text}` is not a line range; write 10-20, 10, 10- or -10"
                ))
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
