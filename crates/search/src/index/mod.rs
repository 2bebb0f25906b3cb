//! The index. It only narrows a plain scan: a file that it does not know is always searched.

mod build;
mod catalog;
mod file;
mod grams;
mod indexer;
mod prefilter;

use std::sync::Arc;

use lensfs_syntax::Parser;
use lensfs_tree::{Tree, Watcher};

pub use indexer::IndexStatus;
pub use prefilter::Prefilter;

use catalog::{Catalog, Stamps};
use file::GramIndex;
use indexer::Indexer;
use lensfs_history::Storage;
use lensfs_workspace::source::{Ignoring, Listing, Scope};

/// Lists the files that a query must read.
pub struct Finder {
    tree: Arc<Tree>,
    storage: Arc<Storage>,
    /// In a process that lives long enough to keep the index current.
    indexer: Option<Arc<Indexer>>,
}

impl Finder {
    pub fn new(
        tree: Arc<Tree>,
        storage: Arc<Storage>,
        watcher: Option<Arc<Watcher>>,
        parser: Arc<dyn Parser>,
    ) -> std::io::Result<Finder> {
        let indexer = watcher
            .map(|watcher| Indexer::start(tree.clone(), storage.clone(), watcher, parser))
            .transpose()?;
        Ok(Finder { tree, storage, indexer })
    }

    /// The files in the scope that may pass the prefilter, in path order. `None` if the caller must
    /// walk the tree instead.
    pub fn candidates(&self, scope: &Scope, prefilter: &Prefilter) -> Option<Listing> {
        match &self.indexer {
            _ if scope.ignoring != Ignoring::Everything => None,
            Some(indexer) => indexer.candidates(scope, prefilter),
            None => self.checked_against_tree(scope, prefilter),
        }
    }

    /// Every file with its stamp, and what a walk skips. `None` if the caller must walk the tree.
    pub fn stamps(&self) -> Option<Stamps> {
        self.indexer.as_ref()?.stamps()
    }

    /// It grows with every change to a file that is searched. `None` if those are not all watched.
    pub fn change_count(&self) -> Option<u64> {
        self.indexer.as_ref()?.change_count()
    }

    pub fn status(&self) -> IndexStatus {
        match &self.indexer {
            Some(indexer) => indexer.status(),
            None => IndexStatus::off(
                "no daemon keeps it; a cached one is checked against the tree at each search",
            ),
        }
    }

    /// With no watcher, a saved index holds only for the files whose stamps are still the same.
    fn checked_against_tree(&self, scope: &Scope, prefilter: &Prefilter) -> Option<Listing> {
        if *prefilter == Prefilter::None || !scope.dir.as_os_str().is_empty() {
            return None;
        }
        let index = GramIndex::load(self.storage.cache.as_ref().ok()?).ok()?;
        let mut catalog = Catalog::scan(self.tree.clone(), None);
        catalog.install(index);
        catalog.candidates(scope, prefilter)
    }
}
