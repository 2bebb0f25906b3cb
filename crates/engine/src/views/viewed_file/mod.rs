//! The file that a view is of, and the ways to print its lines: verbatim, or numbered under a
//! header and warnings.

pub mod findings;
pub mod numbered;
pub mod span;

use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::stale::SpanRead;
use crate::views::Context;
use lensfs_text::scan::{Encoding, counted, is_dotenv, show_path};
use lensfs_workspace::document::Document;
use lensfs_workspace::failure::{InFile, Result};
use lensfs_workspace::outline::Outline;
use lensfs_workspace::source::Loaded;

pub struct ViewedFile {
    pub path: PathBuf,
    pub mask_secrets: bool,
    loaded: Loaded,
    is_parsed: bool,
    /// With no link in it.
    resolved: PathBuf,
    /// The history's position just before the file was read.
    since: lensfs_history::Position,
}

impl ViewedFile {
    /// Counts as a use of the file, and gives the view its time.
    pub fn read(context: &Context<'_>) -> Result<ViewedFile> {
        let file = ViewedFile::peek(context)?;
        context.modified.set(Some(file.loaded.info.modified));
        context.state.frecency.note_use(context.path);
        Ok(file)
    }

    pub fn peek(context: &Context<'_>) -> Result<ViewedFile> {
        ViewedFile::at(context.path, context)
    }

    /// Any file, for a view of a directory.
    pub fn at(path: &Path, context: &Context<'_>) -> Result<ViewedFile> {
        let workspace = context.workspace;
        let (resolved, since) = (workspace.resolve(path, true)?, context.state.history.now());
        let mut loaded = workspace.load(&resolved, context.budget)?;
        // A link called `.env` may lead to a file of any name.
        if workspace.secrets && is_dotenv(path) && !loaded.document.is_dotenv {
            loaded.document = workspace.documents.get(path, loaded.document.bytes.clone());
        }
        Ok(ViewedFile {
            path: path.into(),
            mask_secrets: workspace.secrets,
            loaded,
            is_parsed: false,
            resolved,
            since,
        })
    }

    /// Notes that the view shows these bytes, so that a write by this reader is refused if they
    /// have changed since.
    pub fn note_shown(&self, span: &Range<usize>, context: &Context<'_>) {
        let (first, last) = self.document().lines().lines_of(span);
        context.shown.borrow_mut().push(self.read_of(first..=last));
    }

    pub fn read_of(&self, lines: RangeInclusive<usize>) -> SpanRead {
        SpanRead {
            path: self.resolved.clone(),
            document: self.loaded.document.clone(),
            lines,
            since: self.since,
        }
    }

    /// As [`ViewedFile::read`], for a view that shows every line.
    pub fn read_whole(context: &Context<'_>) -> Result<ViewedFile> {
        let file = ViewedFile::read(context)?;
        file.note_shown(&(0..file.document().text().len()), context);
        Ok(file)
    }

    /// Finds its symbols, if it has a language.
    pub fn parse(&mut self, context: &Context<'_>) -> Result<()> {
        if self.document().language.is_some() {
            self.document().outline_within(context.budget).in_file(&self.path)?;
            self.is_parsed = true;
        }
        Ok(())
    }

    /// What [`ViewedFile::parse`] found.
    pub fn outline(&self) -> Option<&Outline> {
        self.is_parsed.then(|| self.document().outline().ok()).flatten()
    }

    pub fn document(&self) -> &Document {
        &self.loaded.document
    }

    pub fn shown(&self) -> &[u8] {
        self.document().shown(self.mask_secrets)
    }

    pub fn warning_count(&self) -> usize {
        self.document().hidden().len()
            + if self.mask_secrets { self.document().secrets().len() } else { 0 }
    }

    /// The line at which its outline starts to be partial, and why.
    pub fn gap(&self) -> Option<(usize, String)> {
        let (gap, document) = (self.outline()?.gap.as_ref()?, self.document());
        // A parser's words may quote the text.
        let may_tell = !self.mask_secrets || self.shown() == document.text();
        let cause = if may_tell { &gap.cause } else { gap.cause.split(':').next()? };
        let line = document.lines().line_at(gap.at).min(document.lines().count());
        Some((line, lensfs_text::scan::show_line(cause.as_bytes())))
    }

    /// The first line of a formatted view.
    pub fn header(&self, partial: bool) -> String {
        let document = self.document();
        let (lines, warnings) =
            (counted(document.lines().count(), "line"), counted(self.warning_count(), "warning"));
        let gap = self.gap().filter(|_| partial);
        let partial =
            gap.map_or(String::new(), |(line, cause)| format!(", partial (line {line}: {cause})"));
        let encoding =
            if !document.is_utf8() { r", not UTF-8 (such bytes show as \xNN)" } else { "" };
        format!(
            "{}: {}, {lines}, rev {}, {warnings}{partial}{encoding}\n",
            show_path(&self.path),
            self.language(),
            document.rev()
        )
    }

    /// The same in JSON, with more keys added.
    pub fn json(&self, more: Value) -> Value {
        let mut value = json!({
            "path": show_path(&self.path),
            "rev": self.document().rev(),
            "language": self.language(),
            "lines": self.document().lines().count(),
        });
        if let (Value::Object(keys), Value::Object(more)) = (&mut value, more) {
            keys.extend(more);
        }
        value
    }

    /// What formatted views say of a binary file, if this is one.
    pub fn binary_text(&self) -> Option<String> {
        let (size, rev) = (self.binary_size()?, self.document().rev());
        Some(format!("{}: binary, {}, rev {rev}\n", show_path(&self.path), counted(size, "byte")))
    }

    pub fn binary_json(&self, list_key: &str) -> Option<Value> {
        self.binary_size().map(|_| {
            self.json(json!({ "language": "binary", "lines": 0, "partial": false, list_key: [] }))
        })
    }

    fn binary_size(&self) -> Option<usize> {
        (self.document().encoding == Encoding::Binary).then_some(self.document().bytes.len())
    }

    fn language(&self) -> &'static str {
        self.document().language.map_or("text", |language| language.name)
    }
}
