//! What a merge would break across files, though each side is sound by itself.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use bstr::ByteSlice;
use lensfs_references::{LostUses, Rewritten, lost_uses};
use lensfs_search::Query;
use lensfs_text::line_diff::changed_in;
use lensfs_text::scan::show_path;
use lensfs_workspace::budget::Budget;
use lensfs_workspace::document::Document;
use lensfs_workspace::failure::Result;
use lensfs_workspace::source::{Guarded, Scope, Workspace};

use super::breaks::declarations;
use super::{CHECK_TIME, FileOutcome, Merge, MergedContent, Reason, Sides};
use crate::base::KEPT_BYTES;
use crate::snapshot::TreeSnapshot;

/// A side that removes a declaration and keeps so many of its uses must get it from elsewhere, such as
/// from a package.
const KEPT_USES: usize = 3;

/// A file of code that the merge changes. One that moves is two of these, since its importers lose it.
struct MergedCode<'a> {
    path: &'a Path,
    old: Option<Arc<Document>>,
    new: Option<Arc<Document>>,
}

impl Merge {
    pub(super) fn check_across_files(&mut self, sides: Sides<'_>) -> Result<()> {
        if self.outcomes.is_empty() || self.mirrored.is_empty() {
            return Ok(());
        }
        let (outcomes, mirrored, [from, into]) =
            (self.outcomes.clone(), self.mirrored.clone(), sides.names());
        let arriving = rewrites(sides, &outcomes, [sides.into, sides.from])?;
        let present = rewrites(sides, &mirrored, [sides.from, sides.into])?;
        self.find_lost_uses(sides, &arriving, [sides.into, sides.from], [into, from])?;
        self.find_lost_uses(sides, &present, [sides.from, sides.into], [from, into])?;
        let theirs: BTreeMap<_, _> = present.iter().flat_map(added_to_package).collect();
        for (key, path) in arriving.iter().flat_map(added_to_package) {
            if let Some(other) = theirs.get(&key).filter(|other| **other != path) {
                let detail =
                    format!("{into} has added it to the package too, in {}", show_path(other));
                self.refuse(path, Some(key.2.into()), Reason::Duplicate, detail);
            }
        }
        Ok(())
    }

    /// Asks one side which of its new uses would lose their declarations.
    fn find_lost_uses(
        &mut self,
        sides: Sides<'_>,
        rewrites: &[MergedCode<'_>],
        [own, other]: [&TreeSnapshot; 2],
        [user, remover]: [&str; 2],
    ) -> Result<()> {
        let runs = |it: &MergedCode<'_>| {
            let [old, new] =
                [&it.old, &it.new].map(|it| it.as_ref().map_or(&[][..], |it| it.text()));
            changed_in(old, new)
        };
        let runs: Vec<_> = rewrites.iter().map(runs).collect();
        let edit = rewrites.iter().zip(&runs).map(|(MergedCode { path, old, new }, runs)| {
            let [before, after] =
                [old, new].map(|it| it.as_ref().map(|document| (*path, document)));
            Rewritten { before, after, runs }
        });
        let (source, documents) = (Guarded::live(own.tree.clone()), sides.documents.clone());
        let workspace = &Workspace { source, documents, secrets: false, aliases: Vec::new() };
        let (scope, budget) = (&Scope::default(), &Budget::of(CHECK_TIME));
        for LostUses { name, spots } in
            lost_uses(Query { workspace, finder: None, scope, budget }, &edit.collect::<Vec<_>>())
        {
            let (mut new, mut kept) = (Vec::new(), Vec::new());
            for spot in spots {
                let line = spot.document.text().lines().nth(spot.line() - 1).unwrap_or_default();
                let count = |text: &[u8]| text.lines().filter(|it| *it == line).count();
                let theirs = other
                    .files
                    .contains_key(&*spot.path)
                    .then(|| other.read(&spot.path))
                    .transpose()?;
                let is_new = count(spot.document.text()) > count(&theirs.unwrap_or_default());
                if is_new { &mut new } else { &mut kept }.push(spot);
            }
            for spot in new.iter().filter(|_| kept.len() < KEPT_USES) {
                let place = format!("{}:{}", show_path(&spot.path), spot.line());
                let detail = format!(
                    "{remover} has removed or renamed it, and {user} has a new use at {place}"
                );
                self.refuse(&spot.path, Some(name.clone()), Reason::StillUsed, detail);
            }
        }
        if budget.is_spent() {
            self.notes.push(
                "uses_unchecked: there was no time to look for all uses of removed declarations"
                    .into(),
            );
        }
        Ok(())
    }
}

/// A directory, the line that names a package, and a name in that.
type PackageName<'a> = (&'a Path, &'a [u8], &'a str);

/// The names that a Go file gains, unless it may be for some systems only.
fn added_to_package<'a>(
    MergedCode { path, old, new }: &'a MergedCode<'a>,
) -> Vec<(PackageName<'a>, &'a Path)> {
    let stem = path.to_str().and_then(|it| it.rsplit('/').next()?.strip_suffix(".go"));
    let is_general = |new: &&Arc<Document>| {
        stem.is_some_and(|it| !it.trim_end_matches("_test").contains('_'))
            && !new.text().contains_str("//go:build")
    };
    let (Some(new), Some(dir)) = (new.as_ref().filter(is_general), path.parent()) else {
        return Vec::new();
    };
    let package = new.text().lines().find(|line| line.starts_with(b"package ")).unwrap_or_default();
    let known = old.as_ref().map(|old| declarations(old, false)).unwrap_or_default();
    let added = declarations(new, false).into_keys().filter(|key| !known.contains_key(key));
    added.map(|(name, _)| ((dir, package, name), *path)).collect()
}

fn rewrites<'a>(
    sides: Sides<'_>,
    outcomes: &'a [FileOutcome],
    [own, other]: [&TreeSnapshot; 2],
) -> Result<Vec<MergedCode<'a>>> {
    let read = |side: &TreeSnapshot, path: &Path| -> Result<_> {
        let is_code = lensfs_syntax::Language::by_name(path).is_some_and(|it| it.is_code());
        let is_text =
            side.files.get(path).is_some_and(|it| it.kind().is_file() && it.size <= KEPT_BYTES);
        (is_code && is_text).then(|| Ok(sides.documents.get(path, side.read(path)?))).transpose()
    };
    let mut all = Vec::new();
    for outcome in outcomes {
        let mut old = outcome.old_path.as_ref().map_or(Ok(None), |path| read(own, path))?;
        let new = match outcome.new.as_ref().map(|(.., content)| content) {
            Some(MergedContent::Own) => old.clone(),
            Some(MergedContent::Theirs(path)) => read(other, path)?,
            Some(MergedContent::Merged(merged) | MergedContent::Marked(_, merged)) => {
                old.as_ref().map(|_| merged.clone())
            }
            None => None,
        };
        if let Some(path) = outcome.old_path.as_deref().filter(|old| *old != outcome.path()) {
            all.push(MergedCode { path, old: old.take(), new: None });
        }
        all.push(MergedCode { path: outcome.path(), old, new });
    }
    all.retain(|it| it.old.is_some() || it.new.is_some());
    Ok(all)
}
