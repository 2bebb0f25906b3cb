//! Which spans cannot be trusted.
//!
//! A parser that recovers from an error only guesses where the declarations around it end. The
//! file's indentation is a second witness, and a span stands only where the two agree.

use std::ops::Range;

use crate::facts::{DeclaredSymbol, Doubt, SymbolKind};
use crate::languages::{Language, LanguageFamily};
use crate::layout::{Line, blank, code_lines};
use crate::parsed::Parsed;

pub fn mark(
    symbols: &mut [DeclaredSymbol],
    members: &mut [DeclaredSymbol],
    parsed: &Parsed,
    language: &Language,
    text: &[u8],
) {
    let all = symbols.iter_mut().chain(&mut *members);
    for symbol in all.filter(|symbol| splits_conditional(&symbol.span, parsed)) {
        symbol.doubt = Some(Doubt::Conditional);
    }
    let errors = parsed.validity.errors.iter().map(|error| &error.span);
    let mut faults: Vec<Range<usize>> = errors.chain(&parsed.lost).cloned().collect();
    if faults.is_empty() || language.family == LanguageFamily::Prose {
        return;
    }
    faults.sort_by_key(|fault| fault.start);
    // With those that overlap made one, their ends are in order too.
    faults.dedup_by(|later, earlier| {
        let overlaps = later.start <= earlier.end;
        earlier.end = if overlaps { earlier.end.max(later.end) } else { earlier.end };
        overlaps
    });
    let mut code = text.to_vec();
    parsed.comments.iter().for_each(|comment| blank(&mut code[comment.clone()]));
    let layout = Indentation { lines: code_lines(&code), code: &code, faults, language };
    for index in 0..symbols.len() {
        let parent = symbols[index].parent.map(|parent| &symbols[parent]);
        if layout.bears_out(&symbols[index], parent) != Some(true) {
            symbols[index].doubt.get_or_insert(Doubt::Layout);
        }
    }
    for index in 0..members.len() {
        let member = &members[index];
        let outer = member.within.map(|outer| &members[outer]);
        let holder = outer.or(member.parent.map(|parent| &symbols[parent]));
        if layout.bears_out(member, holder) != Some(true) {
            members[index].doubt.get_or_insert(Doubt::Layout);
        }
    }
}

fn splits_conditional(span: &Range<usize>, parsed: &Parsed) -> bool {
    let all = &parsed.conditionals;
    let within = all[all.partition_point(|(at, _)| *at < span.start)..].iter();
    within
        .take_while(|(at, _)| *at < span.end)
        .any(|(_, whole)| whole.start < span.start || span.end <= whole.end)
}

struct Indentation<'a> {
    /// The text without its comments.
    code: &'a [u8],
    lines: Vec<Line>,
    faults: Vec<Range<usize>>,
    language: &'a Language,
}

impl Indentation<'_> {
    fn line_at(&self, at: usize) -> usize {
        self.lines.partition_point(|line| line.code.end <= at)
    }

    fn text(&self, line: &Line) -> &[u8] {
        &self.code[line.code.clone()]
    }

    /// A directive or a label, which stands at any indentation.
    fn floats(&self, line: &Line) -> bool {
        let code = self.text(line);
        let has_labels = self.language.family == LanguageFamily::Code;
        has_labels && (code.ends_with(b":") || code.starts_with(b"#") && !code.starts_with(b"#["))
    }

    fn bears_out(&self, symbol: &DeclaredSymbol, parent: Option<&DeclaredSymbol>) -> Option<bool> {
        let first = self.line_at(symbol.declaration.start);
        let last = self.line_at(symbol.declaration.end.saturating_sub(1)).max(first);
        let (own, end) = (self.lines.get(first)?, self.lines.get(last)?);
        let next = self.lines[last + 1..].iter().take(100).find(|line| !self.floats(line));
        let fault = self.faults.partition_point(|fault| fault.end < own.code.start);
        let reach = next.map_or(self.code.len(), |next| next.code.start);
        let is_hurt = self.faults.get(fault).is_some_and(|fault| fault.start <= reach);
        // A namespace's body is seldom indented, so a stray closer ends it with no sign.
        let is_hurt = is_hurt || symbol.kind == SymbolKind::Namespace;
        if !symbol.is_whole_lines {
            return Some(!is_hurt);
        }
        // These end with their line, or at the next header, whatever the indentation.
        if symbol.kind == SymbolKind::Macro && self.text(own).starts_with(b"#") {
            return Some(!self.text(end).ends_with(b"\\"));
        }
        if self.language.name == "toml" {
            return Some(!is_hurt);
        }
        let outer =
            parent.and_then(|parent| self.lines.get(self.line_at(parent.declaration.start)));
        let leaves_some = next.is_some_and(|next| {
            let code = self.text(next);
            // Where a holder's body is not indented, its closer is level with its members.
            let is_own_closer =
                is_closer(code) && outer.map_or(is_hurt, |outer| outer.indent != own.indent);
            next.indent > own.indent
                || (next.indent == own.indent && (code.starts_with(b"{") || is_own_closer))
        });
        let ends_outside = end.indent < own.indent && is_closer(self.text(end));
        if leaves_some || ends_outside || !is_hurt {
            return Some(!leaves_some && !ends_outside);
        }
        let head = self.line_at(symbol.name_span.start).max(first);
        let body = self.lines.get(head + 1..=last).unwrap_or_default();
        let is_inside = |line: &Line| {
            line.indent > own.indent
                || self.floats(line)
                || (line.indent == own.indent && continues(self.text(line)))
        };
        let is_open = self.language.closer.is_some()
            && (end.indent != own.indent || self.text(end).ends_with(b"{"))
            && self.lines[first..=last].iter().any(|line| self.text(line).ends_with(b"{"));
        // A closer that is alone on its line and level with the head should have ended it.
        let closes_early = body.iter().rev().skip(1).any(|line| {
            line.indent == own.indent && matches!(self.text(line), b"}" | b"};" | b"end")
        });
        Some(body.iter().all(is_inside) && !is_open && !closes_early)
    }
}

fn first_word(code: &[u8]) -> &[u8] {
    &code[..code.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_').count()]
}

fn is_closer(code: &[u8]) -> bool {
    matches!(code, [b'}' | b')' | b']', ..]) || first_word(code) == b"end"
}

/// Whether a line that is level with a declaration's head can be a part of it.
fn continues(code: &[u8]) -> bool {
    is_closer(code)
        || matches!(code, [b'{' | b'>', ..] | [b'-', b' ', ..])
        || matches!(first_word(code), b"where" | b"rescue" | b"ensure" | b"else" | b"private" | b"protected" if !code.contains(&b'('))
}
