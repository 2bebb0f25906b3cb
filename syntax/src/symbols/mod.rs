//! From any parser's declarations to symbols, each with its name, span and parent.

mod doubt;
mod names;
mod spans;

use std::cmp::Reverse;

use crate::facts::{Symbol, SymbolKind};
use crate::languages::Language;
use crate::parsed::{Declaration, Parsed};

/// Deeper symbols are left out, which bounds the length of a name.
const DEEPEST: usize = 16;

/// The symbols, and whether any was too deep to keep.
pub fn symbols(parsed: &Parsed, language: &Language, text: &[u8]) -> (Vec<Symbol>, bool) {
    let mut found: Vec<Symbol> =
        parsed.declarations.iter().map(|found| symbol(found, parsed, text)).collect();
    found.sort_by_key(|symbol| {
        (symbol.declaration.start, Reverse((symbol.declaration.end, symbol.name_span.start)))
    });
    spans::extend_sections(&mut found, text);
    let (mut symbols, is_cut) = nest(found, language);
    doubt::mark(&mut symbols, parsed, language, text);
    (symbols, is_cut)
}

fn symbol(found: &Declaration, parsed: &Parsed, text: &[u8]) -> Symbol {
    let (remarks, end) = (&parsed.remarks, found.statement.end);
    let start = spans::remarks_start(found.statement.start, remarks, text);
    let (span, is_whole_lines) = spans::widen(start..end, remarks, text);
    let (name, prefix) = names::name_of(found, text);
    let proper = spans::proper_start(&found.statement, remarks, text).min(found.name.start);
    let end = end.max(proper);
    Symbol {
        kind: found.kind,
        name,
        parent: None,
        depth: 0,
        span,
        is_whole_lines,
        declaration: proper..end,
        name_span: found.name.clone(),
        signature: proper..spans::signature_end(found, remarks, text).clamp(proper, end),
        prefix,
        also_declares: found.also_declares.clone(),
        doubt: None,
    }
}

/// Sets parents, and drops what is local to a function.
fn nest(found: Vec<Symbol>, language: &Language) -> (Vec<Symbol>, bool) {
    let (mut symbols, mut open): (Vec<Symbol>, Vec<usize>) =
        (Vec::with_capacity(found.len()), Vec::new());
    let mut is_cut = false;
    // A constant in a Ruby block belongs to what is around the block.
    let has_locals = |holder: &Symbol| {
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
            is_cut = true;
            continue;
        }
        (symbol.parent, symbol.depth) = (open.last().copied(), open.len());
        open.push(symbols.len());
        symbols.push(symbol);
    }
    (symbols, is_cut)
}
