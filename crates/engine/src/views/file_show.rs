//! `F.@show/NAME,…`: declarations and lines of one file.

use serde_json::Value;

use super::passages::declarations::{BUDGET, Shown, names, passage_of, passages_of};
use super::passages::{Passage, Room};
use super::viewed_file::ViewedFile;
use super::{Context, Output, View};
use lensfs_text::scan::Encoding;
use lensfs_workspace::failure::{Cause, InFile, Result};
use lensfs_workspace::line_range::LineRange;
use lensfs_workspace::name::{Cost, Options, Spec, Subject};
use lensfs_workspace::outline::Symbol;

/// The lines of context on each side of a line that is in no symbol.
const AROUND: usize = 5;

pub struct FileShowView {
    room: Room,
}

impl View for FileShowView {
    const SPEC: Spec = Spec {
        name: "show",
        subject: Subject::File,
        argument: Some("NAMES"),
        cost: Cost::Files,
        writable: false,
        help: "declarations by name or by a line in them, and ranges of lines",
    };

    type Found = Shown;

    fn parse(options: &mut Options) -> FileShowView {
        FileShowView { room: Room::parse(options, BUDGET) }
    }

    fn find(&self, context: &Context<'_>) -> Result<Shown> {
        let (mut file, mut shown) = (ViewedFile::read(context)?, Shown::default());
        if file.document().encoding == Encoding::Binary {
            file.document().require_plain().in_file(&file.path)?;
        }
        // Lines can be shown without a parse. A symbol's name reports the failure later.
        let _ = file.parse(context);
        for name in names(context)? {
            match self.passages(&file, &name, context) {
                Ok(passages) => shown.add(passages, self.room.budget, context),
                Err(failure) => {
                    let is_missing = matches!(failure.cause(), Cause::NoSymbol(it) if *it == name);
                    let hint =
                        if is_missing { failure.advice().into() } else { failure.to_string() };
                    shown.add_missing(&name, hint)
                }
            }
        }
        Ok(shown)
    }

    fn text(&self, shown: &Shown) -> Result<Output> {
        Ok(shown.text().into())
    }

    fn json(&self, shown: &Shown) -> Value {
        shown.json()
    }
}

impl FileShowView {
    fn passages(
        &self,
        file: &ViewedFile,
        name: &str,
        context: &Context<'_>,
    ) -> Result<Vec<Passage>> {
        let (document, lines) = (file.document(), file.document().lines());
        let Ok(range) = LineRange::parse(name) else {
            let outline = document.outline_within(context.budget)?;
            let mut symbols: Vec<&Symbol> = outline.declared_as(name);
            if symbols.is_empty() {
                symbols.push(outline.resolve(name, lines)?);
            }
            return Ok(passages_of(file, &symbols, self.room));
        };
        if lines.count() == 0 {
            return Ok(Vec::new());
        }
        let (first, last) = lines.lines_of(&range.clamped(lines)?);
        let (first, last) = match file.outline().map(|outline| outline.resolve(name, lines)) {
            _ if name.contains('-') => (first, last),
            Some(Ok(symbol)) => {
                return Ok(vec![passage_of(file, symbol, symbol, Some(first), self.room)]);
            }
            _ => (first.saturating_sub(AROUND).max(1), lines.count().min(last + AROUND)),
        };
        let passage = Passage::new(file, first..=last, None);
        Ok(vec![passage.with_lines(file, self.room, |line| Some(line - first))])
    }
}
