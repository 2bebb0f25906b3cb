//! The one place through which every change to a real file passes.

use std::os::fd::BorrowedFd;
use std::path::PathBuf;

use lensfs_tree::Denial;
pub use lensfs_tree::{Aspect, NameInDir, PlainChange};
use rustix::io::Result;

/// The thread that makes a change.
#[derive(Clone, Copy, Debug)]
pub struct Writer {
    pub thread: u32,
    /// Tells one open of a file from another, if the change comes through one.
    pub handle: Option<u64>,
    /// The kernel is writing back a mapped page, and `thread` is the one that opened the file. Its
    /// process may hold its memory lock, so reading about it in `/proc` could hang.
    pub is_mapped: bool,
    /// The call has named this node, and starts again if the node has lost that name meanwhile.
    pub(crate) named: Option<u64>,
}

impl From<u32> for Writer {
    fn from(thread: u32) -> Writer {
        Writer { thread, handle: None, is_mapped: false, named: None }
    }
}

/// Something that a process did. It helps to tell apart processes whose ids the daemon cannot see.
#[derive(Clone, Copy, Debug)]
pub enum Sign {
    /// It has made a file, and has it open.
    Created,
    /// It has closed a descriptor. `owner` is its lock owner, which all its threads share.
    Closed { owner: u64, was_writable: bool },
}

/// A guard that the mount drops when the writer is done with the file.
pub type Admission = Box<dyn Send + Sync>;

pub trait Hook: Send + Sync {
    /// The file with these names, device and inode number is about to be opened for writing, or
    /// to have its metadata changed. This may wait as `around` may.
    fn admit_writer(&self, paths: &[PathBuf], inode: (u64, u64), only_appends: bool) -> Admission;

    /// Gives the name a copy of its own, in place of a file that the tree shares with another.
    /// Without `keeps_bytes`, that is about to be emptied.
    fn unshare(&self, path: &std::path::Path, keeps_bytes: bool) -> Result<()>;

    /// A thread has opened a file in a way that lets it change the file through a mapping.
    fn may_map(&self, thread: u32);

    /// A file with these names that was open for writing has been closed.
    fn closed(&self, paths: &[PathBuf], fd: BorrowedFd<'_>);

    /// Reports what a process outside our pid namespace did. Requests give 0 as its thread id.
    fn note_unseen(&self, sign: Sign);

    /// The tree's policy has refused a thread's call.
    fn denied(&self, denial: Denial, thread: u32);

    /// Calls `apply` and gives its result, or else refuses the change. If that finds the disk full,
    /// it may be called again.
    ///
    /// This runs on a FUSE worker, so it may wait for nothing but the disk.
    fn around(
        &self,
        change: PlainChange<'_>,
        writer: Writer,
        apply: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()>;
}
