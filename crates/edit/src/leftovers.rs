//! The names that a plan leaves without a declaration, or with another.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::change::{Change, Version};
use super::plan::{Moved, Plan};
use lensfs_references::{Consequences, DeclarationMove, Moves, Rewritten, still_used};
use lensfs_search::{Finder, Query};
use lensfs_text::scan::{show_line, show_path};
use lensfs_workspace::budget::Budget;
use lensfs_workspace::document::Document;
use lensfs_workspace::failure::{Result, fail};
use lensfs_workspace::source::{Scope, Workspace};

/// An edit waits no longer than this for a warning.
const PATIENCE: Duration = Duration::from_secs(3);

fn side(version: &Option<Version>) -> Option<(&Path, &Arc<Document>)> {
    version.as_ref().map(|it| (&*it.path, &it.document))
}

/// Refuses a move after which a name would mean something else.
pub fn warnings(
    plan: &Plan,
    workspace: &Workspace,
    finder: &Finder,
    renamed: &[String],
) -> Result<Vec<String>> {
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
    let all: Vec<DeclarationMove<'_>> = plan
        .moves
        .iter()
        .map(|it| DeclarationMove { from: &it.from, span: it.span.clone(), to: &it.to })
        .collect();
    let (moves, mut seen) = (Moves::new(query, &edit, &all), BTreeSet::new());
    for Moved { from, to, name, .. } in
        plan.moves.iter().filter(|it| seen.insert((&it.from, &it.to)))
    {
        let Consequences { missing, relative, conflict, warnings: more, unchecked } =
            moves.consequences(from, to);
        let is_forced =
            plan.moves.iter().any(|it| (&it.from, &it.to) == (from, to) && it.is_forced);
        let (path, list) =
            (show_path(to), |names: Vec<String>| show_line(names.join(", ").as_bytes()));
        match conflict {
            Some(conflict) if is_forced => warnings.push(format!("changed_meaning: {conflict}")),
            Some(conflict) => {
                let name = show_line(name.as_bytes());
                fail!(
                    EXIST,
                    "`{name}` cannot move to {path}: {conflict}; mend that first, or give force"
                )
            }
            None => {}
        }
        if !missing.is_empty() {
            warnings.push(format!("needs_import: {path} lacks {}", list(missing)));
        }
        if !relative.is_empty() {
            warnings.push(format!(
                "changed_meaning: in {path}, these depend on the file: {}",
                list(relative)
            ));
        }
        warnings.extend(more);
        if let Some(why) =
            unchecked.map(|it| format!("in {it}")).or(budget.cut().map(|_| "in time".into()))
        {
            warnings.push(format!(
                "uses_unchecked: what the moved code needs in {path} cannot be told {why}"
            ));
        }
    }
    warnings.extend(still_used(query, &edit, renamed));
    Ok(warnings)
}
