//! Lets file watchers on the mount see edits.
//!
//! The daemon changes the source directly, which raises no inotify event on the mount. So a thread
//! touches each changed file through the mount, and the overlay lets that touch change nothing.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{SyncSender, sync_channel};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, Timespec, Timestamps, UTIME_OMIT};

/// Past this many, changes raise no event, as when an inotify queue overflows.
const QUEUE_LENGTH: usize = 65_536;

pub struct EventRelay {
    paths: SyncSender<PathBuf>,
    thread: Arc<AtomicU32>,
}

impl EventRelay {
    pub fn start(mountpoint: PathBuf) -> std::io::Result<EventRelay> {
        let (paths, changed) = sync_channel::<PathBuf>(QUEUE_LENGTH);
        let thread = Arc::new(AtomicU32::new(u32::MAX));
        let own = thread.clone();
        std::thread::Builder::new().name("relay".into()).spawn(move || {
            crate::sys::isolate_descriptors(None);
            own.store(rustix::thread::gettid().as_raw_pid() as u32, Ordering::Relaxed);
            for path in changed {
                // A removed file cannot be touched, so its nearest directory is.
                path.ancestors().any(|path| touch(&mountpoint.join(path)));
            }
        })?;
        Ok(EventRelay { paths, thread })
    }

    pub fn announce(&self, path: PathBuf) {
        let _ = self.paths.try_send(path);
    }

    pub fn is_sender(&self, pid: u32) -> bool {
        self.thread.load(Ordering::Relaxed) == pid
    }
}

/// Raises `IN_MODIFY`, and `IN_CLOSE_WRITE` on a regular file.
fn touch(path: &Path) -> bool {
    let Ok(stat) = rustix::fs::lstat(path) else { return false };
    // The file's own time, so that nothing changes even if the mount has just gone.
    let times = Timestamps {
        last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
        last_modification: Timespec { tv_sec: stat.st_mtime, tv_nsec: stat.st_mtime_nsec as _ },
    };
    let _ = rustix::fs::utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW);
    let flags = OFlags::WRONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let _ = rustix::fs::open(path, flags, Mode::empty());
    true
}
