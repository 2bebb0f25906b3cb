//! `F.@outline`

use std::fmt::Write;

use serde_json::json;

use super::{Reading, Rendered, Source};
use crate::failure::{InFile, Result};
use crate::name::encode;
use crate::syntax::Symbol;

pub(super) fn render(reading: &Reading<'_>, source: &Source) -> Result<Rendered> {
    if let Some(notice) = source.binary_notice(reading, "symbols") {
        return Ok(notice);
    }
    let document = &source.document;
    let outline =
        document.language.map(|_| document.outline()).transpose().in_file(&source.path)?;
    let (symbols, partial) =
        outline.map_or((&[][..], false), |outline| (&outline.symbols, outline.partial));
    let rows = |label: &dyn Fn(&Symbol) -> String| {
        let mut rows = String::new();
        for symbol in symbols {
            let (first, last) = document.lines().lines_of(&symbol.span);
            let lines = if first == last { first.to_string() } else { format!("{first}-{last}") };
            let _ = writeln!(rows, "{:1$}{lines} {2}", "", symbol.depth, label(symbol));
        }
        rows
    };
    let text = || match source.header(partial) {
        header if outline.is_none() => {
            format!("{}; no outline for this kind of file\n", header.trim_end())
        }
        header if reading.has("sig") => header + &rows(&|symbol| with_signature(symbol, source)),
        header => header + document.outline_rows.get_or_init(|| rows(&label)),
    };
    let row = |symbol: &Symbol| {
        let (start, end) = document.lines().lines_of(&symbol.span);
        let signature = symbol.signature(source.shown());
        json!({ "name": encode(&symbol.address), "kind": symbol.kind, "start": start, "end": end, "signature": signature, "depth": symbol.depth })
    };
    let json = || {
        source.json(json!({ "partial": partial, "warning_count": source.warning_count(), "symbols": symbols.iter().map(row).collect::<Vec<_>>() }))
    };
    Ok(reading.either(text, json))
}

/// The nesting gives the rest of a name, but not which of several it is.
fn name(symbol: &Symbol) -> &str {
    let is_counted =
        symbol.address.strip_prefix(symbol.leaf()).is_some_and(|rest| rest.starts_with('@'));
    if is_counted { &symbol.address } else { &symbol.name }
}

fn label(symbol: &Symbol) -> String {
    match name(symbol) {
        name if symbol.is_block() && name.starts_with(&format!("{} ", symbol.kind)) => encode(name),
        name => format!("{} {}", symbol.kind, encode(name)),
    }
}

/// A signature that holds the name says all that the label would.
fn with_signature(symbol: &Symbol, source: &Source) -> String {
    match symbol.signature(source.shown()) {
        signature if signature.contains(name(symbol)) => signature,
        signature => format!("{}: {signature}", label(symbol)),
    }
}
