//! A change that a program makes to a real file. The mount reports it, and the history records it.

use std::ffi::OsStr;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;

/// Paths start at the root of the tree.
#[derive(Clone, Copy, Debug)]
pub enum PlainChange<'a> {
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
    Create(NameInDir<'a>, FileType),
    /// A file gets another name.
    Link {
        paths: &'a [PathBuf],
        fd: BorrowedFd<'a>,
        to: NameInDir<'a>,
    },
    Remove(NameInDir<'a>),
    Rename {
        from: NameInDir<'a>,
        to: NameInDir<'a>,
    },
    Exchange(NameInDir<'a>, NameInDir<'a>),
}

/// An entry of an open directory.
#[derive(Clone, Copy, Debug)]
pub struct NameInDir<'a> {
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

impl<'a> NameInDir<'a> {
    pub fn last(self) -> &'a OsStr {
        self.path.file_name().unwrap_or_default()
    }
}

impl<'a> PlainChange<'a> {
    pub fn paths(self) -> impl Iterator<Item = &'a Path> {
        let (known, one, other): (&[PathBuf], _, _) = match self {
            PlainChange::Node { paths, .. } => (paths, None, None),
            PlainChange::Link { paths, to, .. } => (paths, Some(to), None),
            PlainChange::Create(name, _) | PlainChange::Remove(name) => (&[], Some(name), None),
            PlainChange::Rename { from, to } | PlainChange::Exchange(from, to) => {
                (&[], Some(from), Some(to))
            }
        };
        known.iter().map(PathBuf::as_path).chain(one.into_iter().chain(other).map(|name| name.path))
    }
}
