//! The index. It only narrows a plain scan: a file that it does not know is always searched.

mod build;
mod catalog;
mod file;
mod grams;
mod keeper;
mod need;

use std::sync::Arc;

use lensfs_tree::{Tree, Watcher};

use keeper::IndexStatus;
pub use need::Need;

use crate::parallel::Budget;
use crate::workspace::{Ignoring, Listing, Scope, Storage};
use catalog::Catalog;
use file::Index;
use keeper::Keeper;

/// Lists the files that a query must read.
pub struct Finder {
    tree: Arc<Tree>,
    storage: Arc<Storage>,
    /// In a process that lives long enough to keep the index current.
    keeper: Option<Arc<Keeper>>,
}

impl Finder {
    pub fn new(
        tree: Arc<Tree>,
        storage: Arc<Storage>,
        watcher: Option<Arc<Watcher>>,
    ) -> std::io::Result<Finder> {
        let keeper = watcher
            .map(|watcher| Keeper::start(tree.clone(), storage.clone(), watcher))
            .transpose()?;
        Ok(Finder { tree, storage, keeper })
    }

    pub fn files(&self, scope: &Scope, budget: &Budget<'_>) -> Listing {
        self.candidates(scope, &Need::Nothing, budget)
    }

    /// The files in the scope that may meet the need, in path order.
    pub fn candidates(&self, scope: &Scope, need: &Need, budget: &Budget<'_>) -> Listing {
        let known = match &self.keeper {
            _ if scope.ignoring != Ignoring::Everything => None,
            Some(keeper) => keeper.candidates(scope, need),
            None => self.checked_against_tree(scope, need),
        };
        known.unwrap_or_else(|| Listing::walked(&self.tree, scope, budget))
    }

    pub fn status(&self) -> IndexStatus {
        match &self.keeper {
            Some(keeper) => keeper.status(),
            None => IndexStatus::off(
                "no daemon keeps it; a cached one is checked against the tree at each search",
            ),
        }
    }

    /// With no watcher, a saved index holds only for the files whose stamps are still the same.
    fn checked_against_tree(&self, scope: &Scope, need: &Need) -> Option<Listing> {
        if *need == Need::Nothing || !scope.dir.as_os_str().is_empty() {
            return None;
        }
        let index = Index::load(self.storage.cache.as_ref().ok()?).ok()?;
        let mut catalog = Catalog::scan(self.tree.clone(), None);
        catalog.install(index);
        catalog.candidates(scope, need)
    }
}
