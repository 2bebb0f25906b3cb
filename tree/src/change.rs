//! A plain change to a real file, as a mount reports it and the engine records it.

use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

/// Paths start at the root of the tree.
#[derive(Clone, Copy, Debug)]
pub enum Change<'a> {
    /// A file changes under its names.
    Node {
        aspect: Aspect,
        /// Those that the kernel knows: several for hard links, and none once it is removed.
        paths: &'a [PathBuf],
        /// It may be good for nothing but `fstat` and reopening.
        fd: BorrowedFd<'a>,
    },
    /// A file, a directory, a link of either kind or a special file gets this name.
    Create(&'a Path),
    Remove(&'a Path),
    Rename {
        from: &'a Path,
        to: &'a Path,
    },
    Exchange(&'a Path, &'a Path),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aspect {
    /// A write, a truncation, `fallocate` or `copy_file_range`.
    Content {
        /// The bytes before this offset stay as they are. For an append it is `u64::MAX`.
        from: u64,
    },
    Mode,
    /// The owner, the times, the count of links or an extended attribute.
    OtherMetadata,
}

impl<'a> Change<'a> {
    pub fn paths(self) -> impl Iterator<Item = &'a Path> {
        let (names, one, other): (&[PathBuf], _, _) = match self {
            Change::Node { paths, .. } => (paths, None, None),
            Change::Create(path) | Change::Remove(path) => (&[], Some(path), None),
            Change::Rename { from, to } | Change::Exchange(from, to) => (&[], Some(from), Some(to)),
        };
        names.iter().map(PathBuf::as_path).chain(one).chain(other)
    }
}
