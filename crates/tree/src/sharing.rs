//! Files that a tree has in common with another, by hard links, as a fork has with its project.

use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shared {
    /// It must be copied before any change.
    Intact,
    /// The same, but its time means nothing, and may be set.
    Object,
    /// A program outside has changed it in the other tree, so its bytes are no longer this one's.
    Spoiled,
}

pub trait Sharing: Send + Sync {
    /// `None` if the file is the tree's own.
    fn shared(&self, file: BorrowedFd<'_>) -> Option<Shared>;

    /// Asked at each open for reading.
    fn may_read(&self, _file: BorrowedFd<'_>, _path: &Path) -> bool {
        true
    }

    /// The files that could not be read so far.
    fn spoiled(&self) -> Vec<PathBuf> {
        Vec::new()
    }
}
