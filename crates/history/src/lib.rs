//! The history of one workspace: what has changed, and how to take it back.
//!
//! One *log* holds every change in the order in which it was made, whichever process made it, with
//! the bytes that it destroyed. A *step* is a label on some of those records: one command, edit or
//! undo. A *point* is a position in the log.
//!
//! - `recorder` logs the plain changes that come through a mount.
//! - `transaction` makes and logs the changes of an edit or an undo, all or none.
//! - `store` has the log and the kept bytes on disk, and keeps them within their limits.
//! - `replay` plays the log into a model of names and files. All that follows reads that model.
//! - `review`, `summary` and `past` say what steps did, and what the tree was like.
//! - `undo` works out the transaction that takes some steps back.
//! - `partial` looks at such a transaction without making it, and cuts it down to chosen parts.
//! - `index` is a cache of steps and their summaries.
//! - `migrate` alone knows the formats of version 1.
//!
//! Who a process is, how a change is shown, and running git are left to the caller.
//!
//! This crate is a part of lensfs and has no stable interface of its own.

mod body;
mod describe;
mod error;
mod file;
mod git;
mod history;
mod index;
mod keep;
mod listing;
mod maintain;
mod migrate;
mod partial;
mod past;
mod points;
mod ranges;
mod record;
mod recorder;
mod replay;
mod review;
mod step_id;
mod store;
mod summary;
#[cfg(test)]
mod testing;
mod transaction;
mod undo;
mod unshare;

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use rustix::fs::FileType;

pub use body::Body;
pub use describe::{Counts, Described, Health, Totals, Transition};
pub use error::{Error, Result};
pub use file::{Attributes, Hash, StoredPath, Xattrs, read_xattrs};
pub use history::{History, HistoryOptions, Locked};
pub use listing::{Filter, PathFilter};
pub use partial::{Choice, Preview};
pub use past::{Past, PastFile};
pub use points::{LogPoint, Noted, PROMPT, START};
pub use record::{Gap, Limits, Loss, Position, ProcessId, Step, undo_label};
pub use recorder::{Command, CommandKind};
pub use review::{ChangeSide, Review, StepFileChange};
pub use step_id::StepId;
pub use store::{FORKS_DIR, LOG_NAME, PrivateDir, Storage, Usage};
pub use summary::{FileRow, FileStatus, RefRow, fold};
pub use transaction::{
    Action, Admitted, Committed, Exclusive, Existing, Gate, NewFile, Patience, Transaction,
    set_attributes,
};
pub use undo::{GitPlan, UndoOptions, UndoPlan, UndoRequest, Unkept};

/// How long a transaction waits for the one before it.
pub const LOCK_TIME: Duration = Duration::from_secs(60);

fn is_staged(path: &Path) -> bool {
    path.iter().any(lensfs_tree::is_staged_name)
}

/// What a directory holds, but for temporary files.
fn list(tree: &lensfs_tree::Tree, dir: &Path) -> Result<Vec<(OsString, FileType)>> {
    let entries = tree.entries(dir)?.into_iter().filter(|entry| !is_staged(entry.name.as_ref()));
    Ok(entries.map(|entry| (entry.name, entry.kind)).collect())
}
