//! Findings of hidden text and secrets, as rows.

use std::ops::Range;
use std::path::Path;

use bstr::ByteSlice;
use serde::Serialize;

use super::ViewedFile;
use lensfs_text::scan::{Finding, decoded_preview, show_path};
use lensfs_workspace::document::Document;
use lensfs_workspace::limits::FINDINGS_PER_FILE;

#[derive(Serialize)]
pub struct FindingRow {
    path: String,
    line: usize,
    column: usize,
    kind: &'static str,
    message: String,
    decoded: Option<String>,
}

pub fn within(file: &ViewedFile, span: Range<usize>) -> Vec<FindingRow> {
    rows(&file.path, file.document(), file.mask_secrets, span)
}

pub fn text(rows: &[FindingRow]) -> String {
    let line = |FindingRow { path, line, column, kind, message, decoded }: &FindingRow| {
        let decoded =
            decoded.as_ref().map(|decoded| format!("; decoded: {decoded:?}")).unwrap_or_default();
        format!("{path}:{line}:{column}: {kind}: {message}{}\n", decoded.replace(r"\\", r"\"))
    };
    rows.iter().map(line).collect()
}

pub fn unscanned(path: &Path, line: usize, why: &str) -> FindingRow {
    FindingRow {
        path: show_path(path),
        line,
        column: 1,
        kind: "unscanned",
        message: why.into(),
        decoded: None,
    }
}

pub fn rows(
    path: &Path,
    document: &Document,
    with_secrets: bool,
    span: Range<usize>,
) -> Vec<FindingRow> {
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
        FindingRow {
            path: show_path(path),
            line,
            column,
            kind: finding.kind.name(),
            message: finding.message(text),
            decoded: decoded_preview(finding, text),
        }
    };
    let mut rows: Vec<FindingRow> = findings.into_iter().map(row).collect();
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
