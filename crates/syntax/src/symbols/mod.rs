//! From any parser's declarations to symbols, each with its name, span and parent.

mod doubt;
mod members;
mod names;
mod packages;
mod paths;
mod spans;

use std::cmp::Reverse;

use lensfs_text::lines::{line_end, line_start};

use crate::facts::{DeclaredSymbol, Detail, Doubt, Facts, OutlineGap, SymbolKind, Uses};
use crate::languages::{Language, LanguageFamily};
use crate::parsed::{Parsed, ParsedDeclaration};

/// Deeper symbols are left out, which bounds the length of a name.
const DEEPEST: usize = 16;

/// All but the bindings.
pub fn facts(mut parsed: Parsed, language: &Language, text: &[u8], detail: Detail) -> Facts {
    for error in parsed.validity.errors.iter_mut().chain(&mut parsed.validity.broken_rule) {
        error.span = error.span.start.min(text.len())..error.span.end.min(text.len());
    }
    if detail < Detail::Symbols {
        return Facts { validity: parsed.validity, ..Facts::default() };
    }
    parsed.put_in_order(text);
    let found = symbols(&parsed, language, text);
    let gap = gap(&parsed, language, text).or(found.gap);
    Facts {
        gap,
        validity: parsed.validity,
        comments: parsed.comments,
        docstrings: parsed.docstrings,
        uses: if detail >= Detail::Uses { parsed.uses } else { Uses::default() },
        ..found
    }
}

/// The first place where symbols may be missing.
fn gap(parsed: &Parsed, language: &Language, text: &[u8]) -> Option<OutlineGap> {
    // A grammar's error may span the whole file, and its first is the innermost.
    if let Some(error) = parsed.validity.errors.first() {
        let from = line_start(text, error.span.start);
        let tab = memchr::memmem::find(&text[from..], b"\n\t").map(|at| from + at + 1);
        let tab = (text.get(from) == Some(&b'\t')).then_some(from).or(tab);
        let is_near = |at: &usize| *at <= line_end(text, error.span.end.min(text.len()));
        return Some(match tab.filter(|at| language.name == "yaml" && is_near(at)) {
            Some(at) => OutlineGap { at, cause: "YAML cannot be indented with a tab".into() },
            None => OutlineGap { at: error.span.start, cause: error.message.clone() },
        });
    }
    let lost = parsed.lost.iter().map(|it| (it.start, "what starts here could not be read"));
    let doubted = parsed.declarations.iter().filter(|it| it.is_in_doubt);
    let doubted = doubted.map(|it| (it.name.start, "the end of this could only be guessed"));
    let (at, cause) = lost.chain(doubted).min()?;
    Some(OutlineGap { at: at.min(text.len()), cause: cause.into() })
}

/// The symbols and the members. They are partial if a symbol was too deep to keep.
fn symbols(parsed: &Parsed, language: &Language, text: &[u8]) -> Facts {
    // An outline has no row for the key `""`, but paths go through it.
    let is_unlisted = |found: &ParsedDeclaration| {
        found.is_member
            || (found.kind == SymbolKind::Key
                && matches!(&text[found.name.clone()], b"\"\"" | b"''"))
    };
    let all = |is_member: bool| {
        let some = parsed.declarations.iter().filter(|found| is_unlisted(found) == is_member);
        let mut found: Vec<DeclaredSymbol> =
            some.map(|found| DeclaredSymbol { is_member, ..symbol(found, parsed, text) }).collect();
        found.sort_by_key(|symbol| {
            let name = if is_member { 0 } else { symbol.name_span.start };
            (symbol.declaration.start, Reverse((symbol.declaration.end, name)))
        });
        found
    };
    let mut found = all(false);
    spans::extend_sections(&mut found, text);
    let (mut symbols, cut) = nest(found, language);
    let (mut members, lacks_members) = members::nest(all(true), &symbols);
    doubt::mark(&mut symbols, &mut members, parsed, language, text);
    if language.family == LanguageFamily::Data {
        paths::name_items(&mut symbols, &mut members, text);
    }
    if language.is_lock() {
        packages::add(&symbols, &mut members, language, text);
    }
    let gap = cut.map(|at| OutlineGap { at, cause: "it is nested too deeply".into() });
    Facts { symbols, members, lacks_members, gap, ..Facts::default() }
}

fn symbol(found: &ParsedDeclaration, parsed: &Parsed, text: &[u8]) -> DeclaredSymbol {
    let (remarks, end) = (&parsed.remarks, found.statement.end);
    let start = spans::remarks_start(found.statement.start, remarks, text);
    let (span, is_whole_lines) = spans::widen(start..end, remarks, text);
    let (name, prefix) = names::name_of(found, text);
    let proper = spans::proper_start(&found.statement, remarks, text).min(found.name.start);
    let end = end.max(proper);
    DeclaredSymbol {
        is_whole_lines,
        declaration: proper..end,
        name_span: found.name.clone(),
        signature: proper..spans::signature_end(found, remarks, text).clamp(proper, end),
        prefix,
        also_declares: found.also_declares.clone(),
        doubt: found.is_in_doubt.then_some(Doubt::Layout),
        title: found.scope.clone().filter(|_| found.kind == SymbolKind::Package),
        ..DeclaredSymbol::at(found.kind, name, span)
    }
}

/// Sets parents, and drops what is local to a function. Also gives where the first too deep one is.
fn nest(found: Vec<DeclaredSymbol>, language: &Language) -> (Vec<DeclaredSymbol>, Option<usize>) {
    let (mut symbols, mut open): (Vec<DeclaredSymbol>, Vec<usize>) =
        (Vec::with_capacity(found.len()), Vec::new());
    let mut cut = None;
    // A constant in a Ruby block belongs to what is around the block.
    let has_locals = |holder: &DeclaredSymbol| {
        holder.kind == SymbolKind::Fn || (holder.kind == SymbolKind::Test && language.id == "zig")
    };
    for mut symbol in found {
        while open.last().is_some_and(|&outer| {
            symbols[outer].declaration.end
                < symbol.declaration.end.max(symbol.declaration.start + 1)
        }) {
            open.pop();
        }
        let parent = open.last().map(|&outer| &symbols[outer]);
        let is_local =
            matches!(symbol.kind, SymbolKind::Const | SymbolKind::Var | SymbolKind::Decl)
                && parent.is_some_and(has_locals);
        // `typedef struct x {…} x;` is one symbol.
        let is_repeat =
            parent.is_some_and(|parent| parent.name == symbol.name && parent.span == symbol.span);
        if is_local || is_repeat || symbol.name.is_empty() {
            continue;
        }
        if open.len() >= DEEPEST {
            cut = cut.or(Some(symbol.declaration.start));
            continue;
        }
        (symbol.parent, symbol.depth) = (open.last().copied(), open.len());
        open.push(symbols.len());
        symbols.push(symbol);
    }
    (symbols, cut)
}
