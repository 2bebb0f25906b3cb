//! `F.@outline`: a file's symbols, with their lines.

mod rows;

use std::fmt::Write;

use lensfs_syntax::shorten;
use serde_json::{Value, json};

use super::viewed_file::ViewedFile;
use super::{Context, Output, View};
use lensfs_text::scan::show_line;
use lensfs_workspace::failure::Result;
use lensfs_workspace::name::{Cost, Options, Spec, Subject, encode};
use lensfs_workspace::outline::Symbol;
use rows::OutlineRows;

const LONGEST_TITLE: usize = 60;

pub struct OutlineView {
    signatures: bool,
    fields: bool,
}

impl View for OutlineView {
    const SPEC: Spec = Spec {
        name: "outline",
        subject: Subject::File,
        argument: None,
        cost: Cost::Files,
        writable: false,
        help: "symbols with line ranges; ,sig adds signatures",
    };

    type Found = ViewedFile;

    fn parse(options: &mut Options) -> OutlineView {
        OutlineView { signatures: options.flag("sig"), fields: options.flag("fields") }
    }

    fn find(&self, context: &Context<'_>) -> Result<ViewedFile> {
        let mut file = ViewedFile::read(context)?;
        file.parse(context).map(|()| file)
    }

    fn text(&self, file: &ViewedFile) -> Result<Output> {
        let Some(outline) = file.outline() else {
            let none =
                || format!("{}; no outline for this kind of file\n", file.header(false).trim_end());
            return Ok(file.binary_text().unwrap_or_else(none).into());
        };
        let (document, header) = (file.document(), file.header(outline.partial));
        let rows = |label: &dyn Fn(&Symbol) -> String| {
            let (mut rows, listed) =
                (String::new(), OutlineRows::of(document, outline, self.fields).for_reading());
            for symbol in listed.symbols {
                let (first, last) = document.lines().lines_of(&symbol.span);
                let lines =
                    if first == last { first.to_string() } else { format!("{first}-{last}") };
                let _ = writeln!(rows, "{:1$}{lines} {2}", "", symbol.depth, label(symbol));
            }
            if listed.more > 0 {
                let _ = writeln!(rows, "+{} more; ,fields lists every key and item", listed.more);
            }
            if self.fields && outline.lacks_members {
                rows += "+more that are too deep, or too many, to have names; use .@lines/A-B\n";
            }
            rows
        };
        let plain = || rows(&|symbol| titled(symbol, file));
        Ok(Output::Text(match self.signatures {
            true => header + &rows(&|symbol| with_signature(symbol, file)),
            false if self.fields || file.mask_secrets => header + &plain(),
            false => header + document.outline_rows.get_or_init(plain),
        }))
    }

    fn json(&self, file: &ViewedFile) -> Value {
        let row = |symbol: &Symbol| {
            let (start, end) = file.document().lines().lines_of(&symbol.span);
            let mut row = json!({
                "name": encode(&symbol.address),
                "kind": symbol.kind.name(),
                "start": start,
                "end": end,
                "signature": signature(symbol, file),
                "depth": symbol.depth,
            });
            if let Some(title) = title(symbol, file) {
                row["title"] = title.into();
            }
            row
        };
        let listed =
            file.outline().map(|outline| OutlineRows::of(file.document(), outline, self.fields));
        let OutlineRows { symbols, more, .. } = listed.unwrap_or_default();
        let mut keys = json!({
            "partial": file.outline().is_some_and(|outline| outline.partial),
            "warning_count": file.warning_count(),
            "symbols": symbols.into_iter().map(row).collect::<Value>(),
        });
        if let Some((line, reason)) = file.gap() {
            keys["partial_at"] = json!({ "line": line, "reason": reason });
        }
        if more > 0 {
            keys["more"] = more.into();
        }
        file.binary_json("symbols").unwrap_or_else(|| file.json(keys))
    }
}

fn label(symbol: &Symbol) -> String {
    match symbol.listed_name() {
        name if symbol.is_block() && name.starts_with(&format!("{} ", symbol.kind)) => encode(name),
        name => format!("{} {}", symbol.kind, encode(name)),
    }
}

fn titled(symbol: &Symbol, file: &ViewedFile) -> String {
    match title(symbol, file) {
        Some(title) => format!("{}: {}", label(symbol), shorten(&title, LONGEST_TITLE)),
        None => label(symbol),
    }
}

fn title(symbol: &Symbol, file: &ViewedFile) -> Option<String> {
    Some(show_line(&file.document().source(&file.shown()[symbol.title.clone()?])))
}

fn signature(symbol: &Symbol, file: &ViewedFile) -> String {
    symbol.signature_in(file.shown(), |bytes| file.document().source(bytes))
}

/// A signature that holds the name says all that the label would.
fn with_signature(symbol: &Symbol, file: &ViewedFile) -> String {
    match signature(symbol, file) {
        _ if symbol.title.is_some() || symbol.kind.is_cell() => titled(symbol, file),
        signature if signature.contains(symbol.listed_name()) => signature,
        signature => format!("{}: {signature}", label(symbol)),
    }
}
