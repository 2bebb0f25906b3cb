//! `F.@symbol/NAME`: one declaration.

use serde_json::Value;

use super::viewed_file::ViewedFile;
use super::viewed_file::span::{FileSpan, SpanOptions};
use super::{Context, Output, View, Writing};
use lensfs_edit::Place;
use lensfs_workspace::failure::Result;
use lensfs_workspace::name::{Cost, Options, Spec, Subject, encode};

pub struct SymbolView {
    options: SpanOptions,
}

impl View for SymbolView {
    const SPEC: Spec = Spec {
        name: "symbol",
        subject: Subject::File,
        argument: Some("NAME"),
        cost: Cost::Files,
        writable: true,
        help: "one declaration: parse, Parser.parse, parse@2, or a line number",
    };

    type Found = FileSpan;

    fn parse(options: &mut Options) -> SymbolView {
        SymbolView { options: SpanOptions::parse(place, options) }
    }

    fn find(&self, context: &Context<'_>) -> Result<FileSpan> {
        self.options.find(context)
    }

    fn text(&self, span: &FileSpan) -> Result<Output> {
        self.options.text(span)
    }

    fn json(&self, span: &FileSpan) -> Value {
        self.options.json(span)
    }

    /// A name that is no symbol must be absent, or no temporary file could be made under it.
    fn check_argument(&self, context: &Context<'_>) -> Result<()> {
        self.options.locate(&mut ViewedFile::peek(context)?, context).map(drop)
    }

    fn arguments(&self, context: &Context<'_>) -> Result<Vec<String>> {
        let mut file = ViewedFile::peek(context)?;
        file.parse(context)?;
        let symbols = file.outline().into_iter().flat_map(|outline| &outline.symbols);
        Ok(symbols.map(|symbol| encode(&symbol.address)).collect())
    }

    fn writing(&self) -> Option<Writing> {
        self.options.writing()
    }
}

fn place(name: &str) -> Result<Place> {
    Ok(Place::Symbol(name.into()))
}
