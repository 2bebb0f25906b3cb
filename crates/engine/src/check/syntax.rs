//! Syntax errors, and how they go together with a server's diagnostics.

use lensfs_syntax::{LanguageFamily, SyntaxError, Verdict};

use super::Checked;
use lensfs_lsp::{AskedFile, Diagnostic, Severity};
use lensfs_search::Query;
use lensfs_workspace::document::Document;
use lensfs_workspace::failure::{Result, fail};
use lensfs_workspace::parallel::find_in_order;

const SOURCE: &str = "syntax";

pub fn check_each(files: Vec<AskedFile>, query: Query<'_>) -> Vec<Checked> {
    let parse = |(): &mut (), file: &AskedFile| Some(errors(&file.document, query));
    let mut found = find_in_order(&files, query.budget, || false, parse).into_iter();
    let checked = |file| match found.next() {
        Some(Ok(diagnostics)) => Checked { file, diagnostics, doubt: None },
        Some(Err(failure)) => {
            let cause = Some(failure.message());
            Checked { file, diagnostics: Vec::new(), doubt: cause }
        }
        None => Checked {
            file,
            diagnostics: Vec::new(),
            doubt: query.budget.cut().map(|cut| cut.to_string()),
        },
    };
    files.into_iter().map(checked).collect()
}

fn errors(document: &Document, query: Query<'_>) -> Result<Vec<Diagnostic>> {
    let Some(language) = document.language else { fail!(NOTSUP, "it is in no known language") };
    if language.family == LanguageFamily::Prose {
        return Ok(Vec::new());
    }
    if !language.is_judged() {
        fail!(NOTSUP, "its language is only outlined, and not checked");
    }
    let error = |offset, message: &str| {
        // The message may quote the text.
        let general = message.split(':').next().filter(|_| query.workspace.secrets);
        let message = general.unwrap_or(message).into();
        Diagnostic { offset, severity: Severity::Error, message, source: SOURCE.into(), code: None }
    };
    let (validity, lines) = (document.validity_within(query.budget)?, document.lines());
    // Where a grammar objects and the language's own checker is installed, that decides.
    match (!validity.errors.is_empty()).then(|| document.verdict()).flatten() {
        Some(Verdict::Valid) => Ok(Vec::new()),
        Some(Verdict::Invalid { line, message, .. }) => {
            let start = lines.after(line.min(lines.count()).saturating_sub(1));
            Ok(vec![error(start, &format!("syntax error: {message}"))])
        }
        None => {
            let all = validity.errors.iter().chain(&validity.broken_rule);
            let mut all: Vec<_> =
                all.map(|SyntaxError { span, message }| error(span.start, message)).collect();
            all.sort_by_key(|error| error.offset);
            all.dedup_by_key(|error| lines.line_at(error.offset));
            Ok(all)
        }
    }
}

/// Adds a server's diagnostics, so that a syntax error which both have found is told once.
pub fn join(checked: &mut Checked, mut more: Vec<Diagnostic>, is_whole: bool) {
    let (document, own) = (&checked.file.document, &mut checked.diagnostics);
    let line = |diagnostic: &Diagnostic| document.lines().line_at(diagnostic.offset);
    let is_error = |diagnostic: &Diagnostic| diagnostic.severity == Severity::Error;
    // A grammar only comes close to its language, and a compiler knows better.
    if is_whole && document.language.is_some_and(|language| !language.is_exact()) {
        own.retain(|error| more.iter().any(|other| is_error(other) && line(other) == line(error)));
    }
    more.retain(|other| !is_error(other) || own.binary_search_by_key(&line(other), line).is_err());
    own.append(&mut more);
    own.sort_by(|one, other| (one.offset, &one.message).cmp(&(other.offset, &other.message)));
    own.dedup_by(|one, other| (one.offset, &one.message) == (other.offset, &other.message));
}
