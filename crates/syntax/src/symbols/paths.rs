//! What a key path may call the items of a data file: their numbers, and their `name` or `id`.

use std::ops::Range;

use lensfs_text::scan::show;
use rustc_hash::FxHashMap;

use crate::facts::{DeclaredSymbol, SymbolKind};

const LONGEST_VALUE: usize = 300;

pub fn name_items(symbols: &mut [DeclaredSymbol], members: &mut [DeclaredSymbol], text: &[u8]) {
    let arrays = number_tables(symbols, text);
    // A `name` comes last, and so wins.
    for key in ["id", "name"] {
        for index in 0..members.len() {
            let member = &members[index];
            if let Some(item) = member.within.filter(|&it| members[it].kind == SymbolKind::Item)
                && member.name == key
                && let Some(value) = scalar(member, text)
            {
                members[item].title = Some(value);
            }
        }
        for index in 0..symbols.len() {
            let symbol = &symbols[index];
            if let Some(table) = symbol.parent.filter(|table| arrays.contains_key(table))
                && symbol.name == key
                && let Some(value) = scalar(symbol, text)
            {
                symbols[table].title = Some(value);
            }
        }
    }
    for item in members.iter_mut().filter(|member| member.kind == SymbolKind::Item) {
        item.aliases.extend(alias(item, text));
    }
    for (index, array) in arrays {
        let table = &mut symbols[index];
        table.aliases.extend(alias(table, text).map(|name| format!("{array}.{name}")));
    }
}

/// A number in a path is always a position.
fn alias(item: &DeclaredSymbol, text: &[u8]) -> Option<String> {
    Some(show(&text[item.title.clone()?])).filter(|name| name.parse::<usize>().is_err())
}

/// Gives TOML's `[[a]]` the path `a.0`, and `[a.b]` after it `a.0.b`. Returns each item's array.
fn number_tables(symbols: &mut [DeclaredSymbol], text: &[u8]) -> FxHashMap<usize, String> {
    let (mut lengths, mut arrays) = (FxHashMap::<String, usize>::default(), FxHashMap::default());
    for (index, table) in symbols.iter_mut().enumerate() {
        if table.kind != SymbolKind::Table {
            continue;
        }
        let mut path = String::new();
        for part in table.name.split('.').map(str::trim) {
            if let Some(length) = lengths.get(&path) {
                path += &format!(".{}", length - 1);
            }
            path = if path.is_empty() { part.into() } else { format!("{path}.{part}") };
        }
        if text[table.declaration.clone()].starts_with(b"[[") {
            let length = lengths.entry(path.clone()).or_default();
            table.aliases.push(format!("{path}.{length}"));
            *length += 1;
            arrays.insert(index, path);
        } else if path != table.name {
            table.aliases.push(path);
        }
    }
    arrays
}

/// A key's value without its quotes, if that is one short line and no collection.
pub fn scalar(key: &DeclaredSymbol, text: &[u8]) -> Option<Range<usize>> {
    let end = key.declaration.end;
    let value = text.get(key.name_span.end..end)?.trim_ascii_start().get(1..)?.trim_ascii_start();
    if value.len() > LONGEST_VALUE || value.contains(&b'\n') {
        return None;
    }
    match value {
        [] | [b'[' | b'{', ..] | b"\"\"" | b"''" => None,
        [b'"', .., b'"'] | [b'\'', .., b'\''] => Some(end - value.len() + 1..end - 1),
        _ => Some(end - value.len()..end),
    }
}
