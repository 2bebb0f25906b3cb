//! Changing many files, all or none. Edits and undos both land this way.
//!
//! [`Action`]s say what is wanted. `prepare` makes each new file under a temporary name, its *slot*,
//! keeps what will be destroyed, and writes the moves to the journal. `apply` makes the moves, each
//! of which can be taken back, and commits by appending them to the log. Until then no old file is
//! destroyed: it is in a slot, or its overwritten bytes are in the store. `recover` clears up after
//! a commit, or rolls back what was never committed.

mod apply;
mod files;
mod gate;
mod in_place;
mod journal;
mod lock;
mod prepare;
mod recover;
mod slots;
mod stage;

use std::path::{Path, PathBuf};

use crate::StepId;
use lensfs_tree::{Stamp, Tree};
use rustix::io::Errno;

pub use files::set_attributes;
pub use gate::{Admitted, Exclusive, Gate};
pub use lock::Patience;
pub(crate) use lock::{HeldLock, SourceLock};
pub(crate) use recover::{is_due, recover, rename_to_recovered};
pub(crate) use slots::is_writable;

use crate::body::Body;
use crate::error::{Error, Result};
use crate::file::{Attributes, Hash};
use crate::record::{Limits, Rebuildable, Step};
use crate::store::Store;

/// A file as it was when the plan was made. If it is otherwise now, the transaction is refused.
#[derive(Clone)]
pub struct Existing {
    pub path: PathBuf,
    pub attributes: Attributes,
    pub hash: Option<Hash>,
    pub stamp: Option<Stamp>,
}

#[derive(Clone, Default)]
pub struct NewFile {
    pub attributes: Attributes,
    pub body: Body,
    /// For a device file.
    pub device: Option<u64>,
}

/// An existing file is named by its path before the transaction, and all else by its path after.
#[derive(Clone)]
pub enum Action {
    /// It stays the same file under all its names. With no body, its bytes stay too.
    Update {
        file: Existing,
        body: Option<Body>,
        attributes: Attributes,
    },
    /// A directory must be emptied by the other actions.
    Remove(Existing),
    Move(Existing, PathBuf),
    /// It gets another name.
    Link(Existing, PathBuf),
    /// One file with all these names.
    Create(Vec<PathBuf>, NewFile),
    /// A directory gets these attributes after all else, which they might have prevented.
    Seal(PathBuf, Attributes),
}

pub struct Transaction {
    /// Its id and its time are filled in.
    pub step: Step,
    pub actions: Vec<Action>,
    /// Goes on although what it destroys cannot be kept, or a program has a file open.
    pub force: bool,
}

pub struct Committed {
    pub id: StepId,
    pub warnings: Vec<String>,
}

/// What a transaction works with.
#[derive(Clone, Copy)]
pub(crate) struct Site<'a> {
    pub tree: &'a Tree,
    pub store: &'a Store,
    pub limits: &'a Limits,
    pub rebuildable: &'a dyn Fn(&Path, bool) -> Option<Rebuildable>,
}

impl Action {
    pub fn existing(&self) -> Option<&Existing> {
        use Action::*;
        match self {
            Update { file, .. } | Remove(file) | Move(file, _) | Link(file, _) => Some(file),
            Create(..) | Seal(..) => None,
        }
    }

    /// The path that it gives up.
    pub fn leaves(&self) -> Option<&Path> {
        match self {
            Action::Remove(file) | Action::Move(file, _) => Some(&file.path),
            _ => None,
        }
    }

    /// The paths that it newly takes.
    pub fn arrives(&self) -> &[PathBuf] {
        match self {
            Action::Move(_, to) | Action::Link(_, to) => std::slice::from_ref(to),
            Action::Create(paths, _) => paths,
            _ => &[],
        }
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        let sealed = if let Action::Seal(path, _) = self { Some(path) } else { None };
        let existing = self.existing().map(|file| &file.path);
        existing.into_iter().chain(self.arrives()).chain(sealed).map(PathBuf::as_path)
    }
}

impl Transaction {
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.actions.iter().flat_map(Action::paths)
    }

    /// After a failure the tree is as it was, unless the error says otherwise.
    pub(crate) fn commit(&self, site: Site<'_>, hold: &Exclusive<'_>) -> Result<Committed> {
        match self.attempt(site, hold, true) {
            // The filesystem cannot swap two files, or a new file cannot be made like the old.
            Err(error) if matches!(error.cause(), Error::Os(Errno::NOTSUP)) => {
                self.attempt(site, hold, false)
            }
            outcome => outcome,
        }
    }

    fn attempt(&self, site: Site<'_>, hold: &Exclusive<'_>, may_swap: bool) -> Result<Committed> {
        let mut preparation = prepare::Preparation::new(site, self, hold, may_swap)?;
        let mut journal = preparation.begin()?;
        let mut made = 0;
        let outcome = preparation
            .run(&mut journal)
            .and_then(|()| apply::apply(site, &mut journal, &mut made));
        match outcome {
            Ok(id) => {
                let untidy = |error| {
                    vec![format!(
                        "untidy: it has landed, and the next command will clear up after it ({error})"
                    )]
                };
                Ok(Committed {
                    id,
                    warnings: recover::finish(site, journal, id).unwrap_or_else(untidy),
                })
            }
            Err(error) => Err(match recover::roll_back(site, journal, made) {
                Ok(notes) if notes.is_empty() => error,
                Ok(notes) => Error::Spared(error.into(), notes),
                Err(second) => Error::RollbackFailed(error.into(), second.into()),
            }),
        }
    }
}
