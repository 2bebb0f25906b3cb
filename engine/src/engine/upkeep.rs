//! Looking after what is stored for a workspace, without opening it.

use std::sync::Arc;

use lensfs_tree::Tree;

use crate::callers::SAVED_NAME;
use crate::edit::Editor;
use crate::failure::Result;
use crate::storage::{LOG_NAME, Storage};
use crate::timeline::{self, Timeline};
use crate::views::SPECS;

/// Rolls back an edit that a crash left, and gives what the user should be told.
pub fn recover(tree: Arc<Tree>) -> Result<Vec<String>> {
    let storage = Arc::new(Storage::of(tree.path()));
    let timeline = Timeline::new(tree.clone(), storage.clone(), None);
    crate::state::recover(&Editor::new(tree, storage, SPECS), &timeline)
}

/// Erases the history, the timeline, the receipts, the log and the index.
pub fn forget(tree: Arc<Tree>) -> Result<()> {
    let storage = Arc::new(Storage::of(tree.path()));
    Editor::new(tree, storage.clone(), SPECS).erase_history(|| Timeline::erase(&storage))?;
    storage
        .state()?
        .clear(|name| name != SAVED_NAME && name != LOG_NAME && name != timeline::DIRECTORY)?;
    Ok(storage.cache.as_ref().map_err(Clone::clone)?.clear(|_| false)?)
}
