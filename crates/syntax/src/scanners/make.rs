//! Makefiles: rules by their targets, variables, and `define`.

use std::ops::Range;

use lensfs_text::lines::{bom_length, split, without_ending};

use super::lexer::skip;
use crate::facts::{Detail, SymbolKind};
use crate::parsed::{Parsed, ParsedDeclaration, Remark};

const PREFIXES: [&[u8]; 4] = [b"export", b"override", b"private", b"unexport"];

/// Lines, with those that a backslash joins as one. They have no ending, and none is blank.
fn logical_lines(text: &[u8]) -> Vec<Range<usize>> {
    let (mut lines, mut start) = (Vec::new(), bom_length(text));
    let mut at = start;
    for line in split(&text[start..]) {
        let code = without_ending(line);
        let slashes = code.iter().rev().take_while(|byte| **byte == b'\\').count();
        at += line.len();
        if slashes % 2 == 0 || at == text.len() {
            lines.push(start..at - line.len() + code.len());
            start = at;
        }
    }
    lines.retain(|line| !text[line.clone()].trim_ascii().is_empty());
    lines
}

/// The first of `marks` that is not escaped or in `$(…)`.
fn find(text: &[u8], within: Range<usize>, marks: &[u8]) -> Option<usize> {
    let mut depth = 0usize;
    within.into_iter().find(|&at| {
        depth += usize::from(b"({".contains(&text[at]));
        depth = depth.saturating_sub(usize::from(b")}".contains(&text[at])));
        depth == 0 && marks.contains(&text[at]) && text[..at].last() != Some(&b'\\')
    })
}

/// The first word that is not `export` or the like.
fn first_word(text: &[u8], line: &Range<usize>) -> Range<usize> {
    let (text, mut at) = (&text[..line.end], line.start);
    loop {
        let start = skip(text, at, |byte| byte.is_ascii_whitespace());
        at = skip(text, start, |byte| !byte.is_ascii_whitespace() && !b"(#".contains(&byte));
        let next = text[at..].trim_ascii_start().first();
        if !PREFIXES.contains(&&text[start..at]) || next.is_none_or(|it| b":=?+".contains(it)) {
            return start..at;
        }
    }
}

struct Scanner<'a> {
    text: &'a [u8],
    parsed: Parsed,
    /// Whether a line that starts with a tab is part of a recipe, and whether of the last declaration's.
    recipe: Option<bool>,
    /// Where each open conditional and its `else` lines start.
    conditionals: Vec<Vec<usize>>,
    /// The line above, if it is `.PHONY`, and what it names.
    phony: Option<(Range<usize>, &'a [u8])>,
}

pub fn scan(text: &[u8], _: Detail) -> Parsed {
    let (parsed, conditionals) = Default::default();
    let mut scanner = Scanner { text, parsed, recipe: None, conditionals, phony: None };
    let mut lines = logical_lines(text).into_iter();
    let mut is_sound = memchr::memmem::find(text, b".RECIPEPREFIX").is_none();
    while let Some(line) = lines.next() {
        if text[line.start] == b'\t' && scanner.recipe.is_some() {
            scanner.extend_rule(line.end);
            scanner.doubt_rivals();
            scanner.parsed.add_unparsed(line);
            continue;
        }
        let (word, end) = (first_word(text, &line), find(text, line.clone(), b"#"));
        let code = line.start..end.unwrap_or(line.end);
        end.into_iter().for_each(|end| scanner.parsed.add_comment(end..line.end, Remark::Doc));
        scanner.parsed.add_unparsed(code.clone());
        match &text[word.clone()] {
            b"" => {}
            b"ifeq" | b"ifneq" | b"ifdef" | b"ifndef" | b"if" => {
                scanner.conditionals.push(vec![word.start])
            }
            b"else" => {
                scanner.conditionals.last_mut().into_iter().for_each(|it| it.push(word.start))
            }
            b"endif" => is_sound &= scanner.end_conditional(word).is_some(),
            b"define" => is_sound &= scanner.define(word.end..code.end, line, &mut lines),
            _ => scanner.statement(code, word.start),
        }
    }
    if !is_sound || !scanner.conditionals.is_empty() {
        scanner.parsed.doubt_all(text);
    }
    scanner.parsed
}

impl Scanner<'_> {
    fn rule(&mut self) -> Option<&mut ParsedDeclaration> {
        self.parsed.declarations.last_mut().filter(|_| self.recipe == Some(true))
    }

    fn extend_rule(&mut self, end: usize) {
        self.rule().into_iter().for_each(|rule| rule.statement.end = end);
    }

    /// Where each branch of a conditional has a head for one recipe, none of them is the whole rule.
    fn doubt_rivals(&mut self) {
        let Some((_, whole)) = self.parsed.conditionals.last() else { return };
        let rules = self.parsed.declarations.iter_mut().rev();
        let inside = rules.take_while(|rule| whole.contains(&rule.statement.start));
        if self.recipe == Some(true) {
            inside.for_each(|rule| rule.is_in_doubt = true);
        }
    }

    fn end_conditional(&mut self, word: Range<usize>) -> Option<()> {
        let starts = self.conditionals.pop()?;
        let whole = starts[0]..word.start;
        if self.rule().is_some_and(|rule| rule.statement.contains(&whole.start)) {
            self.extend_rule(word.end);
        }
        let all = starts.into_iter().chain([word.start]);
        self.parsed.conditionals.extend(all.map(|at| (at, whole.clone())));
        Some(())
    }

    /// Whether it is closed.
    fn define(
        &mut self,
        rest: Range<usize>,
        mut whole: Range<usize>,
        lines: &mut impl Iterator<Item = Range<usize>>,
    ) -> bool {
        let (text, mut open) = (self.text, 1);
        while open > 0
            && let Some(line) = lines.next()
        {
            let word = &text[first_word(text, &line)];
            if text[line.start] != b'\t' {
                open += i32::from(word == b"define") - i32::from(word == b"endef");
            }
            whole.end = line.end;
        }
        let start = skip(&text[..rest.end], rest.start, |byte| byte.is_ascii_whitespace());
        let name = start..find(text, start..rest.end, b" \t=:+?").unwrap_or(rest.end);
        self.parsed.add_unparsed(whole.clone());
        self.parsed.declarations.push(ParsedDeclaration::new(SymbolKind::Macro, whole, name));
        self.recipe = None;
        open == 0
    }

    /// A rule or an assignment, whose name is at `start`.
    fn statement(&mut self, code: Range<usize>, start: usize) {
        let (text, phony) = (self.text, self.phony.take());
        self.recipe = None;
        let Some(mark) = find(text, start..code.end, b":=") else { return };
        let after = skip(text, mark, |byte| byte == b':');
        let is_rule = text.get(after) != Some(&b'=');
        let has_sign = !is_rule && mark > start && b"+?!".contains(&text[mark - 1]);
        let name = start..start + text[start..mark - usize::from(has_sign)].trim_ascii_end().len();
        let whole = code.end - text[code.clone()].trim_ascii_start().len()..code.end;
        if !is_rule {
            self.parsed.declarations.push(ParsedDeclaration::new(SymbolKind::Var, whole, name));
            return;
        }
        let (targets, needs) = (&text[name.clone()], text[after..code.end].trim_ascii());
        let is_special = matches!(targets, [b'.', rest @ ..] if rest.len() > 2
            && rest.iter().all(|byte| byte.is_ascii_uppercase() || *byte == b'_'));
        let sets_variable = find(text, after..code.end, b"=;").is_some_and(|at| text[at] == b'=');
        self.recipe = (!sets_variable).then_some(!is_special);
        if targets == b".PHONY" {
            self.phony = Some((whole, needs));
        } else if self.recipe == Some(true) {
            let own = phony.filter(|(_, names)| *names == targets);
            self.parsed.remarks.extend(own.map(|(line, _)| (line, Remark::Attribute)));
            self.parsed.declarations.push(ParsedDeclaration::new(SymbolKind::Target, whole, name));
        }
    }
}
