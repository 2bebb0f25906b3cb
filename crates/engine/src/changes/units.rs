//! A file as a tree of the symbols that a review lists, so that each line has one owner.

use std::ops::Range;
use std::sync::Arc;

use bstr::ByteSlice;
use lensfs_syntax::{LanguageFamily, SymbolKind};
use rustc_hash::FxHashSet;

use super::hunks::line_of;
use super::tokens::tokens;
use lensfs_text::lines::line_start;
use lensfs_text::scan::show;
use lensfs_text::words::is_name_byte;
use lensfs_workspace::budget::Budget;
use lensfs_workspace::document::Document;
use lensfs_workspace::limits::PARSE_TIME;
use lensfs_workspace::outline::{Outline, Symbol};

const DIRECTIVES: [&str; 14] = [
    "go:",
    "+build",
    "export ",
    "cgo ",
    "include ",
    "<reference",
    "@ts-",
    "@jsx",
    "eslint-",
    "type:",
    "noqa",
    "nosec",
    "coding",
    "frozen_string_literal",
];

/// How deep a change goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extent {
    Nothing,
    Layout,
    Comments,
    Code,
}

/// One version of a file.
#[derive(Clone, Copy)]
pub struct FileText<'a> {
    pub document: &'a Arc<Document>,
    pub outline: Option<&'a Outline>,
}

/// A symbol that has its lines to itself and lies in no function, or the file itself.
pub struct Unit<'a> {
    pub file: usize,
    pub text: FileText<'a>,
    /// `None` for the file.
    pub symbol: Option<&'a Symbol>,
    pub parent: Option<usize>,
    pub children: Vec<usize>,
    /// Counted from 0.
    pub lines: Range<usize>,
    pub qualified: String,
}

/// What a unit is made of, in order.
#[derive(Clone, Copy)]
pub enum UnitRow {
    Line(usize),
    Child(usize),
}

/// Adds the file, then its symbols, but for those that are `merged` into their holders. Gives the
/// symbols that would be units if they had lines of their own.
pub fn add_units<'a>(
    units: &mut Vec<Unit<'a>>,
    file: usize,
    text: FileText<'a>,
    merged: &FxHashSet<&str>,
) -> Vec<&'a Symbol> {
    let mut crowded = Vec::new();
    let (root, lines) = (units.len(), text.document.lines());
    let unit = |symbol, parent, lines, qualified| Unit {
        file,
        text,
        symbol,
        parent,
        children: Vec::new(),
        lines,
        qualified,
    };
    units.push(unit(None, None, 0..lines.count(), String::new()));
    // For each symbol, the unit that may hold others under it, and what their names start with.
    let mut holders: Vec<Option<(usize, String)>> = Vec::new();
    for symbol in text.outline.iter().flat_map(|outline| &outline.symbols) {
        let (first, last) = lines.lines_of(&symbol.span);
        let holder = symbol.parent.map_or(Some((root, String::new())), |at| holders[at].clone());
        let holder = holder.filter(|(parent, _)| {
            let parent = &units[*parent];
            let taken = parent.children.last().map(|sibling| units[*sibling].lines.end);
            let free = taken.unwrap_or(parent.lines.start + usize::from(parent.symbol.is_some()));
            let has_own_lines = symbol.is_whole_lines || first < last;
            let fits = has_own_lines && free < first && last <= parent.lines.end;
            crowded.extend((!fits).then_some(symbol));
            fits && !merged.contains(&*symbol.address)
        });
        holders.push(holder.and_then(|(parent, prefix)| {
            let index = units.len();
            units[parent].children.push(index);
            units.push(unit(
                Some(symbol),
                Some(parent),
                first - 1..last,
                prefix.clone() + &symbol.name,
            ));
            let own = symbol.prefix.as_ref().unwrap_or(&symbol.name);
            (symbol.kind != SymbolKind::Fn).then(|| (index, format!("{prefix}{own}.")))
        }));
    }
    crowded
}

impl<'a> FileText<'a> {
    pub fn line(self, index: usize) -> &'a [u8] {
        line_of(self.document, self.document.text(), index)
    }

    pub fn bytes_of(self, lines: &Range<usize>) -> Range<usize> {
        self.document.lines().after(lines.start)..self.document.lines().after(lines.end)
    }

    /// The code in those spans, and apart from it the words of their comments.
    fn split(self, spans: &[Range<usize>]) -> (Vec<u8>, Vec<&'a [u8]>) {
        let (text, mut code, mut words) = (self.document.text(), Vec::new(), Vec::new());
        let comments = self.outline.map_or(&[][..], |outline| &outline.comments);
        for span in spans {
            let mut at = span.start;
            let after = &comments[comments.partition_point(|comment| comment.end <= span.start)..];
            for comment in after.iter().take_while(|comment| comment.start < span.end) {
                let (start, end) = (comment.start.max(at), comment.end.clamp(at, span.end));
                if is_remark(&text[start..end]) {
                    code.extend(&text[at..start]);
                    code.push(if text[start..end].contains(&b'\n') { b'\n' } else { b' ' });
                    words.extend(text[start..end].fields().filter(|word| !is_comment_mark(word)));
                    at = end;
                }
            }
            code.extend(&text[at..span.end]);
        }
        (code, words)
    }

    /// Each comment in those spans that a tool obeys, exactly and with what it applies to.
    fn directives(self, spans: &[Range<usize>]) -> Vec<(&'a [u8], Vec<u8>)> {
        let (text, lines) = (self.document.text(), self.document.lines());
        let comments = self.outline.map_or(&[][..], |outline| &outline.comments);
        let language = self.document.language.map_or("", |it| it.name);
        // The comments above it are C.
        let cgo = (language == "go").then(|| text.find("import \"C\"")).flatten().unwrap_or(0);
        let mut found = Vec::new();
        for span in spans {
            let after = &comments[comments.partition_point(|comment| comment.end <= span.start)..];
            for comment in after.iter().take_while(|comment| comment.start < span.end) {
                let own = &text[comment.clone()];
                if is_remark(own) && comment.start >= cgo {
                    continue;
                }
                let (before, rest) =
                    (&text[line_start(text, comment.start)..comment.start], &text[comment.end..]);
                let is_alone = before.trim_ascii().is_empty();
                let subject =
                    if is_alone { rest.lines().nth(1).unwrap_or_default() } else { before };
                let subject = match own.starts_with(b"#!") || own.contains_str("coding") {
                    // These count only in the first lines, and the kernel does not drop a `\r`.
                    true => vec![
                        lines.line_at(comment.start).min(3) as u8,
                        u8::from(own.starts_with(b"#!") && rest.starts_with(b"\r")),
                    ],
                    // Its first word tells which statement follows.
                    false if language == "go" => subject.fields().next().unwrap_or_default().into(),
                    false => subject.iter().copied().filter(is_name_byte).collect(),
                };
                found.push((own, subject));
            }
            let has_returns = language == "shell" && text[span.clone()].contains_str("\r\n");
            found.extend(has_returns.then(|| (&b"\r"[..], Vec::new())));
        }
        found.dedup();
        found
    }

    /// Equal tokens may still make another tree, or none. What cannot be parsed now proves nothing.
    fn parses_like(
        self,
        spans: &[Range<usize>],
        new: FileText<'_>,
        new_spans: &[Range<usize>],
    ) -> bool {
        let budget = Budget::of(PARSE_TIME);
        let parse = |text: FileText<'_>, spans: &[Range<usize>]| {
            let uses = text.document.uses_within(&budget).ok()?;
            let validity = text.document.validity_within(&budget).ok()?;
            let shape: Vec<u32> = spans.iter().flat_map(|span| uses.shape_of(span)).collect();
            Some((shape, validity.errors.len(), validity.broken_rule.is_some()))
        };
        self.outline.is_none()
            || parse(self, spans).is_some_and(|old| Some(old) == parse(new, new_spans))
    }

    /// How those spans of this differ from those of `new`, given that they do.
    pub fn extent(
        self,
        spans: &[Range<usize>],
        new: FileText<'_>,
        new_spans: &[Range<usize>],
    ) -> Extent {
        let ((old_code, old_words), (new_code, new_words)) =
            (self.split(spans), new.split(new_spans));
        let language = |text: FileText<'_>| text.outline.and(text.document.language);
        if tokens(&old_code, language(self)) != tokens(&new_code, language(new))
            || self.directives(spans) != new.directives(new_spans)
            || !self.parses_like(spans, new, new_spans)
        {
            Extent::Code
        } else if old_words != new_words {
            Extent::Comments
        } else {
            Extent::Layout
        }
    }
}

/// A comment that a tool obeys, or that has hidden characters, counts as code.
fn is_remark(comment: &[u8]) -> bool {
    let words = comment.trim_start_with(|it| matches!(it, '/' | '*' | '#' | '-' | ' ' | '\t'));
    !comment.starts_with(b"#!")
        && !DIRECTIVES.iter().any(|start| words.starts_with(start.as_bytes()))
        && comment.lines().all(|line| show(line).as_bytes() == line)
}

fn is_comment_mark(word: &[u8]) -> bool {
    matches!(word, b"//" | b"///" | b"//!" | b"#" | b"*" | b"--")
}

impl<'a> Unit<'a> {
    pub fn bytes(&self) -> &'a [u8] {
        &self.text.document.text()[self.text.bytes_of(&self.lines)]
    }

    /// Its children and its own lines, but for the blank ones that set a child apart.
    pub fn rows(&self, units: &[Unit<'_>]) -> Vec<UnitRow> {
        let is_blank = |line: &usize| self.text.line(*line).trim_ascii().is_empty();
        let (mut rows, mut start) = (Vec::new(), self.lines.start);
        for &child in &self.children {
            let lines = &units[child].lines;
            let blank_above = (start..lines.start).rev().take_while(is_blank).count();
            rows.extend((start..lines.start - blank_above).map(UnitRow::Line));
            rows.push(UnitRow::Child(child));
            start = lines.end + (lines.end..self.lines.end).take_while(is_blank).count();
        }
        rows.extend((start..self.lines.end).map(UnitRow::Line));
        rows
    }

    /// In a language whose blocks it decides.
    pub fn indentation(&self) -> Option<usize> {
        let language = self.text.document.language.filter(|_| self.symbol.is_some())?;
        let line = self.text.line(self.lines.start);
        (language.family == LanguageFamily::Indented)
            .then(|| line.len() - line.trim_ascii_start().len())
    }

    /// Whether anything but its name differs before the body.
    pub fn has_other_signature(&self, new: &Unit<'_>) -> bool {
        use SymbolKind::{Const, Key, Property, Section, Table, Test, Var};
        let Some((old_symbol, new_symbol)) = self.symbol.zip(new.symbol) else { return false };
        let spans = |symbol: &Symbol| {
            let whole = symbol.signature_span();
            let within = |at: usize| at.clamp(whole.start, whole.end);
            [whole.start..within(symbol.name_span.start), within(symbol.name_span.end)..whole.end]
        };
        // A word in place of the name keeps what follows from being read as a value.
        let code = |unit: &Unit<'_>, symbol| {
            let [before, after] = spans(symbol).map(|span| unit.text.split(&[span]).0);
            // A variable's value is its body.
            let value =
                after.find_byte(b'=').filter(|_| matches!(new_symbol.kind, Const | Property | Var));
            [&before[..], b" name", &after[..value.unwrap_or(after.len())]].concat()
        };
        let language = new.text.document.language;
        !matches!(new_symbol.kind, Key | Section | Table | Test)
            && tokens(&code(self, old_symbol), language) != tokens(&code(new, new_symbol), language)
    }
}
