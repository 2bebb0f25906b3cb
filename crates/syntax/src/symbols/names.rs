//! From a name as it is written to the name that a symbol goes by.

use std::ops::Range;

use lensfs_text::scan::{show, show_line};

use crate::facts::{SymbolKind, shorten};
use crate::parsed::ParsedDeclaration;

const LONGEST_NAME: usize = 1000;

/// The symbol's name, and what its children's names start with if that differs.
pub fn name_of(found: &ParsedDeclaration, text: &[u8]) -> (String, Option<String>) {
    let words = |span: &Range<usize>| {
        let bytes = &text[span.clone()];
        if bytes.len() <= LONGEST_NAME && bytes.iter().all(u8::is_ascii_graphic) {
            return String::from_utf8_lossy(bytes).into_owned();
        }
        let line = show(&bytes[..bytes.len().min(4 * LONGEST_NAME)])
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        shorten(&line, LONGEST_NAME)
    };
    let name = found.keyword.clone().unwrap_or_else(|| words(&found.name));
    match (found.kind, found.scope.as_ref().map(|scope| type_name(&words(scope)))) {
        (SymbolKind::Impl, Some(implemented)) => {
            (format!("{implemented} for {}", type_name(&name)), Some(type_name(&name)))
        }
        (SymbolKind::Impl | SymbolKind::Extension, _) => {
            (format!("{} {}", found.kind, type_name(&name)), Some(type_name(&name)))
        }
        (SymbolKind::Section, _) => (show_line(name.trim_end_matches(['#', ' ']).as_bytes()), None),
        (SymbolKind::Test, _) => (unquoted(&name).trim().to_owned(), None),
        (
            SymbolKind::Package
            | SymbolKind::Element
            | SymbolKind::Rule
            | SymbolKind::Stage
            | SymbolKind::Target,
            _,
        ) => (name, None),
        (SymbolKind::Field | SymbolKind::Variant, _) => (unquoted(&name).to_owned(), None),
        (SymbolKind::Key | SymbolKind::Table, _) => (name.replace(['"', '\''], ""), None),
        (_, Some(receiver)) => (format!("{receiver}.{name}"), None),
        _ if name.bytes().all(|byte| byte.is_ascii_punctuation() && !b"\"'".contains(&byte)) => {
            (name, None)
        }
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

pub fn unquoted(title: &str) -> &str {
    let inside = |quote: char| title.strip_prefix(quote)?.strip_suffix(quote);
    ['"', '\'', '`'].into_iter().find_map(inside).unwrap_or(title)
}
