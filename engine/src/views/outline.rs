//! `F.@outline`: a file's symbols, with their lines.

use std::fmt::Write;

use serde_json::{Value, json};

use super::shared::file::ViewedFile;
use super::{Context, Output, View};
use crate::failure::Result;
use crate::name::{Cost, Options, Spec, Subject, encode};
use crate::outline::Symbol;

pub struct Outline {
    signatures: bool,
}

impl View for Outline {
    const SPEC: Spec = Spec {
        name: "outline",
        subject: Subject::File,
        argument: None,
        cost: Cost::Files,
        writable: false,
        help: "symbols with line ranges; ,sig adds signatures",
    };

    type Found = ViewedFile;

    fn parse(options: &mut Options) -> Outline {
        Outline { signatures: options.flag("sig") }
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
            let mut rows = String::new();
            for symbol in &outline.symbols {
                let (first, last) = document.lines().lines_of(&symbol.span);
                let lines =
                    if first == last { first.to_string() } else { format!("{first}-{last}") };
                let _ = writeln!(rows, "{:1$}{lines} {2}", "", symbol.depth, label(symbol));
            }
            rows
        };
        Ok(Output::Text(match self.signatures {
            true => header + &rows(&|symbol| with_signature(symbol, file)),
            false => header + document.outline_rows.get_or_init(|| rows(&label)),
        }))
    }

    fn json(&self, file: &ViewedFile) -> Value {
        let row = |symbol: &Symbol| {
            let (start, end) = file.document().lines().lines_of(&symbol.span);
            json!({
                "name": encode(&symbol.address),
                "kind": symbol.kind.name(),
                "start": start,
                "end": end,
                "signature": symbol.signature(file.shown()),
                "depth": symbol.depth,
            })
        };
        file.binary_json("symbols").unwrap_or_else(|| file.json(json!({
                "partial": file.outline().is_some_and(|outline| outline.partial),
                "warning_count": file.warning_count(),
                "symbols": file.outline().iter().flat_map(|all| &all.symbols).map(row).collect::<Value>(),
            })))
    }
}

fn label(symbol: &Symbol) -> String {
    match symbol.listed_name() {
        name if symbol.is_block() && name.starts_with(&format!("{} ", symbol.kind)) => encode(name),
        name => format!("{} {}", symbol.kind, encode(name)),
    }
}

/// A signature that holds the name says all that the label would.
fn with_signature(symbol: &Symbol, file: &ViewedFile) -> String {
    match symbol.signature(file.shown()) {
        signature if signature.contains(symbol.listed_name()) => signature,
        signature => format!("{}: {signature}", label(symbol)),
    }
}
