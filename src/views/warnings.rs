//! `F.@warnings` and `.@warnings`

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bstr::ByteSlice;
use serde::Serialize;
use serde_json::json;

use super::{Reading, Rendered, Source};
use crate::document::Document;
use crate::failure::Result;
use crate::limits::{FINDINGS_PER_FILE, QUERY_TIME};
use crate::parallel::find_in_order;
use crate::scan::{Encoding, Finding, decoded_preview, show_path};
use crate::syntax::Language;
use crate::workspace::{Ignoring, Skip};

#[derive(Serialize)]
pub struct Row {
    path: String,
    line: usize,
    column: usize,
    kind: &'static str,
    message: String,
    decoded: Option<String>,
}

pub(super) fn of_file(reading: &Reading<'_>) -> Result<Rendered> {
    let (workspace, path) = (&reading.engine.workspace, reading.subject);
    let rows = match workspace.document(&workspace.resolve(path, true)?) {
        Ok((document, _)) if document.encoding == Encoding::Binary => {
            vec![unscanned(path, 1, Skip::Binary.reason())]
        }
        Ok((document, _)) => rows(path, &document, wants_secrets(reading), 0..usize::MAX),
        Err(failure) if Skip::of(&failure) == Some(Skip::TooLarge) => {
            vec![unscanned(path, 1, Skip::TooLarge.reason())]
        }
        Err(failure) => return Err(failure),
    };
    Ok(render(reading, &rows))
}

pub(super) fn of_tree(reading: &Reading<'_>) -> Result<Rendered> {
    let (engine, mut scope, secrets) = (reading.engine, reading.scope()?, wants_secrets(reading));
    if reading.has("secrets") && scope.ignoring == Ignoring::Everything {
        scope.ignoring = Ignoring::OnlyNeverSource;
    }
    let listing = engine.finder.files(&scope, reading.budget);
    let scan = |(): &mut (), path: &Arc<Path>| match engine.workspace.passing_document(path) {
        // An image has no text to hide anything in, but a script with a NUL in it has.
        Ok(document) if document.encoding == Encoding::Binary => {
            let is_text = Language::by_name(path).is_some() || document.bytes.starts_with(b"#!");
            is_text.then(|| vec![unscanned(path, 1, "it holds a NUL byte, so it counts as binary")])
        }
        Ok(document) => Some(rows(path, &document, secrets, 0..usize::MAX)),
        Err(failure) => engine
            .workspace
            .skip_for(path, &failure)
            .filter(|skip| skip.is_cut())
            .map(|skip| vec![unscanned(path, 1, skip.reason())]),
    };
    let mut found: Vec<Row> = find_in_order(&listing.files, reading.budget, || false, scan)
        .into_iter()
        .flatten()
        .collect();
    found.extend(
        listing
            .skipped
            .iter()
            .filter(|(_, skip)| skip.is_cut())
            .map(|(path, skip)| unscanned(path, 1, skip.reason())),
    );
    if reading.budget.was_cut() {
        found.push(unscanned(
            reading.subject,
            1,
            &format!("cut after {} s; ask smaller directories", QUERY_TIME.as_secs()),
        ));
    }
    Ok(render(reading, &found))
}

pub(super) fn within(source: &Source, span: Range<usize>) -> Vec<Row> {
    rows(&source.path, &source.document, source.mask_secrets, span)
}

pub(super) fn text(rows: &[Row]) -> String {
    let line = |Row { path, line, column, kind, message, decoded }: &Row| {
        let decoded =
            decoded.as_ref().map(|decoded| format!("; decoded: {decoded:?}")).unwrap_or_default();
        format!("{path}:{line}:{column}: {kind}: {message}{}\n", decoded.replace(r"\\", r"\"))
    };
    rows.iter().map(line).collect()
}

fn wants_secrets(reading: &Reading<'_>) -> bool {
    reading.has("secrets") || reading.engine.workspace.secrets
}

fn render(reading: &Reading<'_>, rows: &[Row]) -> Rendered {
    reading.either(|| text(rows), || json!({ "warnings": rows }))
}

fn unscanned(path: &Path, line: usize, why: &str) -> Row {
    Row {
        path: show_path(path),
        line,
        column: 1,
        kind: "unscanned",
        message: why.into(),
        decoded: None,
    }
}

fn rows(path: &Path, document: &Document, with_secrets: bool, span: Range<usize>) -> Vec<Row> {
    let secrets = if with_secrets { document.secrets() } else { &[] };
    let (hidden, surplus) =
        document.hidden().split_at(document.hidden().len().min(FINDINGS_PER_FILE));
    let mut findings: Vec<&Finding> = hidden
        .iter()
        .chain(secrets)
        .filter(|finding| finding.span.start < span.end && span.start < finding.span.end)
        .collect();
    findings.sort_by_key(|finding| finding.span.start);
    // Counted on from the finding before, or one long line would take quadratic time.
    let (text, mut at, mut column) = (document.text(), 0, 1);
    let row = |finding: &Finding| {
        let line = document.lines().line_at(finding.span.start);
        let start = document.lines().after(line - 1).min(finding.span.start);
        (at, column) = if start >= at { (start, 1) } else { (at, column) };
        (at, column) = (finding.span.start, column + text[at..finding.span.start].chars().count());
        Row {
            path: show_path(path),
            line,
            column,
            kind: finding.kind.name(),
            message: finding.message(text),
            decoded: decoded_preview(finding, text),
        }
    };
    let mut rows: Vec<Row> = findings.into_iter().map(row).collect();
    let rest = |finding: &Finding| {
        unscanned(
            path,
            document.lines().line_at(finding.span.start),
            &format!("the scan stopped here, after {FINDINGS_PER_FILE} findings"),
        )
    };
    rows.extend(surplus.iter().filter(|finding| finding.span.start < span.end).map(rest));
    rows
}
