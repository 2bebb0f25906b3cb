//! Matching lines in files, up to the caps.

use std::borrow::Cow;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use regex::bytes::Regex;

use super::{Pattern, Query};
use lensfs_text::lines::{bom_length, count_newlines, line_end, line_start, without_ending};
use lensfs_text::scan::Encoding;
use lensfs_workspace::budget::Budget;
use lensfs_workspace::document::Document;
use lensfs_workspace::limits::SEARCH_LINE_BYTES;
use lensfs_workspace::parallel::find_in_order;
use lensfs_workspace::source::Skip;

/// About what a hit takes besides its text, which is held here and twice more as it is printed.
pub(super) const HIT_BYTES: usize = 128;

#[derive(Clone, Copy)]
pub struct Shape {
    /// The most matching lines to keep in all, and from one file.
    pub limit: usize,
    pub per_file: usize,
    pub context: usize,
    /// Whether to name the symbol around each match.
    pub scope: bool,
    /// Whether a file's first match is all that is asked.
    pub first_only: bool,
}

impl Shape {
    pub const FILES: Shape =
        Shape { limit: usize::MAX, per_file: 0, context: 0, scope: false, first_only: true };
}

pub struct Hit {
    pub line: usize,
    /// Cut to the part around the match.
    pub text: Vec<u8>,
    /// False for a line of context.
    pub is_match: bool,
    /// The last line, if the hit is a whole symbol.
    pub last_line: Option<usize>,
    pub scope: Option<String>,
}

pub struct FileHits {
    pub path: Arc<Path>,
    pub hits: Vec<Hit>,
    /// All matching lines, those not kept too.
    pub matches: usize,
}

#[derive(Default)]
pub struct Found {
    pub files: Vec<FileHits>,
    /// There are matches past the limit.
    pub limited: bool,
    pub skipped: Vec<(Arc<Path>, Skip)>,
    /// Files that hold the name and parsed only in part, so that matches may be missing.
    pub partial: Vec<Arc<Path>>,
}

impl FileHits {
    pub fn kept(&self) -> usize {
        self.hits.iter().filter(|hit| hit.is_match).count()
    }

    /// Keeps the first `count` matches, with their context.
    pub fn keep(&mut self, count: usize, context: usize) {
        let mut matches = self.hits.iter().filter(|hit| hit.is_match).skip(count.saturating_sub(1));
        if let (Some(last), Some(next)) = (matches.next(), matches.next()) {
            let end = last.line.saturating_add(context).min(next.line - 1).max(last.line);
            self.hits.retain(|hit| hit.line <= end);
        }
    }
}

impl Found {
    /// Cuts the result down to `limit` matches.
    pub fn cap(&mut self, shape: Shape) {
        let (mut room, before) = (shape.limit, self.files.len());
        self.files.retain_mut(|file| {
            let (fits, kept) = (room > 0, file.kept());
            if fits && kept > room {
                file.keep(room, shape.context);
                self.limited = true;
            }
            room = room.saturating_sub(kept);
            fits
        });
        self.limited |= self.files.len() < before;
    }
}

impl Query<'_> {
    pub fn grep(&self, pattern: &Pattern, shape: Shape) -> Found {
        if let Some(found) = self.grep_large(pattern, shape) {
            return found;
        }
        self.each_matching_file(pattern, shape, |path, text| {
            let mut file = matching_lines(path, text, &pattern.matcher, shape);
            if shape.scope {
                name_scopes(
                    &mut file,
                    &self.workspace.documents.get(path, text.to_vec()),
                    self.budget,
                );
            }
            Ok(file)
        })
    }

    /// Has `examine` look at the text of each file in which the pattern occurs.
    pub(super) fn each_matching_file(
        &self,
        pattern: &Pattern,
        shape: Shape,
        examine: impl Fn(&Arc<Path>, &[u8]) -> Result<FileHits, Skip> + Sync,
    ) -> Found {
        let listing = self.candidates(&pattern.prefilter);
        let kept = AtomicUsize::new(0);
        let search = |(buffer, matcher): &mut (Vec<u8>, Option<Regex>), path: &Arc<Path>| {
            // A regex shared between threads has them contend for its scratch space.
            let matcher = matcher.get_or_insert_with(|| pattern.matcher.clone());
            let examine = |bytes: &[u8]| {
                self.text_with_match(path, bytes, (pattern, matcher))?
                    .map(|text| examine(path, &text))
                    .transpose()
            };
            let outcome = match self.workspace.with_bytes(path, buffer, self.budget, examine) {
                Ok(outcome) => outcome.transpose()?,
                Err(failure) => Err(self.workspace.skip_for(path, &failure)?),
            };
            match outcome {
                Ok(file) if file.matches == 0 => None,
                Ok(file) => {
                    kept.fetch_add(file.kept(), Relaxed);
                    self.budget
                        .charge(file.hits.iter().map(|hit| HIT_BYTES + 3 * hit.text.len()).sum());
                    Some(Ok(file))
                }
                Err(skip) => Some(Err((path.clone(), skip))),
            }
        };
        let mut found = Found { skipped: listing.skipped, ..Found::default() };
        for outcome in
            find_in_order(&listing.files, self.budget, || kept.load(Relaxed) > shape.limit, search)
        {
            match outcome {
                Ok(file) => found.files.push(file),
                Err(skipped) => found.skipped.push(skipped),
            }
        }
        found.cap(shape);
        // Threads run past the limit by different amounts each time. The answer must not depend on
        // that.
        if let Some(last) = found.files.last().filter(|_| found.limited) {
            found.skipped.retain(|(path, _)| *path < last.path);
        }
        found.skipped.sort_unstable();
        found.skipped.dedup();
        found
    }

    pub(super) fn text_with_match<'b>(
        &self,
        path: &Path,
        buffer: &'b [u8],
        (pattern, matcher): (&Pattern, &Regex),
    ) -> Result<Option<Cow<'b, [u8]>>, Skip> {
        let text = match Encoding::of(buffer) {
            Encoding::Binary => return Err(Skip::Binary),
            encoding => encoding.decode(buffer).map_or(Cow::Borrowed(buffer), Cow::Owned),
        };
        let plain = &text[bom_length(&text)..];
        if !pattern.earliest(plain).is_some_and(|start| matcher.is_match_at(plain, start)) {
            return Ok(None);
        }
        // Matching the masked text also keeps a query from spelling out a secret by trial.
        Ok(Some(if self.workspace.secrets {
            Document::unparsed(path, buffer.into()).shown(true).to_vec().into()
        } else {
            text
        }))
    }
}

pub(super) fn matching_lines(
    path: &Arc<Path>,
    text: &[u8],
    matcher: &Regex,
    shape: Shape,
) -> FileHits {
    let text = &text[bom_length(text)..];
    let mut file = FileHits { path: path.clone(), hits: Vec::new(), matches: 0 };
    // `printed` is where the lines kept so far end, and `line` is the number of the next one.
    let (mut at, mut printed, mut line, mut owed) = (0, 0, 1, 0);
    while let Some(found) = matcher.find_at(text, at).filter(|_| at < text.len()) {
        let (start, end) = (line_start(text, found.start()), line_end(text, found.start()));
        if start == text.len() {
            break;
        }
        file.matches += 1;
        if shape.first_only {
            break;
        }
        if file.matches <= shape.per_file.min(shape.limit.saturating_add(1)) {
            let gap = &text[printed..start];
            let gap_lines = count_newlines(gap);
            if shape.context > 0 {
                let wanted = |index: usize| index < owed || gap_lines - index <= shape.context;
                let around =
                    lensfs_text::lines::split(gap).enumerate().filter(|(index, _)| wanted(*index));
                file.hits.extend(around.map(|(index, text)| Hit::context(line + index, text)));
            }
            line += gap_lines;
            file.hits.push(Hit::at(
                line,
                &text[start..end],
                found.start() - start..found.end() - start,
            ));
            (printed, line, owed) = (end, line + 1, shape.context);
        }
        at = end;
    }
    let after = lensfs_text::lines::split(&text[printed..])
        .take(owed)
        .take_while(|text| !matcher.is_match(without_ending(text)));
    file.hits.extend(after.enumerate().map(|(index, text)| Hit::context(line + index, text)));
    file
}

impl Hit {
    /// A match at `found` in the line `text`.
    pub fn at(line: usize, text: &[u8], found: Range<usize>) -> Hit {
        let text = without_ending(text);
        let lead = SEARCH_LINE_BYTES.saturating_sub(found.len()) / 2;
        let start =
            found.start.saturating_sub(lead).min(text.len().saturating_sub(SEARCH_LINE_BYTES));
        let inside_char = |at: &usize| text.get(*at).is_some_and(|byte| byte & 0xC0 == 0x80);
        let end = text.len().min(start + SEARCH_LINE_BYTES);
        let end = end - (0..=end).rev().take(3).take_while(inside_char).count();
        let start =
            if start == 0 { 0 } else { start + (start..).take(3).take_while(inside_char).count() };
        let mark = |is_cut: bool| if is_cut { "…".as_bytes() } else { b"" };
        let text = [mark(start > 0), &text[start..end], mark(end < text.len())].concat();
        Hit { line, text, is_match: true, last_line: None, scope: None }
    }

    fn context(line: usize, text: &[u8]) -> Hit {
        Hit { is_match: false, ..Hit::at(line, text, 0..0) }
    }
}

fn name_scopes(file: &mut FileHits, document: &Document, budget: &Budget<'_>) {
    let Ok(outline) = document.outline_within(budget) else { return };
    for hit in file.hits.iter_mut().filter(|hit| hit.is_match) {
        let span = document.lines().span(hit.line, hit.line);
        let code = span.end - document.text()[span.clone()].trim_ascii_start().len();
        let at = code.min(span.end - 1);
        hit.scope = outline.enclosing(&(at..at + 1)).map(|symbol| symbol.address.clone());
    }
}
