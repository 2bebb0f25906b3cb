//! Cuts a text into words, literals and marks, by a description of its language.

use std::ops::Range;

use lensfs_text::lines::line_end;
use lensfs_text::words::is_word_byte;

use crate::parsed::{Parsed, Remark};

/// Of literals within each other's holes.
const DEEPEST: usize = 64;

pub struct Lexicon {
    pub line_comments: &'static [&'static str],
    pub block_comments: Blocks,
    /// What a word may hold besides letters, digits and `_`.
    pub word_marks: &'static [u8],
    /// The marks that run together into one token.
    pub operators: &'static [u8],
    /// The literal that starts at an offset. It is asked before all else.
    pub literal: fn(&[u8], usize) -> Option<Literal>,
}

/// How `/* */` behaves.
#[derive(Clone, Copy, PartialEq)]
pub enum Blocks {
    None,
    Flat,
    Nested,
}

#[derive(Default)]
pub struct Literal {
    /// The length of what opens it.
    pub opener: usize,
    pub closer: Vec<u8>,
    /// Whether a backslash takes the next byte.
    pub has_escapes: bool,
    /// What opens code within it, which runs to the matching `}`. With `${`, `$name` is code too.
    pub hole: &'static str,
    pub is_one_line: bool,
    /// Whether all its words count as uses.
    pub is_code: bool,
}

impl Literal {
    /// One whose length is known.
    pub fn of(opener: usize) -> Literal {
        Literal { opener, ..Literal::default() }
    }

    pub fn between(opener: usize, closer: &[u8]) -> Literal {
        Literal { opener, closer: closer.into(), ..Literal::default() }
    }

    /// A string in one of `quotes`, with escapes, on one line.
    pub fn string(rest: &[u8], quotes: &[u8]) -> Option<Literal> {
        let plain = Literal::between(1, &[*rest.first().filter(|first| quotes.contains(first))?]);
        Some(Literal { has_escapes: true, is_one_line: true, ..plain })
    }

    /// The same, or on many lines if the quote is tripled.
    pub fn long_string(rest: &[u8], quotes: &[u8]) -> Option<Literal> {
        let short = Literal::string(rest, quotes)?;
        let is_long = rest.starts_with(&[rest[0]; 3]);
        let long = || Literal { has_escapes: true, ..Literal::between(3, &rest[..3]) };
        Some(if is_long { long() } else { short })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum TokenKind {
    Word,
    Literal,
    Mark,
}

pub struct Lexer<'a> {
    pub text: &'a [u8],
    pub at: usize,
    /// Its comments and words so far.
    pub parsed: Parsed,
    /// Whether every literal and comment so far was closed.
    pub is_sound: bool,
    lexicon: &'static Lexicon,
    depth: usize,
}

/// The end of the run of bytes that starts at `from`.
pub fn skip(text: &[u8], from: usize, is_in: impl Fn(u8) -> bool) -> usize {
    from + text.get(from..).unwrap_or_default().iter().take_while(|byte| is_in(**byte)).count()
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a [u8], at: usize, lexicon: &'static Lexicon) -> Lexer<'a> {
        Lexer { text, at, parsed: Parsed::default(), is_sound: true, lexicon, depth: 0 }
    }

    /// Goes past the `}` that matches one just opened.
    pub fn close_hole(&mut self) {
        let mut open = 1;
        self.depth += 1;
        while open > 0
            && self.depth < DEEPEST
            && let Some((_, span)) = self.next()
        {
            open += i32::from(self.text[span.clone()] == *b"{");
            open -= i32::from(self.text[span] == *b"}");
        }
        self.depth -= 1;
        self.is_sound &= open == 0;
    }

    fn starts_comment(&self, at: usize) -> bool {
        let (rest, lexicon) = (&self.text[at..], self.lexicon);
        lexicon.line_comments.iter().any(|mark| rest.starts_with(mark.as_bytes()))
            || (lexicon.block_comments != Blocks::None && rest.starts_with(b"/*"))
    }

    fn pass_comment(&mut self) {
        let (start, mut open) = (self.at, 0);
        if !self.text[start..].starts_with(b"/*") {
            self.at = line_end(self.text, start);
        }
        while (self.at == start || open > 0) && self.at < self.text.len() {
            let may_open = open == 0 || self.lexicon.block_comments == Blocks::Nested;
            (open, self.at) = match self.text[self.at..] {
                [b'/', b'*', ..] if may_open => (open + 1, self.at + 2),
                [b'*', b'/', ..] => (open - 1, self.at + 2),
                _ => (open, self.at + 1),
            };
        }
        self.is_sound &= open == 0;
        self.parsed.add_comment(start..self.at, Remark::Doc);
    }

    fn pass_literal(&mut self, literal: &Literal) {
        let (text, start) = (self.text, self.at);
        self.at = text.len().min(start + literal.opener);
        while !text[self.at..].starts_with(&literal.closer) {
            let rest = &text[self.at..];
            match rest {
                [b'\\', b'\r', b'\n', ..] if literal.has_escapes => self.at += 3,
                [b'\\', _, ..] if literal.has_escapes => self.at += 2,
                [b'$', b'$', ..] if literal.hole == "${" => self.at += 2,
                _ if !literal.hole.is_empty() && rest.starts_with(literal.hole.as_bytes()) => {
                    self.at += literal.hole.len();
                    self.close_hole();
                }
                [b'$', first, ..] if literal.hole == "${" && is_word_byte(first) => {
                    let word = self.at + 1..skip(text, self.at + 1, |byte| is_word_byte(&byte));
                    self.at = word.end;
                    self.parsed.add_word(word);
                }
                [byte, ..] if *byte != b'\n' || !literal.is_one_line => self.at += 1,
                _ => {
                    self.is_sound = false;
                    return;
                }
            }
        }
        self.at += literal.closer.len();
        // In `""""`, the first quote is the string's last letter.
        if literal.closer == b"\"\"\"" && !literal.has_escapes {
            self.at = skip(text, self.at, |byte| byte == b'"');
        }
        if literal.is_code {
            self.parsed.add_unparsed(start..self.at);
        }
    }
}

impl Iterator for Lexer<'_> {
    type Item = (TokenKind, Range<usize>);

    fn next(&mut self) -> Option<Self::Item> {
        let (text, lexicon) = (self.text, self.lexicon);
        loop {
            let start = skip(text, self.at, |byte| byte.is_ascii_whitespace());
            self.at = start;
            let first = *text.get(start)?;
            let is_in_word = |byte: u8| is_word_byte(&byte) || lexicon.word_marks.contains(&byte);
            let kind = if let Some(literal) = (lexicon.literal)(text, start) {
                self.pass_literal(&literal);
                TokenKind::Literal
            } else if self.starts_comment(start) {
                self.pass_comment();
                continue;
            } else if is_in_word(first) {
                self.at = skip(text, start, is_in_word);
                self.parsed.add_word(start..self.at);
                TokenKind::Word
            } else {
                self.at += 1;
                while lexicon.operators.contains(&first)
                    && text.get(self.at).is_some_and(|next| lexicon.operators.contains(next))
                    && !self.starts_comment(self.at)
                    && (lexicon.literal)(text, self.at).is_none()
                {
                    self.at += 1;
                }
                TokenKind::Mark
            };
            return Some((kind, start..self.at));
        }
    }
}
