//! `F.@lines/A-B`: a range of lines.

use rustix::io::Errno;
use serde_json::Value;

use super::viewed_file::span::{FileSpan, SpanOptions};
use super::{Context, Output, View, Writing};
use lensfs_edit::Place;
use lensfs_workspace::failure::{Failure, Result};
use lensfs_workspace::line_range::LineRange;
use lensfs_workspace::name::{Cost, Options, Spec, Subject};

pub struct LinesView {
    options: SpanOptions,
}

impl View for LinesView {
    const SPEC: Spec = Spec {
        name: "lines",
        subject: Subject::File,
        argument: Some("A-B"),
        cost: Cost::Files,
        writable: true,
        help: "those lines; .@lines,n/A-B numbers them",
    };

    type Found = FileSpan;

    fn parse(options: &mut Options) -> LinesView {
        LinesView { options: SpanOptions::parse(place, options) }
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

    /// A name with letters must be absent, or no temporary file could be made under it.
    fn check_argument(&self, context: &Context<'_>) -> Result<()> {
        let has_letters = context.argument.iter().any(u8::is_ascii_alphabetic);
        let absent = |failure: Failure| {
            if has_letters { failure.with_errno(Errno::NOENT) } else { failure }
        };
        place(&context.argument_text()).map(drop).map_err(absent)
    }

    fn writing(&self) -> Option<Writing> {
        self.options.writing()
    }
}

fn place(range: &str) -> Result<Place> {
    match range.strip_prefix('-').map(LineRange::parse) {
        Some(Ok(LineRange { first, last })) if last == Some(first) => Ok(Place::LastLines(first)),
        _ => LineRange::parse(range).map(Place::Lines),
    }
}
