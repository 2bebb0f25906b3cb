//! The files that differ between a point and now.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use lensfs_syntax::Language;

use crate::changes::differences;
use crate::point::Point;
use crate::state::State;
use lensfs_workspace::budget::Budget;
use lensfs_workspace::document::Document;
use lensfs_workspace::failure::{Result, fail};
use lensfs_workspace::parallel::find_in_order;
use lensfs_workspace::source::Skip;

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
pub fn since(
    point: &Point,
    state: &State,
    budget: &Budget<'_>,
    also: Option<&Arc<Path>>,
    is_wanted: impl Fn(&Path) -> bool,
) -> Result<Vec<Changed>> {
    let top = point.revision().map_or(Path::new(""), |revision| &revision.repo.dir);
    let (found, _) = differences([point, &Point::Now], top, state, budget)?;
    let paths: BTreeSet<Arc<Path>> =
        found.into_iter().map(|it| it.path.into()).chain(also.cloned()).collect();
    let paths: Vec<Arc<Path>> = paths.into_iter().filter(|path| is_wanted(path)).collect();
    let past = point.workspace(state);
    let compare = |(): &mut (), path: &Arc<Path>| {
        let [old, new] = [&past, &state.workspace].map(|workspace| {
            match workspace.load_uncached(path, budget) {
                Err(failure) if Skip::of(&failure).is_none() => Ok(None),
                loaded => loaded.map(|loaded| Some(loaded.document)),
            }
        });
        match (&old, &new) {
            (Ok(Some(old)), Ok(Some(new))) if old.hash == new.hash => None,
            _ => Some(Changed { path: path.clone(), old, new }),
        }
    };
    let changed = find_in_order(&paths, budget, || false, compare);
    match budget.cut() {
        Some(cut) => fail!(TIMEDOUT, "the search for changed files was {cut}"),
        None => Ok(changed),
    }
}
