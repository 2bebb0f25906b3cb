//! The one place through which every change to a real file passes.

use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

use rustix::io::Result;

/// Paths start at the root of the mount.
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

/// Who asks for a change.
#[derive(Clone, Copy, Debug)]
pub struct Writer {
    pub thread: u32,
    /// Tells one open of a file from another, if the change comes through one.
    pub handle: Option<u64>,
    /// The kernel is writing back a mapped page, and `thread` is the one that opened the file. Its
    /// process may be waiting with its memory locked, so reading of it in `/proc` could hang.
    pub is_mapped: bool,
}

impl From<u32> for Writer {
    fn from(thread: u32) -> Writer {
        Writer { thread, handle: None, is_mapped: false }
    }
}

/// Is dropped when its writer is done with the file.
pub type Admission = Box<dyn Send + Sync>;

pub trait Hook: Send + Sync {
    /// The file with these names, device and inode number is about to be opened for writing, or
    /// to have its metadata changed. This may wait as `around` may.
    fn admit_writer(&self, paths: &[PathBuf], inode: (u64, u64)) -> Admission;

    /// A thread has opened a file in a way that lets it change the file through a mapping.
    fn may_map(&self, thread: u32);

    /// Calls `apply` once and gives its result, or else refuses the change.
    ///
    /// This runs on a FUSE worker, so it may wait for nothing but the disk.
    fn around(
        &self,
        change: Change<'_>,
        writer: Writer,
        apply: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()>;
}
