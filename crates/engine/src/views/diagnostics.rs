//! What `F.@check` and `.@check` share: their options, and how diagnostics are printed.

use std::collections::BTreeMap;

use bstr::ByteSlice;
use serde::Serialize;
use serde_json::{Value, json};

use crate::check::{Checked, Report};
use crate::point::Point;
use crate::views::Context;
use lensfs_lsp::{Diagnostic, Severity};
use lensfs_text::scan::{self, counted, show_line, show_path};
use lensfs_workspace::document::Document;
use lensfs_workspace::failure::Result;
use lensfs_workspace::name::Options;

const LIMIT: usize = 100;
/// The most unchecked files that the text names for each reason.
const MOST_NAMED: usize = 5;
const LONGEST_MESSAGE: usize = 400;
const QUOTES: [char; 3] = ['"', '\'', '`'];

pub struct CheckOptions {
    pub only_new: bool,
    since: Option<String>,
    limit: usize,
}

#[derive(Serialize)]
struct DiagnosticRow {
    path: String,
    line: usize,
    column: usize,
    severity: &'static str,
    message: String,
    source: String,
    code: Option<String>,
}

pub struct CheckResults {
    rows: Vec<DiagnosticRow>,
    /// Of errors, warnings and the rest.
    counts: [usize; 3],
    unchecked: Vec<(String, String)>,
    checked: usize,
    old: usize,
    point: Option<String>,
    only_new: bool,
    has_servers: bool,
}

impl CheckOptions {
    pub fn parse(options: &mut Options) -> CheckOptions {
        let (only_new, since) = (options.flag("new"), options.text("since"));
        CheckOptions { only_new, since, limit: options.cap("limit").unwrap_or(LIMIT) }
    }

    pub fn names_point(&self) -> bool {
        self.since.is_some()
    }

    /// The point to compare with, and its name. With no mount there may be no `start`.
    pub fn past(&self, context: &Context<'_>) -> Result<(String, Point)> {
        let at = |point: &str| {
            let Context { path, state, budget, .. } = *context;
            Ok((
                point.to_owned(),
                Point::named((None, context.caller), point.as_bytes(), path, state, budget)?,
            ))
        };
        match &self.since {
            Some(point) => at(point),
            None => at("start").or_else(|failure: lensfs_workspace::failure::Failure| {
                at("HEAD").map_err(|_| failure.within("give a point with ,since=POINT"))
            }),
        }
    }

    pub fn found(
        &self,
        report: Report,
        point: Option<String>,
        context: &Context<'_>,
    ) -> CheckResults {
        let mut all: Vec<(&Checked, &Diagnostic)> = report
            .files
            .iter()
            .flat_map(|it| it.diagnostics.iter().map(move |diagnostic| (it, diagnostic)))
            .collect();
        let mut counts = [0; 3];
        all.iter().for_each(|(_, diagnostic)| counts[diagnostic.severity as usize] += 1);
        // Errors come first, so that the limit drops warnings before them.
        all.sort_by_key(|(_, diagnostic)| diagnostic.severity);
        all.truncate(self.limit);
        all.sort_by_key(|(checked, diagnostic)| (&checked.file.path, diagnostic.offset));
        let row = |(checked, diagnostic): (&Checked, &Diagnostic)| {
            let (document, offset) = (&checked.file.document, diagnostic.offset);
            let line = document.lines().line_at(offset);
            let before =
                document.text().get(document.lines().after(line - 1)..offset).unwrap_or_default();
            DiagnosticRow {
                path: show_path(&checked.file.path),
                line,
                column: lensfs_text::lines::without_ending(before).chars().count() + 1,
                severity: match diagnostic.severity {
                    Severity::Error => "error",
                    Severity::Warning => "warning",
                    Severity::Info => "info",
                },
                message: one_line(&without_secrets(&diagnostic.message, document, context)),
                source: diagnostic.source.clone(),
                code: diagnostic.code.as_deref().map(one_line),
            }
        };
        CheckResults {
            rows: all.into_iter().map(row).collect(),
            counts,
            checked: report
                .files
                .iter()
                .filter(|it| !report.unchecked.contains_key(&it.file.path))
                .count(),
            unchecked: report
                .unchecked
                .iter()
                .map(|(path, why)| (show_path(path), one_line(why)))
                .collect(),
            old: report.old,
            point: point.as_deref().map(one_line),
            only_new: self.only_new,
            has_servers: context.state.servers.is_some(),
        }
    }
}

/// Masks secrets in a server's message. A server quotes a value without the name that marks it as a
/// secret, and the value may come from any file. So every quoted value is judged as if it had such
/// a name.
pub fn without_secrets(said: &str, document: &Document, context: &Context<'_>) -> String {
    if !context.workspace.secrets {
        return said.into();
    }
    let said = document.to_mask().iter().fold(said.to_owned(), |said, secret| {
        let [plain, masked] =
            [false, true].map(|masks| document.shown(masks)[secret.span.clone()].to_str_lossy());
        said.replace(&*plain, &masked)
    });
    let judged = |piece: &str| {
        let value = piece.trim_end_matches(QUOTES);
        match scan::secrets(format!("secret = \"{value}\"").as_bytes()).is_empty() {
            true => piece.to_owned(),
            false => "*".repeat(value.len()) + &piece[value.len()..],
        }
    };
    let mut pieces = said.split_inclusive(QUOTES);
    pieces.next().map(str::to_owned).into_iter().chain(pieces.map(judged)).collect()
}

fn one_line(text: &str) -> String {
    show_line(text.split_whitespace().collect::<Vec<_>>().join(" ").as_bytes())
}

impl CheckResults {
    fn more(&self) -> usize {
        self.counts.iter().sum::<usize>() - self.rows.len()
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        for DiagnosticRow { path, line, column, severity, message, .. } in &self.rows {
            let message = lensfs_syntax::shorten(message, LONGEST_MESSAGE);
            text += &format!("{path}:{line}:{column}: {severity}: {message}\n");
        }
        let mut by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        self.unchecked.iter().for_each(|(path, why)| by_reason.entry(why).or_default().push(path));
        for (why, paths) in by_reason {
            let (named, rest) = paths.split_at(paths.len().min(MOST_NAMED));
            let rest = if rest.is_empty() {
                String::new()
            } else {
                format!(" and {} more (see ,json)", rest.len())
            };
            text += &format!("unchecked: {}{rest}: {why}\n", named.join(", "));
        }
        text + &self.summary()
    }

    fn summary(&self) -> String {
        let new = if self.only_new { "new " } else { "" };
        let kinds =
            self.counts.iter().zip(["error", "warning", "note"]).filter(|(count, _)| **count > 0);
        let kinds: Vec<String> =
            kinds.map(|(count, kind)| counted(*count, &format!("{new}{kind}"))).collect();
        let since = self.point.as_ref().map_or(String::new(), |point| format!(" since {point}"));
        let files = counted(self.checked, "file");
        let parts = [
            match kinds.is_empty() {
                false => Some(format!("{}{since}; {files} checked", kinds.join(", "))),
                true if self.checked > 0 => Some(format!("no {new}errors{since} in {files}")),
                true => self.unchecked.is_empty().then(|| format!("no code has changed{since}")),
            },
            (!self.unchecked.is_empty())
                .then(|| format!("{} unchecked", counted(self.unchecked.len(), "file"))),
            (self.old > 0).then(|| format!("{} old left out", self.old)),
            (self.more() > 0).then(|| format!("{} not shown, which ,limit=0 shows", self.more())),
            (!self.has_servers).then(|| "syntax only, without --lsp".into()),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("; ") + "\n"
    }

    pub fn json(&self) -> Value {
        let unchecked =
            self.unchecked.iter().map(|(path, reason)| json!({ "path": path, "reason": reason }));
        json!({
            "diagnostics": self.rows,
            "unchecked": unchecked.collect::<Value>(),
            "checked": self.checked,
            "old": self.old,
            "more": self.more(),
            "since": self.point,
            "lsp": self.has_servers,
        })
    }
}
