//! All that the overlay knows of virtual files.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::time::SystemTime;

use rustix::io::{Errno, Result};

/// The thread behind a request; 0 if it is in a process namespace that the daemon cannot see.
#[derive(Clone, Copy, Debug)]
pub struct Requester {
    pub pid: u32,
}

/// What a name in a real directory stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    Real,
    /// A view, which wins over a real file of that name.
    View,
    /// Real if it exists, but too much like a view to be created.
    Lookalike,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    Directory,
    Link(PathBuf),
    /// A `slow` file is rendered off the FUSE workers.
    File {
        writable: bool,
        slow: bool,
    },
}

/// A virtual file's content at one moment.
pub struct Snapshot {
    pub bytes: Vec<u8>,
    pub modified: SystemTime,
    /// Runs at each open for reading, and may refuse it.
    pub on_open: Box<dyn Fn() -> Result<()> + Send + Sync>,
}

/// How the bytes of a write arrive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opening {
    Truncate,
    Append,
    /// Neither truncated nor appended to: writes land on a copy of the content.
    Modify,
    /// A finished temporary file was renamed over the name.
    Rename,
}

pub struct Applied {
    pub receipt: Vec<u8>,
    /// The real files that changed, from the root.
    pub changed: Vec<PathBuf>,
}

/// One write to a virtual file, from its open to its last close.
pub trait Draft: Send {
    /// The bytes that writes land on, by offset; `None` if writes form a stream.
    fn initial(&mut self) -> Option<Vec<u8>>;
    /// Sees all the data after each change to it, and may refuse it early.
    fn inspect(&mut self, data: &[u8], who: Requester) -> Result<()>;
    /// Says whether `commit` would succeed, changing nothing.
    fn check(&mut self, data: &[u8]) -> Result<()>;
    fn commit(&mut self, data: &[u8]) -> Result<Applied>;
    /// The overlay dropped the request: `EFBIG` for its size, `EINTR` for a killed writer,
    /// `EBADF` for a write that came after the request was applied.
    fn dropped(&mut self, cause: Errno);
}

/// Paths start at the root of the mount. A method that fails has also recorded why.
pub trait Views: Send + Sync {
    /// What every virtual name in a real directory contains.
    fn marker(&self) -> &'static [u8];
    /// The most bytes that one write may hold.
    fn max_request(&self) -> usize;
    fn claim(&self, path: &Path) -> Claim;
    /// Checks that a virtual path exists, without rendering it.
    fn lookup(&self, path: &Path, who: Requester) -> Result<Kind>;
    fn list(&self, path: &Path, who: Requester) -> Result<Vec<(OsString, Kind)>>;
    fn read(&self, path: &Path, who: Requester, cancelled: &AtomicBool) -> Result<Snapshot>;
    fn write(&self, path: &Path, who: Requester, opening: Opening) -> Result<Box<dyn Draft>>;
    /// Allows or refuses a new virtual name as a temporary file, to be renamed over a view.
    fn admit_temporary(&self, path: &Path, who: Requester, exclusive: bool) -> Result<()>;
    /// Refuses to remove, move or link a view, or to make anything else under such a name.
    fn refuse_change(&self, path: &Path, who: Requester) -> Errno;
    /// A real file was opened.
    fn note_open(&self, path: &Path, who: Requester);
}
