//! From what a query captured to symbols, each with its name, span and parent.

use std::ops::Range;

use lensfs_text::lines::{bom_length, count_newlines, line_end};
use lensfs_text::scan::{show, show_line};
use tree_sitter::Node;

use super::captures::{Captures, Declaration, Remark};
use crate::facts::{LONGEST_SIGNATURE, Symbol, SymbolKind, shorten};

const LONGEST_NAME: usize = 100;
/// Deeper symbols are left out, which bounds the length of a name.
const DEEPEST: usize = 16;

pub fn symbols(captures: &Captures<'_>, text: &[u8]) -> Vec<Symbol> {
    let mut found: Vec<Symbol> =
        captures.declarations.iter().map(|found| symbol(found, captures, text)).collect();
    found.sort_by_key(|symbol| {
        (symbol.declaration.start, std::cmp::Reverse(symbol.declaration.end))
    });
    extend_sections(&mut found, text);
    nest(found)
}

fn symbol(found: &Declaration<'_>, captures: &Captures<'_>, text: &[u8]) -> Symbol {
    let outer =
        std::iter::successors(Some(found.node), |node| captures.wrappers.get(&node.id()).copied())
            .last()
            .unwrap_or(found.node);
    let (start, end) = (outer.start_byte(), code_end(outer, text));
    let (span, is_whole_lines) = widen(remarks_start(start, captures, text)..end, captures, text);
    let (name, prefix) = name_of(found, text);
    let own_start = found.node.start_byte();
    let name_span = found.name.map_or(own_start..own_start, |name| name.byte_range());
    // Decorators are remarks, though the grammar puts them in the declaration.
    let mut proper = start;
    while let Some((remark, _)) = remark_from(proper, captures)
        .filter(|(remark, _)| remark.start == proper && remark.end < end)
    {
        proper = end - text[remark.end..end].trim_ascii_start().len();
    }
    let proper = proper.min(name_span.start);
    let signature =
        proper..signature_end(found.node, name_span.end, text).clamp(proper, end.max(proper));
    Symbol {
        kind: found.kind,
        name,

        parent: None,
        depth: 0,
        span,
        is_whole_lines,
        declaration: proper..end.max(proper),
        name_span,
        signature,
        prefix,
    }
}

fn name_of(found: &Declaration<'_>, text: &[u8]) -> (String, Option<String>) {
    let words = |node: Node<'_>| {
        let bytes = &text[node.byte_range()];
        let line = show(&bytes[..bytes.len().min(4 * LONGEST_NAME)])
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        shorten(&line, LONGEST_NAME)
    };
    // With no name of its own, as for a constructor, it goes by its keyword.
    let keyword = || found.node.kind().rsplit('_').next().unwrap_or_default().to_owned();
    let name = found.name.map_or_else(keyword, words);
    match (found.kind, found.scope.map(|scope| type_name(&words(scope)))) {
        (SymbolKind::Impl, Some(implemented)) => {
            (format!("{implemented} for {}", type_name(&name)), Some(type_name(&name)))
        }
        (SymbolKind::Impl | SymbolKind::Extension, _) => {
            (format!("{} {}", found.kind, type_name(&name)), Some(type_name(&name)))
        }
        (SymbolKind::Section, _) => (show_line(name.trim_end_matches(['#', ' ']).as_bytes()), None),
        (SymbolKind::Key | SymbolKind::Test | SymbolKind::Table, _) => {
            (name.replace(['"', '\''], ""), None)
        }
        (_, Some(receiver)) => (format!("{receiver}.{name}"), None),
        _ if name.contains("operator") => (
            name.split("()")
                .next()
                .filter(|n| !n.ends_with("operator"))
                .unwrap_or(&name)
                .replace("::", "."),
            None,
        ),
        (_, None)
            if found.kind == SymbolKind::Fn
                && !name.starts_with(|c: char| c.is_alphabetic() || c == '_') =>
        {
            (name.trim_matches(['"', '\'']).to_owned(), None)
        }
        (_, None) => (without_arguments(&name).replace("::", ".").replace([':', '\\'], "."), None),
    }
}

fn without_arguments(name: &str) -> String {
    let mut depth = 0usize;
    let outside = |c: &char| {
        let before = depth;
        depth = if *c == '<' { depth + 1 } else { depth.saturating_sub(usize::from(*c == '>')) };
        before == 0 && depth == 0
    };
    name.replace("->", "").chars().filter(outside).collect()
}

/// `Parser` for `&'a mut de::Parser<T>` and for Go's `*Parser[T]`.
fn type_name(written: &str) -> String {
    let plain = without_arguments(written);
    let plain = plain
        .split_once('[')
        .filter(|(head, _)| head.ends_with(char::is_alphanumeric))
        .map_or(&*plain, |(head, _)| head);
    let last = if plain.ends_with([')', ']']) {
        plain
    } else {
        plain.rsplit([' ', ':', '&', '*']).next().unwrap_or(plain)
    };
    if last.is_empty() { written.to_owned() } else { last.to_owned() }
}

/// Grammars of indented languages let a block swallow the comments that follow it.
fn code_end(mut node: Node<'_>, text: &[u8]) -> usize {
    let start = node.start_byte();
    loop {
        let mut children = (0..node.child_count()).rev().filter_map(|index| node.child(index));
        match children
            .find(|child| (!child.is_extra() || child.is_error()) && !child.byte_range().is_empty())
        {
            // Hidden tokens, such as a block scalar's text, may follow the last child.
            Some(child)
                if child.end_byte() == node.end_byte() || is_trivia_after(child, node, text) =>
            {
                node = child
            }
            _ => return start + text[start..node.end_byte()].trim_ascii_end().len(),
        }
    }
}

fn is_trivia_after(child: Node<'_>, parent: Node<'_>, text: &[u8]) -> bool {
    let last = parent.child(parent.child_count() - 1).unwrap_or(child);
    text[last.end_byte()..parent.end_byte()].trim_ascii().is_empty()
}

fn signature_end(node: Node<'_>, name_end: usize, text: &[u8]) -> usize {
    let holders = std::iter::successors(Some(node), |node| {
        node.child_by_field_name("value").or_else(|| node.child_by_field_name("right"))
    });
    if let Some(body) = holders.take(3).find_map(|node| node.child_by_field_name("body")) {
        let mut before = std::iter::successors(body.prev_sibling(), Node::prev_sibling);
        return before
            .find(|node| !node.is_extra())
            .map_or(body.start_byte(), |node| node.end_byte());
    }
    let mut depth = 0i32;
    let ends = |byte: &u8| {
        depth += i32::from(*byte == b'(') - i32::from(*byte == b')');
        depth <= 0 && matches!(byte, b'{' | b'\n')
    };
    let rest = &text[name_end..node.end_byte().clamp(name_end, name_end + 4 * LONGEST_SIGNATURE)];
    name_end + rest.iter().position(ends).unwrap_or(rest.len())
}

fn remark_from<'a>(at: usize, captures: &'a Captures<'_>) -> Option<&'a (Range<usize>, Remark)> {
    captures.remarks.get(captures.remarks.partition_point(|(span, _)| span.start < at))
}

/// The start of the line, if only blanks are before `at` on it.
fn blank_start(at: usize, text: &[u8]) -> Option<usize> {
    let start =
        at - text[..at].iter().rev().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
    (start <= bom_length(text) || text[start - 1] == b'\n').then_some(start)
}

/// Goes up over attributes, and over doc comments with no blank line below them.
fn remarks_start(mut start: usize, captures: &Captures<'_>, text: &[u8]) -> usize {
    let above =
        &captures.remarks[..captures.remarks.partition_point(|(span, _)| span.end <= start)];
    let (mut reached, mut detached) = (start, false);
    for (span, remark) in above.iter().rev() {
        let gap = &text[span.end..reached];
        if !gap.iter().all(u8::is_ascii_whitespace) {
            break;
        }
        detached |= count_newlines(gap) > 1;
        let is_own_line =
            blank_start(span.start, text).is_some() && !text[span.start..].starts_with(b"#!");
        if *remark == Remark::Attribute || (*remark == Remark::Doc && is_own_line && !detached) {
            (start, detached) = (span.start, false);
        }
        reached = span.start;
    }
    start
}

/// Takes in the closing `;`, and then the rest of the first and last line if no other code is there.
fn widen(span: Range<usize>, captures: &Captures<'_>, text: &[u8]) -> (Range<usize>, bool) {
    let skip_blanks = |at: usize| {
        at + text[at..].iter().take_while(|byte| matches!(byte, b' ' | b'\t' | b'\r')).count()
    };
    let past = |at: usize, mark: u8| {
        if text.get(skip_blanks(at)) == Some(&mark) { skip_blanks(at) + 1 } else { at }
    };
    let end = past(span.end, b';');
    let mut rest = skip_blanks(past(end, b','));
    if let Some((comment, Remark::Comment | Remark::Doc)) =
        remark_from(rest, captures).filter(|(comment, _)| comment.start == rest)
    {
        rest = skip_blanks(comment.end);
    }
    match blank_start(span.start, text).filter(|_| text.get(rest).is_none_or(|byte| *byte == b'\n'))
    {
        Some(start) => (start..line_end(text, rest), true),
        None => (span.start..end, false),
    }
}

/// A heading's section runs to the next heading of its level or above.
fn extend_sections(symbols: &mut [Symbol], text: &[u8]) {
    let mut next_of_level = [text.len(); 7];
    for section in symbols.iter_mut().rev().filter(|symbol| symbol.kind == SymbolKind::Section) {
        let heading = text[section.declaration.clone()].trim_ascii();
        let level = match heading.iter().take_while(|byte| **byte == b'#').count() {
            0 => 2 - usize::from(heading.ends_with(b"=")),
            hashes => hashes.min(6),
        };
        let start = section.span.start;
        let last = start + text[start..next_of_level[level].max(start)].trim_ascii_end().len();
        section.span.end = line_end(text, last).max(section.span.end);
        section.declaration.end = last.max(section.declaration.end);
        next_of_level[level..].fill(start);
    }
}

/// Sets parents, and drops what is local to a function.
fn nest(found: Vec<Symbol>) -> Vec<Symbol> {
    let (mut symbols, mut open): (Vec<Symbol>, Vec<usize>) =
        (Vec::with_capacity(found.len()), Vec::new());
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
                && parent
                    .is_some_and(|parent| matches!(parent.kind, SymbolKind::Fn | SymbolKind::Test));
        // `typedef struct x {…} x;` is one symbol.
        let is_repeat =
            parent.is_some_and(|parent| parent.name == symbol.name && parent.span == symbol.span);
        if is_local || is_repeat || symbol.name.is_empty() || open.len() >= DEEPEST {
            continue;
        }
        (symbol.parent, symbol.depth) = (open.last().copied(), open.len());
        open.push(symbols.len());
        symbols.push(symbol);
    }
    symbols
}
