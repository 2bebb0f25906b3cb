//! A span of a file: its very bytes, unless they are not to be trusted.

use std::borrow::Cow;
use std::ops::Range;

use serde_json::{Value, json};

use super::ViewedFile;
use super::findings;
use super::numbered::Numbered;
use crate::views::{Accepts, Context, Output, Writing};
use lensfs_edit::{Place, read_span};
use lensfs_text::scan::{self, Encoding, Finding, show};
use lensfs_workspace::failure::{InFile, Result, fail};
use lensfs_workspace::name::Options;

pub struct SpanOptions {
    place: fn(&str) -> Result<Place>,
    numbered: bool,
    writing: Writing,
}

pub struct FileSpan {
    file: ViewedFile,
    bytes: Range<usize>,
    /// It is a notebook's symbol, which is given as plain text.
    is_in_cell: bool,
}

impl SpanOptions {
    /// `place` reads the view's argument.
    pub fn parse(place: fn(&str) -> Result<Place>, options: &mut Options) -> SpanOptions {
        options.conflict("n", &["dry-run"]);
        SpanOptions {
            place,
            numbered: options.flag("n"),
            writing: Writing::parse(Accepts::Span(place), options),
        }
    }

    pub fn writing(&self) -> Option<Writing> {
        (!self.numbered).then(|| self.writing.clone())
    }

    pub fn locate(&self, file: &mut ViewedFile, context: &Context<'_>) -> Result<Range<usize>> {
        let place = (self.place)(&context.argument_text())?;
        let Place::Symbol(name) = &place else {
            return read_span(file.document(), &place).in_file(&file.path);
        };
        file.parse(context)?;
        let document = file.document();
        let span = document.outline().and_then(|all| all.span_to_read(name, document.lines()));
        span.in_file(&file.path)
    }

    pub fn find(&self, context: &Context<'_>) -> Result<FileSpan> {
        let mut file = ViewedFile::read(context)?;
        if file.document().encoding == Encoding::Binary {
            file.document().require_plain().in_file(&file.path)?;
        }
        let bytes = self.locate(&mut file, context)?;
        file.note_shown(&bytes, context);
        let is_in_cell = file.outline().is_some() && file.document().is_notebook();
        match self.writing.rev.as_ref().filter(|rev| **rev != file.document().rev()) {
            Some(rev) => Err(file.document().stale(rev).in_file(&file.path)),
            None => Ok(FileSpan { file, bytes, is_in_cell }),
        }
    }

    pub fn text(&self, span @ FileSpan { file, bytes, is_in_cell }: &FileSpan) -> Result<Output> {
        if self.numbered {
            return Ok(span.numbered().text(file.header(false)).into());
        }
        file.document().require_plain().in_file(&file.path)?;
        let text = span.plain(&file.document().bytes);
        if !self.writing.force {
            check_trusted(file, bytes).in_file(&file.path)?;
            // An escape in a notebook's JSON may stand for a hidden character.
            if *is_in_cell && scan::hidden(&text).any(|finding| finding.withheld) {
                fail!(
                    ILSEQ,
                    "it holds hidden text. Add ,n to the view's name to see it marked, or ,force for the exact text"
                );
            }
        }
        Ok(Output::Exact(text.into_owned()))
    }

    pub fn json(&self, span @ FileSpan { file, bytes, .. }: &FileSpan) -> Value {
        if self.numbered {
            return span.numbered().json(file);
        }
        let (start, end) = file.document().lines().lines_of(bytes);
        let (warnings, text) =
            (findings::within(file, bytes.clone()), show(&span.plain(file.shown())));
        file.json(json!({ "start": start, "end": end, "warnings": warnings, "text": text }))
    }
}

impl FileSpan {
    fn plain<'a>(&self, whole: &'a [u8]) -> Cow<'a, [u8]> {
        let bytes = &whole[self.bytes.clone()];
        if self.is_in_cell { self.file.document().source(bytes) } else { bytes.into() }
    }

    fn numbered(&self) -> Numbered {
        match self.is_in_cell {
            true => Numbered::cells(&self.file, [(None, self.bytes.clone())], false),
            false => Numbered::span(&self.file, self.bytes.clone()),
        }
    }
}

fn check_trusted(file: &ViewedFile, span: &Range<usize>) -> Result<()> {
    let document = file.document();
    let is_inside = |finding: &Finding| {
        finding.withheld && finding.span.start < span.end && span.start < finding.span.end
    };
    let secret = file
        .mask_secrets
        .then(|| document.to_mask().iter().find(|finding| is_inside(finding)).cloned());
    // The document's own list of findings is capped, so the span is scanned afresh.
    let shift = |finding: Finding| Finding {
        span: finding.span.start + span.start..finding.span.end + span.start,
        ..finding
    };
    let hidden = (!document.hidden().is_empty())
        .then(|| scan::hidden(&document.bytes[span.clone()]).map(shift).find(is_inside));
    if let Some(finding) = secret.flatten().or(hidden.flatten()) {
        let (line, kind) = (document.lines().line_at(finding.span.start), finding.kind.name());
        fail!(
            ILSEQ,
            "line {line} holds hidden or secret text ({kind}: {}). Add ,n to the view's name to see it marked, or ,force for the exact bytes",
            finding.message(&document.bytes)
        );
    }
    Ok(())
}
