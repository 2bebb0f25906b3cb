//! The tags of a page or a component. The words of its expressions count as uses.

use std::ops::Range;

use lensfs_text::lines::bom_length;
use lensfs_text::words::is_word_byte;
use memchr::memmem;

use super::Markup;
use crate::parsed::{Parsed, Remark};
use crate::scanners::lexer::{Blocks, Lexer, Lexicon, Literal, skip};

const SCRIPT: Lexicon = Lexicon {
    line_comments: &["//"],
    block_comments: Blocks::Flat,
    word_marks: b"",
    operators: b"",
    literal: script_literal,
};

fn script_literal(text: &[u8], at: usize) -> Option<Literal> {
    let rest = &text[at..];
    let starts_value = || text[..at].trim_ascii_end().last().is_some_and(|it| b"(,=".contains(it));
    match rest {
        [b'`', ..] => {
            Some(Literal { hole: "${", is_one_line: false, ..Literal::string(rest, b"`")? })
        }
        [b'/', next, ..] if !b"/*".contains(next) && starts_value() => Literal::string(rest, b"/"),
        _ => Literal::string(rest, b"\"'"),
    }
}

pub struct Tag {
    /// In HTML, in lower case.
    pub name: String,
    pub name_span: Range<usize>,
    pub span: Range<usize>,
    pub is_end: bool,
    /// Whether it ends with `/>`.
    pub is_empty: bool,
    attributes: Vec<[Range<usize>; 2]>,
}

pub struct Tags<'a> {
    pub text: &'a [u8],
    pub markup: Markup,
    pub parsed: Parsed,
    at: usize,
}

impl<'a> Tags<'a> {
    pub fn new(text: &'a [u8], markup: Markup) -> Tags<'a> {
        Tags { text, markup, parsed: Parsed::default(), at: bom_length(text) }
    }

    /// Its value, without quotes.
    pub fn attribute(&self, tag: &Tag, name: &str) -> Option<Range<usize>> {
        let is_it =
            |key: &Range<usize>| self.text[key.clone()].eq_ignore_ascii_case(name.as_bytes());
        Some(tag.attributes.iter().find(|[key, _]| is_it(key))?[1].clone())
    }

    pub fn value(&self, tag: &Tag, name: &str) -> Option<&'a [u8]> {
        Some(&self.text[self.attribute(tag, name)?])
    }

    /// Goes up to the end tag of an element that holds no tags.
    pub fn pass_text(&mut self, name: &str) -> Range<usize> {
        let (start, rest) = (self.at, &self.text[self.at..]);
        let is_end = |at: &usize| {
            rest[at + 2..]
                .get(..name.len())
                .is_some_and(|it| it.eq_ignore_ascii_case(name.as_bytes()))
        };
        self.at += memmem::find_iter(rest, "</").find(is_end).unwrap_or(rest.len());
        start..self.at
    }

    /// Goes past `closer`. Without one, the rest of the file is lost.
    fn pass(&mut self, closer: &str) {
        let found = memmem::find(&self.text[self.at..], closer.as_bytes());
        self.parsed.lost.extend(found.is_none().then_some(self.at..self.text.len()));
        self.at = found.map_or(self.text.len(), |at| self.at + at + closer.len());
    }

    fn add_words(&mut self, code: Range<usize>) {
        let mut lexer = Lexer::new(&self.text[..code.end], code.start, &SCRIPT);
        lexer.by_ref().for_each(drop);
        self.parsed.uses.words.append(&mut lexer.parsed.uses.words);
    }

    /// Goes past the expression or the template's directive that starts here, or else one byte.
    fn step(&mut self) {
        let (start, rest) = (self.at, &self.text[self.at..]);
        let within = |closer: &str| memmem::find(&rest[..rest.len().min(4000)], closer.as_bytes());
        let length = match (self.markup, rest) {
            (Markup::Svelte, [b'{', ..]) => {
                let mut lexer = Lexer::new(self.text, start + 1, &SCRIPT);
                lexer.close_hole();
                self.parsed.uses.words.append(&mut lexer.parsed.uses.words);
                self.parsed.lost.extend((!lexer.is_sound).then_some(start..lexer.at));
                Some(lexer.at - start)
            }
            (_, [b'{', b'{', ..]) => within("}}").map(|at| at + 2),
            (Markup::Html, [b'{', b'%', ..]) => within("%}").map(|at| at + 2),
            (Markup::Html, [b'<', b'%', ..]) => within("%>").map(|at| at + 2),
            (Markup::Html, [b'<', b'?', ..]) => within("?>").map(|at| at + 2),
            _ => None,
        };
        self.at += length.unwrap_or(1);
        if length.is_some() && self.markup != Markup::Svelte {
            self.add_words(start..self.at);
        }
    }

    fn pass_until(&mut self, ends: impl Fn(&[u8]) -> bool) -> Range<usize> {
        let start = self.at;
        while self.at < self.text.len() && !ends(&self.text[self.at..]) {
            self.step();
        }
        start..self.at
    }

    fn pass_blanks(&mut self) -> Option<u8> {
        self.at = skip(self.text, self.at, |byte| byte.is_ascii_whitespace());
        self.text.get(self.at).copied()
    }

    fn read_attribute(&mut self) -> [Range<usize>; 2] {
        let ends = |rest: &[u8]| {
            rest[0].is_ascii_whitespace() || rest[0] == b'>' || rest.starts_with(b"/>")
        };
        let key = self.pass_until(|rest| ends(rest) || rest[0] == b'=');
        let mut value = self.at..self.at;
        if self.pass_blanks() == Some(b'=') {
            self.at += 1;
            if let Some(quote @ (b'"' | b'\'')) = self.pass_blanks() {
                self.at += 1;
                value = self.pass_until(|rest| rest[0] == quote);
                self.at = self.text.len().min(self.at + 1);
            } else {
                value = self.pass_until(ends);
            }
        }
        match (self.markup, &self.text[key.clone()]) {
            (Markup::Svelte, name) if name.contains(&b':') => self.add_words(key.clone()),
            (Markup::Svelte, _) => {}
            (Markup::Vue, [b':', ..]) if value.is_empty() => self.add_words(key.clone()),
            (_, [b':' | b'@' | b'#', ..] | [b'v', b'-', ..] | [b'o', b'n', ..] | b"ref") => {
                self.add_words(value.clone())
            }
            _ => {}
        }
        [key, value]
    }

    fn read_tag(&mut self, is_end: bool) -> Tag {
        let (start, text) = (self.at, self.text);
        let name_start = start + 1 + usize::from(is_end);
        self.at = skip(text, name_start, |byte| is_word_byte(&byte) || b"-.:".contains(&byte));
        let (name_span, mut attributes) = (name_start..self.at, Vec::new());
        let mut name = String::from_utf8_lossy(&text[name_span.clone()]).into_owned();
        if self.markup == Markup::Html {
            name.make_ascii_lowercase();
        } else if name.contains('.') || text[name_start].is_ascii_uppercase() {
            self.add_words(name_span.clone());
        }
        while self.pass_blanks().is_some()
            && !matches!(text[self.at..], [b'>', ..] | [b'/', b'>', ..])
        {
            attributes.push(self.read_attribute());
        }
        let is_empty = text[self.at..].starts_with(b"/");
        self.pass(">");
        Tag { name, name_span, span: start..self.at, is_end, is_empty, attributes }
    }

    /// Svelte's `{#snippet name()}` and `{/snippet}`, as tags.
    fn read_snippet(&mut self, is_end: bool) -> Tag {
        let start = self.at;
        self.step();
        let text = &self.text[..self.at];
        let name = skip(text, text.len().min(start + "{#snippet".len()), |byte| byte == b' ');
        let (name_span, attributes) =
            (name..skip(text, name, |byte| is_word_byte(&byte)), Vec::new());
        let (name, span) = ("#snippet".into(), start..self.at);
        Tag { name, name_span, span, is_end, is_empty: false, attributes }
    }
}

impl Iterator for Tags<'_> {
    type Item = Tag;

    fn next(&mut self) -> Option<Tag> {
        loop {
            self.at += memchr::memchr2(b'<', b'{', &self.text[self.at..])?;
            let (start, rest) = (self.at, &self.text[self.at..]);
            match rest {
                [b'<', b'!', b'-', b'-', ..] => {
                    self.at += 2;
                    self.pass("-->");
                    self.parsed.add_comment(start..self.at, Remark::Comment);
                }
                [b'<', b'/', first, ..] if first.is_ascii_alphabetic() => {
                    return Some(self.read_tag(true));
                }
                [b'<', first, ..] if first.is_ascii_alphabetic() => {
                    return Some(self.read_tag(false));
                }
                [b'{', mark @ (b'#' | b'/'), word @ ..]
                    if self.markup == Markup::Svelte && word.starts_with(b"snippet") =>
                {
                    return Some(self.read_snippet(*mark == b'/'));
                }
                _ => self.step(),
            }
        }
    }
}
