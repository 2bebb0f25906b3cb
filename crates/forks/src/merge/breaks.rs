//! What a merge by lines would break, though each side is sound by itself.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bstr::ByteSlice;
use lensfs_references::{Rewritten, lost_uses};
use lensfs_search::Query;
use lensfs_syntax::SymbolKind;
use lensfs_text::line_diff::changed_in;
use lensfs_text::scan::show_path;
use lensfs_workspace::budget::Budget;
use lensfs_workspace::document::Document;
use lensfs_workspace::failure::Result;
use lensfs_workspace::outline::counted;
use lensfs_workspace::source::{Guarded, Scope, Workspace};

use super::{Content, Merge, Outcome, Reason, Sides};
use crate::base::KEPT_BYTES;
use crate::snapshot::Snapshot;

const CHECK_TIME: Duration = Duration::from_secs(120);
/// There a function's name may be declared again with other parameters.
const OVERLOADING: [&str; 7] = ["java", "kotlin", "scala", "swift", "csharp", "cpp", "elixir"];

/// How often each name is declared, with what tells overloads apart.
fn declarations(document: &Document) -> BTreeMap<(&str, &[u8]), usize> {
    use SymbolKind::*;
    let (mut counts, Ok(outline), Some(language)) =
        (BTreeMap::new(), document.outline(), document.language)
    else {
        return BTreeMap::new();
    };
    for symbol in outline.symbols.iter().chain(&outline.members) {
        // These may be opened again, or have no name of their own.
        let may_repeat = matches!(
            symbol.kind,
            Impl | Extension
                | Namespace
                | Module
                | Section
                | Block
                | Element
                | Rule
                | Item
                | Test
                | Decl
                | Alter
                | Package
        ) || symbol.kind.is_cell()
            || (language.id == "go" && ["init", "_"].contains(&&*symbol.name));
        if !may_repeat && (language.is_code() || symbol.kind == Key) {
            let name = counted(&symbol.address).map_or(&*symbol.address, |(name, _)| name);
            let rest = document
                .text()
                .get(symbol.name_span.end..symbol.declaration.end)
                .unwrap_or_default();
            let is_overloaded = symbol.kind == Fn && OVERLOADING.contains(&language.id);
            let parameters =
                if is_overloaded { rest.split_str(")").next().unwrap_or_default() } else { b"" };
            *counts.entry((name, parameters)).or_default() += 1;
        }
    }
    counts
}

impl Merge {
    /// For a file that both sides have changed.
    pub(super) fn find_breaks(
        &mut self,
        path: &Path,
        sides: [&Document; 2],
        merged: &Document,
    ) -> Result<()> {
        let (before, budget) = (sides.map(declarations), Budget::of(CHECK_TIME));
        let count = self.conflicts.len();
        for (key, now) in declarations(merged) {
            let most = before.iter().map(|side| side.get(&key).copied().unwrap_or(0)).max();
            // Where a side has it twice already, that is how the name is used, as under `#[cfg]`.
            if now > 1 && most == Some(1) {
                self.refuse(
                    path,
                    Some(key.0.into()),
                    Reason::Duplicate,
                    "both have added it, so it would be declared twice",
                );
            }
        }
        if self.conflicts.len() == count
            && sides[0].is_broken_by(merged, &budget)?
            && sides[1].is_broken_by(merged, &budget)?
        {
            self.refuse(
                path,
                None,
                Reason::Syntax,
                "it parses on each side, and would not once they are merged",
            );
        }
        Ok(())
    }

    /// Each side is asked which of its uses would lose their declarations. Only its new uses count.
    pub(super) fn find_lost_declarations(&mut self, sides: Sides<'_>) -> Result<()> {
        if self.outcomes.is_empty() || self.mirrored.is_empty() {
            return Ok(());
        }
        let [from, into] = sides.names();
        let views = [
            (self.outcomes.clone(), [sides.into, sides.from], [into, from]),
            (self.mirrored.clone(), [sides.from, sides.into], [from, into]),
        ];
        for (outcomes, [own, other], [user, remover]) in views {
            let versions = outcomes
                .iter()
                .map(|it| versions(sides, it, [own, other]))
                .collect::<Result<Vec<_>>>()?;
            let text = |it: &Option<Arc<Document>>| {
                it.as_ref().map_or(Vec::new(), |it| it.text().to_vec())
            };
            let runs: Vec<_> =
                versions.iter().map(|[old, new]| changed_in(&text(old), &text(new))).collect();
            let edit: Vec<Rewritten<'_>> = (outcomes.iter().zip(&versions).zip(&runs))
                .filter(|((_, both), _)| both.iter().any(Option::is_some))
                .map(|((outcome, [old, new]), runs)| Rewritten {
                    before: outcome.old_path.as_deref().zip(old.as_ref()),
                    after: new.as_ref().map(|new| (outcome.path(), new)),
                    runs,
                })
                .collect();
            let source = Guarded::live(own.tree.clone());
            let workspace = Workspace {
                source,
                documents: sides.documents.clone(),
                secrets: false,
                aliases: Vec::new(),
            };
            let (scope, budget) = (Scope::default(), Budget::of(CHECK_TIME));
            for (name, spot) in lost_uses(
                Query { workspace: &workspace, finder: None, scope: &scope, budget: &budget },
                &edit,
            ) {
                let line = spot.document.text().lines().nth(spot.line() - 1).unwrap_or_default();
                let count = |text: &[u8]| text.lines().filter(|it| *it == line).count();
                let theirs = other
                    .files
                    .contains_key(&*spot.path)
                    .then(|| other.read(&spot.path))
                    .transpose()?;
                if count(spot.document.text()) > count(&theirs.unwrap_or_default()) {
                    let place = format!("{}:{}", show_path(&spot.path), spot.line());
                    let detail = format!(
                        "{remover} has removed or renamed it, and {user} has a new use at {place}"
                    );
                    self.refuse(&spot.path, Some(name), Reason::StillUsed, detail);
                }
            }
            if budget.is_spent() {
                self.notes.push("uses_unchecked: there was no time to look for all uses of removed declarations".into());
            }
        }
        Ok(())
    }
}

/// A file of code before and after an outcome. Other files have neither.
fn versions(
    sides: Sides<'_>,
    outcome: &Outcome,
    [own, other]: [&Snapshot; 2],
) -> Result<[Option<Arc<Document>>; 2]> {
    let read = |side: &Snapshot, path: &Path| {
        let is_code = lensfs_syntax::Language::by_name(path).is_some_and(|it| it.is_code());
        let is_text =
            side.files.get(path).is_some_and(|it| it.kind().is_file() && it.size <= KEPT_BYTES);
        (is_code && is_text).then(|| Ok(sides.documents.get(path, side.read(path)?))).transpose()
    };
    let old: Result<_> = outcome.old_path.as_ref().map_or(Ok(None), |path| read(own, path));
    let old = old?;
    let new = match outcome.new.as_ref().map(|(.., content)| content) {
        Some(Content::Own) => old.clone(),
        Some(Content::Theirs(path)) => read(other, path)?,
        Some(Content::Merged(merged)) => old.as_ref().map(|_| merged.clone()),
        None => None,
    };
    Ok([old, new])
}
