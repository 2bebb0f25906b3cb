//! A text as tokens whose brackets are paired, and the declarations that a scanner finds in them.

use std::ops::Range;

use lensfs_text::lines::{bom_length, split};

use super::lexer::{Lexer, Lexicon, TokenKind, skip};
use crate::facts::SymbolKind;
use crate::parsed::{Parsed, ParsedDeclaration, Remark};

/// By their indexes.
pub type TokenRun = Range<usize>;

struct Token {
    kind: TokenKind,
    span: Range<usize>,
    /// Its closer if it opens a group, or else itself.
    last: usize,
    starts_line: bool,
    /// That of its line, in bytes.
    indent: usize,
}

/// An index past the end gives an empty token.
pub struct Tokens<'a> {
    pub text: &'a [u8],
    pub parsed: Parsed,
    /// Whether all that opens is closed.
    pub is_sound: bool,
    all: Vec<Token>,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a [u8], lexicon: &'static Lexicon) -> Tokens<'a> {
        let bracket = |tokens: &Tokens<'a>, at| {
            if tokens.is(at, TokenKind::Mark) { tokens.word(at) } else { "" }
        };
        Tokens::with_brackets(text, lexicon, bracket)
    }

    /// `bracket` gives the bracket that a token stands for, if any. `do` and `end` are a pair.
    pub fn with_brackets(
        text: &'a [u8],
        lexicon: &'static Lexicon,
        bracket: fn(&Tokens<'a>, usize) -> &'a str,
    ) -> Tokens<'a> {
        let (mut end, mut indent, mut all) = (bom_length(text), 0, Vec::<Token>::new());
        let mut lexer = Lexer::new(text, end, lexicon);
        for (kind, span) in &mut lexer {
            let line = memchr::memrchr(b'\n', &text[end..span.start]).map(|at| end + at + 1);
            let line = line.or(all.is_empty().then_some(end));
            indent = line.map_or(indent, |at| skip(text, at, |it| b" \t".contains(&it)) - at);
            end = span.end;
            all.push(Token { kind, span, last: all.len(), starts_line: line.is_some(), indent });
        }
        let mut tokens = Tokens { text, parsed: lexer.parsed, is_sound: lexer.is_sound, all };
        let brackets: Vec<&str> = tokens.whole().map(|index| bracket(&tokens, index)).collect();
        if !tokens.pair(&brackets, false) {
            tokens.is_sound = false;
            tokens.pair(&brackets, true);
        }
        tokens
    }

    /// Whether they all matched. `by_layout`, a group also ends before a line that is no deeper.
    fn pair(&mut self, brackets: &[&str], by_layout: bool) -> bool {
        let (mut open, mut is_sound) = (Vec::<(usize, &str)>::new(), true);
        for (index, &bracket) in brackets.iter().enumerate() {
            let is_closer = matches!(bracket, ")" | "]" | "}" | "end");
            while let Some(&(opener, _)) = open.last()
                && by_layout
                && self.starts_line(index)
                && self.indent(index) + usize::from(is_closer) <= self.indent(opener)
            {
                self.all[opener].last = index - 1;
                open.pop();
            }
            match bracket {
                "(" => open.push((index, ")")),
                "[" => open.push((index, "]")),
                "{" => open.push((index, "}")),
                "do" => open.push((index, "end")),
                _ if is_closer => match open.pop_if(|(_, closer)| *closer == bracket) {
                    Some((opener, _)) => self.all[opener].last = index,
                    None => is_sound = false,
                },
                _ => {}
            }
        }
        open.iter().for_each(|(opener, _)| self.all[*opener].last = brackets.len() - 1);
        is_sound && open.is_empty()
    }

    pub fn whole(&self) -> TokenRun {
        0..self.all.len()
    }

    /// Its text, or `?` if that is not UTF-8.
    pub fn word(&self, index: usize) -> &'a str {
        let text = self.all.get(index).map_or(&[][..], |token| &self.text[token.span.clone()]);
        std::str::from_utf8(text).unwrap_or("?")
    }

    /// The text of the token before it.
    pub fn before(&self, index: usize) -> &'a str {
        self.word(index.wrapping_sub(1))
    }

    /// Whether it is one of `words`, which have blanks between them.
    pub fn is_any(&self, index: usize, words: &str) -> bool {
        let word = self.word(index);
        words.split_ascii_whitespace().any(|one| one == word)
    }

    pub fn is(&self, index: usize, kind: TokenKind) -> bool {
        self.all.get(index).is_some_and(|token| token.kind == kind)
    }

    pub fn starts_line(&self, index: usize) -> bool {
        self.all.get(index).is_none_or(|token| token.starts_line)
    }

    pub fn follows_blank_line(&self, index: usize) -> bool {
        let gap = &self.text[self.span(0..index).end.min(self.start(index))..self.start(index)];
        split(gap).skip(1).any(|line| line.ends_with(b"\n") && line.trim_ascii().is_empty())
    }

    pub fn indent(&self, index: usize) -> usize {
        self.all.get(index).map_or(0, |token| token.indent)
    }

    pub fn start(&self, index: usize) -> usize {
        self.all.get(index).map_or(self.text.len(), |token| token.span.start)
    }

    /// Whether nothing stands between it and the token before.
    pub fn is_attached(&self, index: usize) -> bool {
        (1..self.all.len()).contains(&index) && self.span(index - 1..index).end == self.start(index)
    }

    /// In bytes.
    pub fn span(&self, run: TokenRun) -> Range<usize> {
        let last = self.all[..run.end.min(self.all.len())].last();
        let start = self.start(run.start);
        start..last.map_or(start, |last| last.span.end.max(start))
    }

    /// The index after it, and after all that it opens.
    pub fn past(&self, index: usize) -> usize {
        self.all.get(index).map_or(index, |token| token.last) + 1
    }

    pub fn inside(&self, opener: usize) -> TokenRun {
        let last = self.past(opener) - 1;
        opener + 1..last + usize::from(!self.is_any(last, ") ] } end"))
    }

    /// The tokens of a run that are in none of its groups, with the openers of those.
    pub fn level(&self, run: TokenRun) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(run.start), |&index| Some(self.past(index)))
            .take_while(move |&index| index < run.end)
    }

    pub fn find(&self, run: TokenRun, words: &str) -> Option<usize> {
        self.level(run).find(|&index| self.is_any(index, words))
    }

    /// Cuts a run into parts. `end_of` is given what is left, and tells where its first part ends.
    pub fn cut(
        &self,
        mut run: TokenRun,
        mut end_of: impl FnMut(TokenRun) -> Option<usize>,
    ) -> Vec<TokenRun> {
        let mut parts = Vec::new();
        while !run.is_empty() {
            let end = end_of(run.clone()).unwrap_or(run.end).clamp(run.start + 1, run.end);
            parts.push(run.start..end);
            run.start = end;
        }
        parts
    }

    /// Statements that end with `;` or with a block.
    pub fn statements(&self, run: TokenRun) -> Vec<TokenRun> {
        self.cut(run, |rest| Some(self.past(self.find(rest, "; {")?)))
    }

    /// The items of a list, without their commas.
    pub fn items(&self, run: TokenRun) -> Vec<TokenRun> {
        let parts = self.cut(run, |rest| Some(self.find(rest, ",")? + 1)).into_iter();
        parts.map(|part| part.start..part.end - usize::from(self.before(part.end) == ",")).collect()
    }

    pub fn add_attribute(&mut self, run: TokenRun) {
        self.parsed.remarks.push((self.span(run), Remark::Attribute));
    }

    /// Does nothing unless the name lies in the statement.
    pub fn declare(
        &mut self,
        kind: SymbolKind,
        whole: TokenRun,
        name: TokenRun,
    ) -> Option<&mut ParsedDeclaration> {
        let fits = whole.start <= name.start && !name.is_empty() && name.end <= whole.end;
        let mut name = fits.then(|| self.span(name))?;
        // A literal that was left open may end in blanks.
        name.end = name.start + self.text[name.clone()].trim_ascii_end().len();
        let found = ParsedDeclaration::new(kind, self.span(whole), name);
        self.parsed.declarations.push(found);
        self.parsed.declarations.last_mut()
    }

    /// Where brackets or quotes do not match, there is no telling which spans that has moved.
    pub fn finish(mut self) -> Parsed {
        self.parsed.declare_neighbours();
        if !self.is_sound {
            self.parsed.doubt_all(self.text);
        }
        self.parsed
    }
}
