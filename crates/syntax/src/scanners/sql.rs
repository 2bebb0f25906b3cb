//! SQL in its common dialects: what `CREATE` and `ALTER TABLE` name, and a table's columns.

use std::sync::LazyLock;

use lensfs_text::lines::line_end;
use lensfs_text::words::is_word_byte;
use regex::bytes::Regex;

use super::lexer::{Blocks, Lexicon, Literal, TokenKind, skip};
use super::tokens::{TokenRun, Tokens};
use crate::facts::{Detail, SymbolKind};
use crate::parsed::Parsed;

const STANDARD: Lexicon = Lexicon {
    line_comments: &["--"],
    block_comments: Blocks::Nested,
    word_marks: b"@#",
    operators: b"",
    literal: standard_literal,
};
const MYSQL: Lexicon = Lexicon {
    line_comments: &["--", "#"],
    block_comments: Blocks::Flat,
    word_marks: b"@",
    operators: b"",
    literal: mysql_literal,
};
static IS_MYSQL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?im-u)^[ \t]*delimiter[ \t]+[^\s']|\) *engine *=|^create table (if not exists )?`",
    )
    .expect("a constant pattern")
});

const OBJECTS: [(&str, SymbolKind); 7] = [
    ("table", SymbolKind::Table),
    ("view", SymbolKind::View),
    ("index", SymbolKind::Index),
    ("function procedure proc package event", SymbolKind::Fn),
    ("trigger", SymbolKind::Trigger),
    ("type domain", SymbolKind::Type),
    ("sequence schema database extension policy rule aggregate role", SymbolKind::Object),
];
const QUALIFIERS: &str = "or replace alter temp temporary global local unlogged unique clustered \
    nonclustered materialized recursive virtual foreign external constraint fulltext spatial bitmap \
    editionable noneditionable force columnstore secure transient";
const CONSTRAINTS: &str = "constraint primary foreign unique check exclude like fulltext spatial";
/// A line that starts with one of these is no part of a plain statement above it.
const STARTERS: &str = "create grant revoke print exec use declare begin commit";

/// A line that starts with one of these is a statement, unless it follows one of `LEADS`.
const CHANGES: &str = "insert update delete merge truncate";
const LEADS: &str = "on for or before after of do also instead then as ,";
static DIRECTIVE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i-u)^--\s*(\+goose|\+migrate|migrate:|changeset|liquibase|rollback|atlas:)")
        .expect("a constant pattern")
});

fn standard_literal(text: &[u8], at: usize) -> Option<Literal> {
    let rest = &text[at..];
    let follows_word = text[..at].last().is_some_and(is_word_byte);
    match rest {
        [b'\'', ..] => Some(Literal::between(1, b"'")),
        [b'"' | b'`', ..] => Some(Literal { is_code: true, ..Literal::between(1, &rest[..1]) }),
        [b'e' | b'E', b'\'', ..] => {
            Some(Literal { has_escapes: true, ..Literal::between(2, b"'") })
        }
        [b'$', ..] if !follows_word => {
            let tag = rest
                .get(..=skip(rest, 1, |byte| is_word_byte(&byte)))
                .filter(|tag| tag.ends_with(b"$"))?;
            Some(Literal { is_code: true, ..Literal::between(tag.len(), tag) })
        }
        // A command to psql, and the rows that follow `COPY`.
        [b'\\', ..] => Some(Literal::of(rest[..line_end(rest, 0)].trim_ascii_end().len())),
        _ if rest.get(..6).is_some_and(|word| word.eq_ignore_ascii_case(b"stdin;")) => {
            Some(Literal::between(6, b"\n\\."))
        }
        _ => None,
    }
}

fn mysql_literal(text: &[u8], at: usize) -> Option<Literal> {
    match text[at] {
        b'`' => standard_literal(text, at),
        _ => Some(Literal { is_one_line: false, ..Literal::string(&text[at..], b"'\"")? }),
    }
}

struct Script<'a> {
    tokens: Tokens<'a>,
    /// What MySQL's `DELIMITER` has put in place of `;`.
    delimiter: Option<&'a [u8]>,
    /// Whether it has lines of `GO` or `/`, which are then what ends a routine.
    has_batches: bool,
}

pub fn scan(text: &[u8], _: Detail) -> Parsed {
    let [likely, other] =
        if IS_MYSQL.is_match(text) { [&MYSQL, &STANDARD] } else { [&STANDARD, &MYSQL] };
    let mut tokens = Tokens::new(text, likely);
    if !tokens.is_sound {
        tokens = Some(Tokens::new(text, other)).filter(|it| it.is_sound).unwrap_or(tokens);
    }
    // A migration tool's directive is about the file, and is no statement's doc.
    tokens.parsed.remarks.retain(|(span, _)| !DIRECTIVE.is_match(&text[span.clone()]));
    let mut script = Script { tokens, delimiter: None, has_batches: false };
    let mut rest = script.tokens.whole();
    script.has_batches = rest.clone().any(|at| script.ends_batch(at));
    while !rest.is_empty() {
        rest.start = script.statement(rest.clone()).max(rest.start + 1);
    }
    script.tokens.finish()
}

impl Script<'_> {
    fn is_any(&self, at: usize, words: &str) -> bool {
        let word = self.tokens.word(at);
        words.split(' ').any(|one| one.eq_ignore_ascii_case(word))
    }

    fn ends_batch(&self, at: usize) -> bool {
        let tokens = &self.tokens;
        tokens.starts_line(at)
            && (self.is_any(at, "go") || tokens.word(at) == "/" && tokens.indent(at) == 0)
            && (tokens.starts_line(at + 1) || tokens.word(at + 1) == ";")
    }

    /// Takes the first statement of a run, and gives its end.
    fn statement(&mut self, run: TokenRun) -> usize {
        let (first, text) = (run.start, self.tokens.text);
        if self.is_any(first, "delimiter") && self.tokens.starts_line(first) {
            let end = (first + 1..run.end).find(|&at| self.tokens.starts_line(at));
            let mark = &text[self.tokens.span(first + 1..end.unwrap_or(run.end))];
            self.delimiter = Some(mark).filter(|mark| !mark.is_empty() && *mark != b";");
            return end.unwrap_or(run.end);
        }
        let Some((kind, name)) = self.named(first) else { return self.tokens.past(first) };
        let is_routine = matches!(kind, SymbolKind::Fn | SymbolKind::Trigger)
            || self.is_any(name.start - 1, "body");
        let (end, is_sure) = match self.delimiter {
            Some(mark) => self.delimited_end(name.end..run.end, mark),
            None if is_routine => self.routine_end(name.end..run.end),
            None => self.plain_end(first, name.end..run.end),
        };
        if kind == SymbolKind::Table && self.tokens.word(name.end) == "(" {
            self.columns(self.tokens.inside(name.end));
        }
        let title = self.unquoted(name.clone());
        if let Some(found) = self.tokens.declare(kind, first..end, name) {
            (found.keyword, found.is_in_doubt) = (Some(title), !is_sure);
        }
        end
    }

    fn unquoted(&self, name: TokenRun) -> String {
        let written = lensfs_text::scan::show(&self.tokens.text[self.tokens.span(name)]);
        let words: Vec<&str> = written.split_whitespace().take(20).collect();
        words.join(" ").replace(['"', '`', '[', ']', '\''], "")
    }

    fn named(&self, first: usize) -> Option<(SymbolKind, TokenRun)> {
        let tokens = &self.tokens;
        let is_placed = tokens.starts_line(first) || tokens.before(first) == ";";
        if !is_placed || !self.is_any(first, "create alter") {
            return None;
        }
        let kind_at = |at| Some((at, OBJECTS.iter().find(|it| self.is_any(at, it.0))?.1));
        let qualifier = (first + 1..).find(|&at| !self.is_any(at, QUALIFIERS))?;
        // MySQL's options have values.
        let reach = if self.is_any(qualifier, "definer algorithm sql") { 20 } else { 1 };
        let (at, mut kind) = tokens.level(qualifier..qualifier + reach).find_map(kind_at)?;
        if self.is_any(first, "alter") && !matches!(kind, SymbolKind::Fn | SymbolKind::Trigger) {
            kind = (kind == SymbolKind::Table).then_some(SymbolKind::Alter)?;
        } else if self.is_any(first, "alter") && !self.has_batches {
            return None;
        }
        let mut start = at + 1;
        while self.is_any(start, "if not exists only concurrently body on trigger") {
            start += 1;
        }
        // A part may be pieced together, as `@schema@` and `${prefix}users` are.
        let mut end = tokens.past(start);
        while tokens.word(end) == "."
            || tokens.before(end) == "."
            || tokens.is_attached(end) && !tokens.is_any(end, "( ; ,")
        {
            end = tokens.past(end);
        }
        Some((kind, start..end))
    }

    /// These give a statement's end, and whether that is sure.
    fn delimited_end(&self, run: TokenRun, mark: &[u8]) -> (usize, bool) {
        let tokens = &self.tokens;
        let is_mark = |&at: &usize| tokens.text[tokens.start(at)..].starts_with(mark);
        let Some(at) = tokens.level(run.clone()).find(is_mark) else { return (run.end, false) };
        let after = (at..run.end).find(|&it| tokens.start(it) >= tokens.start(at) + mark.len());
        (after.unwrap_or(run.end), true)
    }

    fn plain_end(&self, first: usize, run: TokenRun) -> (usize, bool) {
        let tokens = &self.tokens;
        let (mut has_as, mut has_query) = (false, false);
        for at in tokens.level(run.clone()) {
            if tokens.word(at) == ";" || self.ends_batch(at) {
                return (at + usize::from(tokens.word(at) == ";"), true);
            }
            let is_second_query = self.is_any(at, "select")
                && (has_query || !has_as)
                && !self.is_any(at - 1, "union all distinct except intersect minus for on");
            has_as |= self.is_any(at, "as");
            has_query |= self.is_any(at, "select");
            let is_another = tokens.starts_line(at)
                && (self.is_any(at, STARTERS)
                    || is_second_query
                    || self.is_any(at, CHANGES) && !self.is_any(at - 1, LEADS)
                    || tokens.word(at).starts_with('\\')
                    || self.is_any(at, "alter drop insert") && self.is_any(at + 1, "table into")
                    || self.has_batches && tokens.before(at) == ")" && self.is_any(at, "if set")
                    || self.is_any(at, "end else") && tokens.indent(at) < tokens.indent(first));
            if is_another {
                return (at, false);
            }
        }
        (run.end, true)
    }

    fn routine_end(&self, run: TokenRun) -> (usize, bool) {
        let tokens = &self.tokens;
        if !self.has_batches {
            return self.body_end(run);
        }
        let is_routine =
            |at| matches!(self.named(at), Some((SymbolKind::Fn | SymbolKind::Trigger, _)));
        let mark = tokens.level(run.clone()).find(|&at| self.ends_batch(at) || is_routine(at));
        let end = mark.unwrap_or(run.end);
        match self.body_end(run.start..end) {
            // Only a quoted body proves that the rest of the batch is no part of it.
            (own, true) if own < end => {
                (own, (run.start..own).any(|at| tokens.word(at).starts_with('$')))
            }
            _ => (end, mark.is_none_or(|at| self.ends_batch(at))),
        }
    }

    /// A routine's body has semicolons of its own.
    fn body_end(&self, run: TokenRun) -> (usize, bool) {
        let tokens = &self.tokens;
        // With `AS` and no block yet, a semicolon may end only a variable's declaration.
        let (mut open, mut has_block, mut has_bare_body) = (0usize, false, false);
        for at in tokens.level(run.clone()).filter(|&at| tokens.before(at) != ".") {
            if self.is_any(at, "begin") && !self.is_any(at + 1, "tran transaction ;") {
                (open, has_block) = (open + 1, true);
            } else if self.is_any(at, "case") && !self.is_any(at - 1, "end") {
                open += 1;
            } else if self.is_any(at, "end") && !self.is_any(at + 1, "if loop while repeat for") {
                open = open.saturating_sub(1);
            } else if self.is_any(at, "as is declare then") && open == 0 {
                has_bare_body |= !tokens.is(at + 1, TokenKind::Literal);
            } else if tokens.is(at, TokenKind::Literal) && self.is_any(at - 1, "as")
                || self.is_any(at, "execute")
            {
                (has_bare_body, has_block) = (false, false);
            } else if tokens.word(at) == ";" && open == 0 {
                let is_last = at + 1 == run.end || self.is_any(at + 1, "create drop alter");
                return (at + 1, !has_bare_body || has_block && is_last);
            } else if open == 0 && tokens.starts_line(at) && self.is_any(at, "create") {
                return (at, false);
            }
        }
        (run.end, open == 0)
    }

    fn columns(&mut self, list: TokenRun) {
        for item in self.tokens.items(list) {
            let first = item.start;
            let is_index = self.is_any(first, "key index")
                && (self.tokens.word(first + 1) == "("
                    || self.tokens.word(first + 2) == "("
                        && !self
                            .tokens
                            .word(first + 3)
                            .starts_with(|it: char| it.is_ascii_digit()));
            if is_index || self.is_any(first, CONSTRAINTS) {
                continue;
            }
            let name = first..self.tokens.past(first);
            let title = self.unquoted(name.clone());
            if let Some(found) = self.tokens.declare(SymbolKind::Field, item, name) {
                found.keyword = Some(title);
            }
        }
    }
}
