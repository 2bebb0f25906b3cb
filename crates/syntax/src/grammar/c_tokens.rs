//! Enough of the tokens of C, C++ and C# to find their directives and macros.

use std::ops::Range;

use lensfs_text::lines::{bom_length, line_end};
use lensfs_text::words::is_name_byte;
use memchr::memmem;

#[derive(Clone, Copy, PartialEq)]
pub enum CTokenKind {
    Word,
    String,
    /// From its `#` to the end of its last code.
    Directive,
    /// A number, or one byte of punctuation.
    Other,
}

#[derive(Clone)]
pub struct CToken<'a> {
    pub kind: CTokenKind,
    pub span: Range<usize>,
    pub text: &'a [u8],
    pub starts_line: bool,
}

impl<'a> CToken<'a> {
    /// A directive's name, and what follows it.
    pub fn directive(&self) -> (&'a [u8], &'a [u8]) {
        let rest = self.text[1..].trim_ascii_start();
        let (name, rest) = rest.split_at(word_length(rest));
        (name, rest.trim_ascii_start())
    }
}

pub fn word_length(text: &[u8]) -> usize {
    text.iter().take_while(|byte| is_name_byte(byte)).count()
}

/// Comments are left out.
pub fn tokens(text: &[u8]) -> Vec<CToken<'_>> {
    let (mut found, mut at) = (Vec::<CToken<'_>>::new(), bom_length(text));
    let (mut starts_line, mut is_in_directive) = (true, false);
    while at < text.len() {
        let (rest, start) = (&text[at..], at);
        let (kind, length) = match rest {
            [b'\n', ..] => {
                (starts_line, is_in_directive) = (true, false);
                (None, 1)
            }
            [b'\\', b'\n', ..] => (None, 2),
            [b'\\', b'\r', b'\n', ..] => (None, 3),
            [b'/', b'/', ..] => (None, memchr::memchr(b'\n', rest).unwrap_or(rest.len())),
            [b'/', b'*', inside @ ..] => {
                (None, memmem::find(inside, b"*/").map_or(2, |end| end + 4))
            }
            [b'#', ..] if starts_line => (Some(CTokenKind::Directive), 1),
            [byte, ..] if byte.is_ascii_whitespace() => (None, 1),
            _ => match string_length(rest) {
                Some(length) => (Some(CTokenKind::String), length),
                None if rest[0].is_ascii_digit() => (Some(CTokenKind::Other), word_length(rest)),
                None if word_length(rest) > 0 => (Some(CTokenKind::Word), word_length(rest)),
                None => (Some(CTokenKind::Other), 1),
            },
        };
        at += length;
        let Some(kind) = kind else { continue };
        match found.last_mut().filter(|_| is_in_directive) {
            Some(directive) => {
                (directive.span.end, directive.text) = (at, &text[directive.span.start..at])
            }
            None => {
                found.push(CToken { kind, span: start..at, text: &text[start..at], starts_line })
            }
        }
        is_in_directive |= kind == CTokenKind::Directive;
        starts_line = false;
    }
    found
}

fn string_length(text: &[u8]) -> Option<usize> {
    let until =
        |from: usize, end: &[u8]| Some(from + memmem::find(&text[from..], end)? + end.len());
    match text {
        [b'"', b'"', b'"', ..] => until(3, b"\"\"\""),
        [b'@', b'"', ..] => until(2, b"\""),
        [b'R', b'"', rest @ ..] => {
            let mark = &rest[..rest.iter().take(17).position(|byte| *byte == b'(')?];
            until(2, &[b")", mark, b"\""].concat())
        }
        [quote @ (b'"' | b'\''), ..] => {
            let mut at = 1;
            loop {
                match *text.get(at)? {
                    b'\n' => return None,
                    b'\\' if text.get(at + 1) == Some(&b'\r') => at = line_end(text, at),
                    b'\\' => at += 2,
                    byte if byte == *quote => return Some(at + 1),
                    _ => at += 1,
                }
            }
        }
        _ => None,
    }
}
