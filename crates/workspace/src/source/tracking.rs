//! Whether git tracks a file, which then is not rebuildable wherever it lies.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use lensfs_history::{History, HistoryOptions, Limits, Storage};
use lensfs_tree::Tree;
use parking_lot::Mutex;

use crate::source::{Drift, GIT_DIR, Repository};

pub struct Tracking {
    tree: Arc<Tree>,
    /// The repository that was asked last, with the top of its work tree.
    last: Mutex<Option<(PathBuf, Repository)>>,
}

/// Also rolls back an edit or an undo that a crash left.
pub fn open_history(
    tree: &Arc<Tree>,
    storage: Arc<Storage>,
    record: Option<Limits>,
) -> Arc<History> {
    let tracking = Tracking::new(tree.clone());
    let tracks = Arc::new(move |path: &Path, is_dir| tracking.tracks(path, is_dir));
    History::open(tree, storage, HistoryOptions { record, tracks })
}

impl Tracking {
    pub fn new(tree: Arc<Tree>) -> Tracking {
        Tracking { tree, last: Mutex::default() }
    }

    /// For a directory, whether it tracks anything in it.
    pub fn tracks(&self, path: &Path, is_dir: bool) -> bool {
        let top = path.ancestors().skip(1).find(|dir| self.tree.lstat(&dir.join(GIT_DIR)).is_ok());
        let (top, mut last) = (top.unwrap_or(Path::new("")), self.last.lock());
        last.take_if(|(dir, repository)| {
            dir != top || matches!(repository.refresh(), Drift::Settings)
        });
        let (_, repository) =
            last.get_or_insert_with(|| (top.into(), Repository::at((*self.tree).clone(), top)));
        repository.tracks(path, is_dir)
    }
}
