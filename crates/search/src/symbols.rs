//! Where a name is declared, and where it is used.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use lensfs_syntax::{Language, SymbolKind};
use parking_lot::Mutex;

use super::c_text::{excerpt, places_in_doubt};
use super::{FileHits, Found, Hit, Pattern, Query, Shape, Syntax};
use lensfs_text::lines::without_ending;
use lensfs_workspace::document::Document;
use lensfs_workspace::failure::Result;
use lensfs_workspace::limits::PARSE_BYTES;
use lensfs_workspace::outline::{Outline, Symbol};
use lensfs_workspace::source::Skip;

impl Hit {
    /// The line of a match, without its indentation.
    pub fn unindented(document: &Document, span: &Range<usize>, mask_secrets: bool) -> Hit {
        let (text, line) = (document.shown(mask_secrets), document.lines().line_at(span.start));
        let whole = document.lines().span(line, line);
        let code = without_ending(&text[whole.clone()]);
        let start = (whole.start + code.len() - code.trim_ascii_start().len()).min(span.start);
        Hit::at(line, &text[start..whole.end], span.start - start..span.end - start)
    }

    /// A symbol's lines and its signature.
    pub fn declaring(document: &Document, symbol: &Symbol, mask_secrets: bool) -> Hit {
        let (line, last) = document.lines().lines_of(&symbol.span);
        let text = symbol.signature(document.shown(mask_secrets)).into_bytes();
        Hit {
            line,
            text,
            is_match: true,
            last_line: Some(last),
            scope: Some(symbol.address.clone()),
        }
    }
}

fn last_word(name: &str) -> &str {
    name.rsplit(['.', ':', ' ']).next().unwrap_or(name)
}

impl Query<'_> {
    /// Fields are given only where nothing else has the name.
    pub fn definitions(&self, name: &str, shape: Shape) -> Result<Found> {
        let has_fields = AtomicBool::new(false);
        let found = self.declared(name, shape, |symbol| {
            has_fields.fetch_or(symbol.is_member, Ordering::Relaxed);
            !symbol.is_member
        })?;
        let is_enough = !has_fields.into_inner() || !found.files.is_empty();
        if is_enough { Ok(found) } else { self.declared(name, shape, |_| true) }
    }

    fn declared(
        &self,
        name: &str,
        shape: Shape,
        is_wanted: impl Fn(&Symbol) -> bool + Sync,
    ) -> Result<Found> {
        let may_declare = |path: &Path, text: &[u8], pattern: &Pattern| {
            self.may_declare(name, (path, text), pattern)
        };
        self.in_code(name, shape, may_declare, |document, _| {
            // Any secret in the text has been masked.
            let row = |symbol: &Symbol| Hit::declaring(document, symbol, false);
            // `describe("parse")` does not declare `parse`.
            let declares = |symbol: &&Symbol| symbol.kind != SymbolKind::Test || name.contains(' ');
            Ok(document
                .outline_within(self.budget)?
                .named(name)
                .filter(|symbol| declares(symbol) && is_wanted(symbol))
                .map(row)
                .collect())
        })
    }

    /// A large C file is slow to parse, so the parts that are in doubt are tried alone first.
    fn may_declare(&self, name: &str, (path, text): (&Path, &[u8]), pattern: &Pattern) -> bool {
        let part = match places_in_doubt(path, text, pattern) {
            Some(places) if places.is_empty() => return false,
            Some(places) => excerpt(text, &places),
            None => return true,
        };
        if part.len() > text.len() / 2 {
            return true;
        }
        let part = self.workspace.documents.get(path, part);
        let is_clear =
            |outline: &Outline| !outline.partial && outline.named(last_word(name)).next().is_none();
        !(part.outline_within(self.budget).is_ok_and(is_clear)
            && part.validity_within(self.budget).is_ok_and(|it| it.errors.is_empty()))
    }

    /// Every use of the name, except in its declarations, in comments and in strings.
    pub fn references(&self, name: &str, shape: Shape) -> Result<Found> {
        self.in_code(
            name,
            shape,
            |_, _, _| true,
            |document, pattern| {
                let (text, lines, mut hits) =
                    (document.text(), document.lines(), Vec::<Hit>::new());
                let (uses, outline) =
                    (document.uses_within(self.budget)?, document.outline_within(self.budget)?);
                for span in pattern.matcher.find_iter(text).map(|found| found.range()) {
                    let (line, around) = (lines.line_at(span.start), outline.enclosing(&span));
                    let declares = around.is_some_and(|symbol| {
                        !symbol.is_block()
                            && symbol.kind != SymbolKind::Test
                            && symbol.name_span.start <= span.start
                            && symbol.name_span.end == span.end
                    });
                    if declares
                        || hits.last().is_some_and(|last| last.line == line)
                        || !uses.contains(&span)
                    {
                        continue;
                    }
                    let hit = Hit::unindented(document, &span, false);
                    hits.push(Hit { scope: around.map(|symbol| symbol.address.clone()), ..hit });
                }
                Ok(hits)
            },
        )
    }

    /// Parses the files in which the last part of `name` occurs as a word.
    fn in_code(
        &self,
        name: &str,
        shape: Shape,
        is_worth_parsing: impl Fn(&Path, &[u8], &Pattern) -> bool + Sync,
        find: impl Fn(&Document, &Pattern) -> Result<Vec<Hit>> + Sync,
    ) -> Result<Found> {
        let pattern =
            Pattern::new(last_word(name).as_bytes(), Syntax { word: true, ..Syntax::default() })?;
        let partial = Mutex::new(Vec::new());
        let mut found = self.each_matching_file(&pattern, shape, |path: &Arc<Path>, text| {
            if !is_worth_parsing(path, text, &pattern) {
                return Ok(FileHits { path: path.clone(), hits: Vec::new(), matches: 0 });
            }
            if !Language::detect(path, text).is_some_and(|language| language.has_names()) {
                return Err(Skip::NoLanguage);
            }
            let document = self.workspace.documents.get(path, text.to_vec());
            let mut hits = find(&document, &pattern).map_err(|_| {
                if text.len() > PARSE_BYTES { Skip::TooLarge } else { Skip::Unparsed }
            })?;
            if document.outline_within(self.budget).is_ok_and(|outline| outline.partial) {
                partial.lock().push(path.clone());
            }
            let matches = hits.len();
            hits.truncate(shape.per_file);
            Ok(FileHits { path: path.clone(), hits, matches })
        });
        found.partial = partial.into_inner();
        found.partial.sort();
        Ok(found)
    }
}
