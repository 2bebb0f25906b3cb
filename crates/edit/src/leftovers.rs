//! The warnings about names that a plan leaves without a declaration.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::change::{Change, Version};
use super::plan::Plan;
use lensfs_references::{Rewritten, missing_names, still_used};
use lensfs_search::{Finder, Query};
use lensfs_text::scan::{show_line, show_path};
use lensfs_workspace::budget::Budget;
use lensfs_workspace::document::Document;
use lensfs_workspace::source::{Scope, Workspace};

/// An edit waits no longer than this for a warning.
const PATIENCE: Duration = Duration::from_secs(3);

fn side(version: &Option<Version>) -> Option<(&Path, &Arc<Document>)> {
    version.as_ref().map(|it| (&*it.path, &it.document))
}

pub fn warnings(
    plan: &Plan,
    workspace: &Workspace,
    finder: &Finder,
    renamed: &[String],
) -> Vec<String> {
    let (scope, budget) = (Scope::default(), Budget::of(PATIENCE));
    let query = Query { workspace, finder: Some(finder), scope: &scope, budget: &budget };
    let is_code = |change: &&Change| {
        let mut versions = change.before.iter().chain(&change.after);
        versions.any(|it| it.document.language.is_some_and(|language| language.is_code()))
    };
    let edit: Vec<Rewritten<'_>> = (plan.changes.iter().filter(is_code))
        .map(|it| Rewritten { before: side(&it.before), after: side(&it.after), runs: it.runs() })
        .collect();
    let mut warnings = Vec::new();
    for moves in plan.moves.chunk_by(|a, b| (&a.from, &a.to) == (&b.from, &b.to)) {
        let spans: Vec<_> = moves.iter().map(|it| it.span.clone()).collect();
        let names = missing_names(query, &edit, (&moves[0].from, &spans), &moves[0].to).join(", ");
        if !names.is_empty() {
            let (path, names) = (show_path(&moves[0].to), show_line(names.as_bytes()));
            warnings.push(format!("needs_import: {path} lacks {names}"));
        }
    }
    warnings.extend(still_used(query, &edit, renamed));
    warnings
}
