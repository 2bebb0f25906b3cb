//! `F.@symbol/NAME` and `F.@lines/A-B`: a span's very bytes, unless they are not to be trusted.

use std::ops::Range;

use serde_json::json;

use super::{Reading, Rendered, Source, numbered, warnings};
use crate::edit::{Place, read_span};
use crate::failure::{InFile, Result, fail};
use crate::lines::LineRange;
use crate::name::{Request, View};
use crate::scan::{self, Encoding, Finding, show};

/// The span that a `symbol` or `lines` view is of.
pub fn place_of(request: &Request) -> Result<Place> {
    let argument = String::from_utf8_lossy(&request.argument);
    match request.spec.view {
        View::Lines => LineRange::parse(&argument).map(Place::Lines),
        _ => Ok(Place::Symbol(argument.into())),
    }
}

pub(super) fn render(reading: &Reading<'_>, source: &Source) -> Result<Rendered> {
    let document = &source.document;
    if document.encoding == Encoding::Binary || !(reading.has("n") || reading.has("json")) {
        document.require_plain().in_file(&source.path)?;
    }
    let span = read_span(document, &place_of(reading.request)?).in_file(&source.path)?;
    if let Some(rev) = reading.request.options.values("rev").find(|rev| *rev != document.rev()) {
        return Ok(Rendered::Refused(document.stale(rev).in_file(&source.path)));
    }
    Ok(if reading.has("n") {
        numbered::span(reading, source, span)
    } else if reading.has("json") {
        let ((start, end), text) =
            (document.lines().lines_of(&span), show(&source.shown()[span.clone()]));
        Rendered::Json(source.json(json!({ "start": start, "end": end, "warnings": warnings::within(source, span), "text": text })))
    } else {
        match if reading.has("force") { Ok(()) } else { check_trusted(source, &span) } {
            Ok(()) => Rendered::Exact(document.bytes[span].to_vec()),
            Err(failure) => Rendered::Refused(failure.in_file(&source.path)),
        }
    })
}

fn check_trusted(source: &Source, span: &Range<usize>) -> Result<()> {
    let document = &source.document;
    let is_inside = |finding: &Finding| {
        finding.withheld && finding.span.start < span.end && span.start < finding.span.end
    };
    let secret = source
        .mask_secrets
        .then(|| document.secrets().iter().find(|finding| is_inside(finding)).cloned());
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
