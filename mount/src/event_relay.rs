//! Lets file watchers on the mount see edits.
//!
//! The daemon changes the source directly, which raises no inotify event on the mount. So a thread
//! replays each change through the mount. For that thread alone, the overlay pretends that the
//! change has not happened yet, and lets its calls succeed without effect.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Timespec, Timestamps, UTIME_OMIT};
use rustix::io::{Errno, Result};

use crate::attributes::{KernelAttributes, LONG, LookupReply, blank, file_type};

/// Past this many, changes raise no event, as when an inotify queue overflows.
const QUEUE_LENGTH: usize = 65_536;
/// The node id for a removed file; one less is for a removed directory. No real node has either.
const REMOVED_ID: u64 = (1 << 63) - 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReplayedEvent {
    Made(FileType),
    Changed,
    Removed(FileType),
}

pub struct EventRelay {
    events: SyncSender<(PathBuf, ReplayedEvent)>,
    shared: Arc<RelayShared>,
}

struct RelayShared {
    thread: AtomicU32,
    is_heard: AtomicBool,
    current: Mutex<Option<(PathBuf, ReplayedEvent)>>,
}

impl EventRelay {
    pub fn start(mountpoint: PathBuf) -> std::io::Result<EventRelay> {
        let (events, queued) = sync_channel::<(PathBuf, ReplayedEvent)>(QUEUE_LENGTH);
        let shared = Arc::new(RelayShared {
            thread: u32::MAX.into(),
            is_heard: false.into(),
            current: Mutex::default(),
        });
        let own = shared.clone();
        std::thread::Builder::new().name("relay".into()).spawn(move || {
            crate::sys::isolate_descriptors(None);
            own.thread.store(rustix::thread::gettid().as_raw_pid() as u32, Ordering::Relaxed);
            for (path, event) in queued {
                // It fails if the name has changed again, which raises events of its own.
                let _ = own.repeat(&mountpoint, &path, event);
                own.current.lock().take();
            }
        })?;
        Ok(EventRelay { events, shared })
    }

    pub fn announce(&self, path: PathBuf, event: ReplayedEvent) {
        let _ = self.events.try_send((path, event));
    }

    pub fn is_sender(&self, pid: u32) -> bool {
        self.shared.thread.load(Ordering::Relaxed) == pid
    }

    /// Notes who has called `statfs`, by which `directory` knows that it has reached the overlay.
    pub fn note_statfs(&self, pid: u32) {
        self.shared.is_heard.fetch_or(self.is_sender(pid), Ordering::SeqCst);
    }

    /// The event that is being replayed for this name, if any.
    pub fn event_at(
        &self,
        dir: impl FnOnce() -> Result<PathBuf>,
        name: &OsStr,
    ) -> Option<ReplayedEvent> {
        let is_named = |(path, _): &&(PathBuf, ReplayedEvent)| path.file_name() == Some(name);
        let (path, event) = self.shared.current.lock().as_ref().filter(is_named).cloned()?;
        (dir().ok().as_deref() == path.parent()).then_some(event)
    }
}

/// Stands for a removed file while the relay removes it again. The kernel caches no name for it.
pub fn stand_in(kind: FileType) -> LookupReply {
    let mut attr = blank(REMOVED_ID - u64::from(kind.is_dir()), file_type(kind));
    (attr.uid, attr.gid) =
        (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    LookupReply {
        attributes: KernelAttributes { attr, ttl: LONG },
        ttl: Duration::ZERO,
        generation: 0,
    }
}

impl RelayShared {
    fn repeat(&self, mountpoint: &Path, path: &Path, event: ReplayedEvent) -> Result<()> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        let dir = self.directory(&mountpoint.join(parent))?;
        *self.current.lock() = Some((path.into(), event));
        match event {
            ReplayedEvent::Changed => touch(&dir, name),
            ReplayedEvent::Made(FileType::Directory) => fs::mkdirat(dir, name, Mode::RWXU),
            ReplayedEvent::Made(FileType::Symlink) => fs::symlinkat(".", dir, name),
            ReplayedEvent::Made(kind) => fs::mknodat(dir, name, kind, Mode::RUSR, 0),
            ReplayedEvent::Removed(kind) => {
                // A `mkdir` makes the kernel look up a name that it has cached as absent. A removal
                // would not.
                let _ = fs::mkdirat(&dir, name, Mode::RWXU);
                let flags = if kind.is_dir() { AtFlags::REMOVEDIR } else { AtFlags::empty() };
                fs::unlinkat(dir, name, flags)
            }
        }
    }

    /// Opens a directory of the mount. If the mount had just gone, replaying would change real
    /// files. So it first checks that a `statfs` there reaches the overlay, and is seen to come
    /// from this thread.
    fn directory(&self, path: &Path) -> Result<OwnedFd> {
        let dir =
            fs::open(path, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        self.is_heard.store(false, Ordering::SeqCst);
        fs::fstatfs(&dir)?;
        if self.is_heard.load(Ordering::SeqCst) { Ok(dir) } else { Err(Errno::XDEV) }
    }
}

/// Raises `IN_MODIFY`, and `IN_CLOSE_WRITE` on a regular file.
fn touch(dir: &OwnedFd, name: &OsStr) -> Result<()> {
    let stat = fs::statat(dir, name, AtFlags::SYMLINK_NOFOLLOW)?;
    let times = Timestamps {
        last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
        last_modification: Timespec { tv_sec: stat.st_mtime, tv_nsec: stat.st_mtime_nsec as _ },
    };
    let _ = fs::utimensat(dir, name, &times, AtFlags::SYMLINK_NOFOLLOW);
    let flags = OFlags::WRONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    fs::openat(dir, name, flags, Mode::empty()).map(drop)
}
