//! A plain change is logged before it is made, so a process that is killed in between leaves the
//! record of a change that never was. Only the log's last frame can be one.

use lensfs_tree::Tree;

use super::LoggedRecord;
use crate::file::{FileStat, StoredPath};
use crate::record::{Content, Event};

/// Whether the tree shows that the change of names in this frame was never made. Times of change
/// tell that from one which was made, and then reversed from outside. A write or a change of
/// attributes needs no such care, since taking back one that was never made does nothing.
pub fn is_unmade(tree: &Tree, frame: &[LoggedRecord]) -> bool {
    // A transaction's frame begins with its label, and is written after its changes.
    let is_label = |it: &LoggedRecord| matches!(it.record.event, Event::Step(_));
    let Some(last) = frame.last().filter(|_| !frame.iter().any(is_label)) else { return false };
    let found = |path: &StoredPath, file: &FileStat| {
        FileStat::in_tree(tree, path).ok().flatten().filter(|now| now.id.is(file.id))
    };
    match &last.record.event {
        Event::Create { path, .. } | Event::Link { path, .. } => {
            let dir = path.parent().and_then(|dir| FileStat::in_tree(tree, dir).ok()?);
            dir.is_some_and(|dir| dir.changed_ns <= last.time_ns)
                && FileStat::in_tree(tree, path) == Ok(None)
        }
        // Holding it has changed it.
        Event::Remove { path, file, content: Content::Held, .. } => found(path, file).is_some(),
        Event::Remove { path, file, .. }
        | Event::Move { from: path, file, .. }
        | Event::Exchange([(path, file), _]) => {
            found(path, file).is_some_and(|now| now.changed_ns == file.changed_ns)
        }
        _ => false,
    }
}
