//! Looking after what is stored for a workspace, without opening it.

use std::path::Path;
use std::sync::Arc;

use lensfs_history::{History, LOG_NAME, Storage};
use lensfs_tree::Tree;

use crate::callers::SAVED_NAME;
use crate::state::open_history;
use lensfs_workspace::budget::Budget;
use lensfs_workspace::failure::Result;
use lensfs_workspace::limits::LOCK_TIME;

/// Rolls back an edit that a crash left, and gives what the user should be told.
pub fn recover(tree: Arc<Tree>) -> Vec<String> {
    open_history(&tree, Arc::new(Storage::of(&tree)), None).notices()
}

/// Erases the history, the receipts, the log and the index of the workspace that is or was at a
/// path. `tree` is that workspace, if it is there and is not seen through a mount. Gives what the
/// user should be told, or `None` if nothing has ever been stored for such a workspace.
pub fn forget(path: &Path, tree: Option<Arc<Tree>>) -> Result<Option<Vec<String>>> {
    let history = tree.map(|tree| open_history(&tree, Arc::new(Storage::of(&tree)), None));
    let erase = || History::erase(path, history.as_deref(), &[SAVED_NAME, LOG_NAME]);
    let budget = Budget::of(LOCK_TIME);
    let is_found = match &history {
        Some(history) => history.while_idle(&|| budget.patience(), erase)?,
        None => erase()?,
    };
    Ok(is_found.then(|| history.map(|history| history.notices()).unwrap_or_default()))
}
