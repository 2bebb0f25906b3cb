//! A change that a program makes to a real file. The mount reports it, and the history records it.

use std::ffi::OsStr;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;

/// Paths start at the root of the tree.
#[derive(Clone, Copy, Debug)]
pub enum Change<'a> {
    /// A change to a file's contents or attributes.
    Node {
        aspect: Aspect,
        /// The file's paths, as far as the kernel has looked them up. Hard links give several, and
        /// a removed file has none.
        paths: &'a [PathBuf],
        /// It may be an `O_PATH` descriptor, which allows only `fstat` and reopening.
        fd: BorrowedFd<'a>,
    },
    /// A new file of this type gets its first name.
    Create(Name<'a>, FileType),
    /// A file gets another name.
    Link {
        paths: &'a [PathBuf],
        fd: BorrowedFd<'a>,
        to: Name<'a>,
    },
    Remove(Name<'a>),
    Rename {
        from: Name<'a>,
        to: Name<'a>,
    },
    Exchange(Name<'a>, Name<'a>),
}

/// An entry of an open directory.
#[derive(Clone, Copy, Debug)]
pub struct Name<'a> {
    pub dir: BorrowedFd<'a>,
    /// The entry's path at the time when the directory was opened.
    pub path: &'a Path,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aspect {
    /// A write, a truncation, `fallocate` or `copy_file_range`. The bytes outside this range stay
    /// as they are. An append starts at `u64::MAX`.
    Content { from: u64, to: u64 },
    /// The time of modification.
    Time,
    /// The mode, the owner, an extended attribute or the time of access.
    Attributes,
}

impl<'a> Name<'a> {
    pub fn last(self) -> &'a OsStr {
        self.path.file_name().unwrap_or_default()
    }
}

impl<'a> Change<'a> {
    pub fn paths(self) -> impl Iterator<Item = &'a Path> {
        let (known, one, other): (&[PathBuf], _, _) = match self {
            Change::Node { paths, .. } => (paths, None, None),
            Change::Link { paths, to, .. } => (paths, Some(to), None),
            Change::Create(name, _) | Change::Remove(name) => (&[], Some(name), None),
            Change::Rename { from, to } | Change::Exchange(from, to) => (&[], Some(from), Some(to)),
        };
        known.iter().map(PathBuf::as_path).chain(one.into_iter().chain(other).map(|name| name.path))
    }
}
