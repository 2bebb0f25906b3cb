//! Numbered lines: `F.@full`, `F.@compact`, and `,n` on a span.

use std::fmt::Write;
use std::ops::Range;

use serde_json::json;

use super::{Reading, Rendered, Source, warnings};
use crate::lines::bom_length;
use crate::scan::show;

pub(super) fn full(reading: &Reading<'_>, source: &Source) -> Rendered {
    let whole = bom_length(source.shown())..source.shown().len();
    source.binary_notice(reading, "text").unwrap_or_else(|| span(reading, source, whole))
}

pub(super) fn span(reading: &Reading<'_>, source: &Source, span: Range<usize>) -> Rendered {
    let (first, shown) =
        (source.document.lines().line_at(span.start), show(&source.shown()[span.clone()]));
    render(reading, source, source.header(false), span, (first..).zip(shown.lines()))
}

pub(super) fn compact(reading: &Reading<'_>, source: &Source) -> Rendered {
    if let Some(notice) = source.binary_notice(reading, "text") {
        return notice;
    }
    let (text, outline) =
        (source.shown(), source.document.language.map(|_| source.document.outline()));
    let mut header = source.header(matches!(&outline, Some(Ok(outline)) if outline.partial));
    let comments = match outline {
        Some(Ok(outline)) => &outline.comments[..],
        _ => {
            header.insert_str(header.len() - 1, "; not parsed, so comments stay");
            &[]
        }
    };
    let (mut code, mut at) = (Vec::with_capacity(text.len()), bom_length(text));
    for comment in comments {
        let comment = comment.start.max(at)..comment.end.max(at);
        code.extend_from_slice(&text[at..comment.start]);
        code.extend(text[comment.clone()].iter().filter(|byte| **byte == b'\n'));
        at = comment.end;
    }
    code.extend_from_slice(&text[at..]);
    let shown = show(&code);
    let lines = (1..).zip(shown.lines().map(str::trim_end)).filter(|(_, line)| !line.is_empty());
    render(reading, source, header, 0..text.len(), lines)
}

fn render<'a>(
    reading: &Reading<'_>,
    source: &Source,
    header: String,
    span: Range<usize>,
    lines: impl Iterator<Item = (usize, &'a str)>,
) -> Rendered {
    let rows = warnings::within(source, span);
    if reading.has("json") {
        let lines: Vec<_> =
            lines.map(|(line, text)| json!({ "line": line, "text": text })).collect();
        return Rendered::Json(source.json(json!({ "warnings": rows, "text": lines })));
    }
    let mut text = header + &warnings::text(&rows);
    for (number, line) in lines {
        let _ = writeln!(text, "{number}\t{line}");
    }
    Rendered::Text(text)
}
