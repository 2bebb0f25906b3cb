//! The files that differ between a point and now.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use lensfs_syntax::Language;

use crate::document::Document;
use crate::failure::{Result, fail};
use crate::parallel::find_in_order;
use crate::search::Query;
use crate::source::{Scope, Skip, Workspace};

pub struct Changed {
    pub path: Arc<Path>,
    /// `None` where there is no such file.
    pub old: Result<Option<Arc<Document>>>,
    pub new: Result<Option<Arc<Document>>>,
}

impl Changed {
    pub fn versions(&self) -> [Option<&Arc<Document>>; 2] {
        [&self.old, &self.new].map(|version| version.as_ref().ok()?.as_ref())
    }

    pub fn language(&self) -> Option<&'static Language> {
        self.versions().into_iter().flatten().find_map(|document| document.language)
    }
}

/// In path order.
pub fn between(
    past: &Workspace,
    now: Query<'_>,
    also: Option<&Arc<Path>>,
    is_wanted: impl Fn(&Path) -> bool,
) -> Result<Vec<Changed>> {
    let now = Query { scope: &Scope::default(), ..now };
    let then = Query { workspace: past, finder: None, ..now };
    let paths: BTreeSet<Arc<Path>> =
        then.files().files.into_iter().chain(now.files().files).chain(also.cloned()).collect();
    let paths: Vec<Arc<Path>> = paths.into_iter().filter(|path| is_wanted(path)).collect();
    let compare = |(): &mut (), path: &Arc<Path>| {
        let [old, new] = [past, now.workspace].map(|workspace| {
            match workspace.load_uncached(path, now.budget) {
                Err(failure) if Skip::of(&failure).is_none() => Ok(None),
                loaded => loaded.map(|loaded| Some(loaded.document)),
            }
        });
        match (&old, &new) {
            (Ok(Some(old)), Ok(Some(new))) if old.hash == new.hash => None,
            (Err(old), Err(new)) if old.errno == new.errno => None,
            _ => Some(Changed { path: path.clone(), old, new }),
        }
    };
    let changed = find_in_order(&paths, now.budget, || false, compare);
    match now.budget.cut() {
        Some(cut) => fail!(TIMEDOUT, "the search for changed files was {cut}"),
        None => Ok(changed),
    }
}
