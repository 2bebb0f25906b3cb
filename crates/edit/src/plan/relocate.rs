//! Moving declarations to the end of a file. All the moves of a request are made together.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use lensfs_syntax::LanguageFamily;

use super::splice::{self, Splice};
use super::steps::Steps;
use super::{by_name, endings};
use crate::change::{Metadata, REGULAR, Version};
use lensfs_references::full_name;
use lensfs_text::lines::{self, bom_length, line_end, line_start};
use lensfs_text::scan::show_path;
use lensfs_workspace::budget::Budget;
use lensfs_workspace::document::{Document, Documents};
use lensfs_workspace::failure::{InFile, Result, fail};
use lensfs_workspace::limits::LOCK_TIME;

const LONG_QUOTES: [&str; 3] = ["\"\"\"", "'''", "`"];

/// A declaration with its docs and its overloads.
#[derive(Clone)]
pub struct Moved {
    pub from: PathBuf,
    pub span: Range<usize>,
    pub to: PathBuf,
    source: Arc<Document>,
    pub name: String,
    is_nested: bool,
    pub is_forced: bool,
}

impl Moved {
    pub fn new(file: &Version, name: &str, to: &Path, is_forced: bool) -> Result<Moved> {
        let document = &file.document;
        document.require_plain()?;
        let outline = document.outline()?;
        let (first, last) = match outline.overloads(name) {
            Some(both) => both,
            None => outline.resolve(name, document.lines()).map(|only| (only, only))?,
        };
        if document.is_notebook() || !first.is_whole_lines || !last.is_whole_lines {
            fail!(INVAL, "`{name}` shares its lines with other text; use `delete` and `append`");
        }
        let is_go = document.language.is_some_and(|it| it.name == "go");
        if is_go
            && first.parent.is_none()
            && document.text()[first.span.start].is_ascii_whitespace()
        {
            fail!(INVAL, "`{name}` is one of a group in parentheses; move the group by its lines");
        }
        let span = with_comments(document, &outline.comments, first.span.start)..last.span.end;
        if !is_forced {
            let symbol_at = Some(last.name_span.start);
            by_name::check_spans(
                document,
                &[Splice { symbol_at, ..Splice::new(span.clone(), vec![]) }],
            )?;
        }
        Ok(Moved {
            from: file.path.clone(),
            span,
            to: to.into(),
            source: document.clone(),
            name: full_name(first).into(),
            is_nested: first.parent.is_some() && document.language.is_some_and(|it| it.is_code()),
            is_forced,
        })
    }

    /// Without the indentation of its first line, but for lines that begin within a string.
    fn text(&self) -> Vec<u8> {
        let old = &self.source.text()[self.span.clone()];
        let indent = &old[..old.len() - old.trim_ascii_start().len()];
        let is_prose = |at: &usize| {
            let all =
                self.source.outline().into_iter().flat_map(|it| [&it.comments, &it.docstrings]);
            all.flatten().any(|it| it.contains(at))
        };
        let (mut text, mut at, mut open) = (Vec::new(), self.span.start, None);
        for line in lines::split(old) {
            text.extend(line.strip_prefix(indent).filter(|_| open.is_none()).unwrap_or(line));
            for quote in LONG_QUOTES {
                let count =
                    line.find_iter(quote).map(|it| at + it).filter(|it| !is_prose(it)).count();
                if count % 2 == 1 && open.is_none_or(|it| it == quote) {
                    open = open.xor(Some(quote));
                }
            }
            at += line.len();
        }
        text.extend((!text.ends_with(b"\n")).then_some(b'\n'));
        text
    }

    fn check_arrival(&self, there: &Document) -> Result<()> {
        let (name, text) = (&self.name, &self.source.text()[self.span.clone()]);
        let is_code = there.language.is_some_and(|it| it.is_code());
        let own = if self.is_nested { name.rsplit('.').next().unwrap_or(name) } else { name };
        let is_there =
            |it: &lensfs_workspace::outline::Symbol| full_name(it) == own && !it.is_block();
        if there.is_notebook() {
            fail!(INVAL, "a notebook has no end to move `{name}` to; insert a cell");
        }
        // Python reads even an ASCII file as UTF-8, unless it says otherwise.
        let has_encoding = !there.text().is_ascii()
            || (there.language.is_some_and(|it| it.name == "python")
                && !there.text().lines().take(2).any(|line| line.contains_str("coding")));
        if !text.is_ascii() && has_encoding && there.is_utf8() != text.is_utf8() {
            fail!(INVAL, "it is in another encoding than `{name}`; convert one file with iconv");
        }
        if is_code
            && self.from != self.to
            && !self.is_forced
            && there.outline()?.named(own).any(is_there)
        {
            fail!(EXIST, "it declares `{own}` already; rename one of them, or give force");
        }
        Ok(())
    }
}

/// Takes the declarations out in the current step, and appends them in one more.
pub fn carry_out(moves: &[Moved], steps: &mut Steps<'_>, documents: &Documents) -> Result<()> {
    let by = |key: fn(&Moved) -> &Path| {
        let mut files: BTreeMap<&Path, Vec<&Moved>> = BTreeMap::new();
        moves.iter().for_each(|it| files.entry(key(it)).or_default().push(it));
        files
    };
    for (path, mut leaving) in by(|it| &it.from) {
        leaving.sort_by_key(|it| it.span.start);
        let text = leaving[0].source.text();
        let intent = steps.intents.entry(path.into()).or_default();
        let touch = |a: &&Moved, b: &&Moved| {
            text.get(a.span.end..b.span.start).is_some_and(|gap| gap.trim_ascii().is_empty())
        };
        for run in leaving.chunk_by(touch) {
            let span = with_blank_lines(text, run[0].span.start..run[run.len() - 1].span.end);
            intent.splices.push(Splice::new(span, Vec::new()));
        }
        let nested = leaving.iter().filter(|it| it.is_nested);
        intent.warnings.extend(nested.map(|it| {
            format!("left_its_holder: {} is now at the top level of {}", it.name, show_path(&it.to))
        }));
    }
    steps.advance()?;
    for (path, arriving) in by(|it| &it.to) {
        append(path, &arriving, steps, documents).in_file(path)?;
    }
    Ok(())
}

fn append(
    path: &Path,
    arriving: &[&Moved],
    steps: &mut Steps<'_>,
    documents: &Documents,
) -> Result<()> {
    let (old, first) = (steps.file(path).map(|file| file.bytes().to_vec()), arriving[0]);
    let exists = old.is_some();
    let there = documents.get(path, old.unwrap_or_else(|| heading(&first.source)));
    there.require_plain()?;
    arriving.iter().try_for_each(|it| it.check_arrival(&there))?;
    let text = there.text();
    let is_python = there.language.is_some_and(|it| it.family == LanguageFamily::Indented);
    let gap: &[u8] = if is_python { b"\n\n" } else { b"\n" };
    let body = arriving.iter().map(|it| it.text()).collect::<Vec<_>>().join(gap);
    let code = text.trim_ascii_end().len().max(bom_length(text));
    let (start, content) = match code == bom_length(text) {
        true => (code, body),
        false => (line_end(text, code - 1), [gap, &body].concat()),
    };
    // An empty file has no line endings of its own to follow.
    let (model, at) =
        if text.contains(&b'\n') { (text, start) } else { (first.source.text(), first.span.start) };
    let content = endings::fit(model, &(at..at), &content);
    let splice = Splice { is_lines: true, ..Splice::new(start..text.len(), content) };
    let new = documents.get(path, splice::apply(text, &mut [splice.clone()])?);
    let is_forced = arriving.iter().any(|it| it.is_forced);
    if !is_forced && there.is_broken_by(&new, &Budget::of(LOCK_TIME))? {
        fail!(
            INVAL,
            "it would not parse with `{}` at its end; give force to skip this check",
            first.name
        );
    }
    if exists {
        let intent = steps.intents.entry(path.into()).or_default();
        intent.splices.push(splice);
        intent.is_forced |= is_forced;
    } else {
        steps.create(Version {
            path: path.into(),
            document: new,
            metadata: Metadata::new(REGULAR),
        });
    }
    Ok(())
}

/// Where the lines of comments start that stand right above a line. Those that head a file stay.
fn with_comments(document: &Document, comments: &[Range<usize>], start: usize) -> usize {
    let (text, mut top) = (document.text(), start);
    for comment in comments[..comments.partition_point(|it| it.end <= start)].iter().rev() {
        let line = line_start(text, comment.start);
        if line <= bom_length(text) && line_end(text, comment.end - 1) == top {
            return start;
        }
        if line_end(text, comment.end - 1) != top
            || !text[line..comment.start].trim_ascii().is_empty()
        {
            break;
        }
        top = line;
    }
    top
}

/// What a new file must start with: in Go, the package clause.
fn heading(source: &Document) -> Vec<u8> {
    let is_go = source.language.is_some_and(|it| it.name == "go");
    let mut lines = lines::split(&source.text()[bom_length(source.text())..]);
    lines.find(|line| is_go && line.starts_with(b"package ")).unwrap_or_default().to_vec()
}

/// Widens whole lines so that the wider of the two gaps around them stays, and none at an edge.
fn with_blank_lines(text: &[u8], span: Range<usize>) -> Range<usize> {
    let (top, above) = (bom_length(text), text[..span.start].trim_ascii_end());
    let below = text[span.end..].trim_ascii_start();
    let is_first = above.len() <= top;
    let start = if is_first { top.min(span.start) } else { line_end(text, above.len() - 1) };
    let end =
        if below.is_empty() { text.len() } else { line_start(text, text.len() - below.len()) };
    let blanks = |part: Range<usize>| lines::count_newlines(&text[part]);
    match (above.last(), below.first()) {
        _ if is_first || below.is_empty() => start..end,
        (_, Some(b'}' | b')')) => start..span.end,
        (Some(b'{' | b':' | b'('), _) => span.start..end,
        _ if blanks(start..span.start) < blanks(span.end..end) => start..span.end,
        _ => span.start..end,
    }
}
