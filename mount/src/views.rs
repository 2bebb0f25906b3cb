//! All that the overlay knows of virtual files.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

use rustix::io::{Errno, Result};

/// One request from the kernel.
#[derive(Debug)]
pub struct Call {
    /// The thread behind it; 0 if that is in a process namespace that the daemon cannot see.
    pub pid: u32,
    pub arrived: Instant,
    pub(crate) uid: u32,
    cancelled: AtomicBool,
}

impl Call {
    pub(crate) fn new(pid: u32, uid: u32) -> Call {
        Call { pid, uid, arrived: Instant::now(), cancelled: AtomicBool::new(false) }
    }

    /// Whether nobody wants the result any more.
    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Relaxed)
    }

    pub(crate) fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }
}

/// What it takes to answer, which decides on which thread that is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ViewCost {
    /// Sure to be short.
    Instant,
    Files,
    /// It shows a directory's present state, so the kernel's cache of real files is updated first.
    Directory,
    /// As `Directory`, and it may read the whole tree.
    Walk,
    /// As `Walk`, and it may wait for another program.
    Server,
}

/// What a name in a real directory stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NameClaim {
    Real,
    /// A view, which wins over a real file of that name.
    View,
    /// Real if it exists, but too much like a view to be created.
    Lookalike,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ViewKind {
    /// The cost is that of looking up or listing the names in it.
    Directory {
        cost: ViewCost,
        permissions: u16,
    },
    Link(PathBuf),
    File {
        writable: bool,
        cost: ViewCost,
        permissions: u16,
    },
}

impl ViewKind {
    pub(crate) fn is_directory(&self) -> bool {
        matches!(self, ViewKind::Directory { .. })
    }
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
pub enum WriteMode {
    Truncate,
    Append,
    /// Neither truncated nor appended to: writes land on a copy of the content.
    Modify,
    /// A finished temporary file was renamed over the name.
    Rename,
}

pub struct WriteOutcome {
    pub receipt: Vec<u8>,
    /// The real files that changed, from the root.
    pub changed: Vec<PathBuf>,
    /// The files and directories that are new at their paths, outermost first.
    pub made: Vec<PathBuf>,
}

/// One write to a virtual file, from its open to its last close.
pub trait PendingWrite: Send {
    /// The bytes that writes land on, by offset; `None` if writes form a stream.
    fn initial(&mut self) -> Option<Vec<u8>>;
    /// Is given all the data after each write. Returns whether to call `check` before the close.
    fn receive(&mut self, data: &[u8], call: &Call) -> bool;

    /// Whether to commit the data at once, in place of that check.
    fn is_final(&self, data: &[u8]) -> bool;

    /// Says whether `commit` would succeed, changing nothing.
    fn check(&mut self, data: &[u8], call: &Call) -> Result<()>;

    fn commit(&mut self, data: &[u8], call: &Call) -> Result<WriteOutcome>;

    /// The overlay dropped the request: `EFBIG` for its size, `ENOMEM` for that of all requests,
    /// `EINTR` for a killed writer, `EBADF` for a write that came after the request was applied.
    fn dropped(&mut self, cause: Errno);
}

/// Paths start at the root of the mount. A method that fails has also recorded why.
pub trait Views: Send + Sync {
    /// The bytes that every virtual name in a real directory contains: `.@`.
    fn marker(&self) -> &'static [u8];
    /// The most bytes that one write may hold.
    fn max_request(&self) -> usize;
    /// How long a reader may be kept waiting.
    fn time_limit(&self) -> Duration;

    fn claim(&self, path: &Path) -> NameClaim;
    /// Checks that a virtual path exists, without rendering it.
    fn lookup(&self, path: &Path, call: &Call) -> Result<ViewKind>;
    fn list(&self, path: &Path, call: &Call) -> Result<Vec<(OsString, ViewKind)>>;
    fn read(&self, path: &Path, call: &Call) -> Result<Snapshot>;
    fn write(&self, path: &Path, call: &Call, opening: WriteMode) -> Result<Box<dyn PendingWrite>>;
    /// Allows or refuses a new virtual name as a temporary file, to be renamed over a view.
    fn admit_temporary(&self, path: &Path, call: &Call, exclusive: bool) -> Result<()>;
    /// Refuses to remove, move or link a view, or to make anything else under such a name.
    fn refuse_change(&self, path: &Path, call: &Call) -> Errno;
    /// A read was given up: `EINTR` for a signal, `ETIMEDOUT` past the time limit, or `EBUSY` for
    /// a full queue.
    fn abandoned(&self, path: &Path, call: &Call, cause: Errno);

    /// A real file was opened.
    fn note_open(&self, path: &Path, call: &Call);
}
