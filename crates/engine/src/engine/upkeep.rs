//! Looking after what is stored for a workspace, without opening it.

use std::path::Path;
use std::sync::Arc;

use lensfs_history::{History, LOG_NAME, Storage};
use lensfs_tree::Tree;

use crate::callers::SAVED_NAME;
use lensfs_text::scan::{counted, show_path};
use lensfs_workspace::budget::Budget;
use lensfs_workspace::failure::{Result, fail};
use lensfs_workspace::limits::LOCK_TIME;
use lensfs_workspace::source::open_history;

/// Rolls back an edit that a crash left, and gives what the user should be told.
pub fn recover(tree: Arc<Tree>) -> Vec<String> {
    open_history(&tree, Arc::new(Storage::of(&tree)), None).notices()
}

/// Erases the history, the receipts, the log and the index of the workspace that is or was at a
/// path, and with `force` its forks. `tree` is that workspace, if it is there and is not seen through
/// a mount. Gives what the user should be told, or `None` if nothing has ever been stored for it.
pub fn forget(path: &Path, tree: Option<Arc<Tree>>, force: bool) -> Result<Option<Vec<String>>> {
    let history = tree.map(|tree| open_history(&tree, Arc::new(Storage::of(&tree)), None));
    let stores = History::stores_of(path, history.as_deref())?;
    let forks: Vec<_> = stores.iter().flat_map(|store| lensfs_forks::stored_in(store)).collect();
    if let Some(dir) = forks.first().and_then(|fork| fork.parent()).filter(|_| !force) {
        fail!(
            NOTEMPTY,
            "nothing was erased: it has {}, in {}. Merge and drop each, or give --force to erase them too",
            counted(forks.len(), "fork"),
            show_path(dir)
        );
    }
    lensfs_forks::erase(&forks)?;
    let erase =
        || stores.iter().try_for_each(|store| History::erase(store, &[SAVED_NAME, LOG_NAME]));
    let budget = Budget::of(LOCK_TIME);
    match &history {
        Some(history) => history.while_idle(&|| budget.patience(), erase)?,
        None => erase()?,
    };
    Ok((!stores.is_empty()).then(|| history.map(|history| history.notices()).unwrap_or_default()))
}
