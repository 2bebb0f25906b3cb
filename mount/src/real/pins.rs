//! Keeping a file alive for a moment after it was last used, renamed or removed.
//!
//! A call on its way through the kernel may hold a node whose file has just been replaced. If the
//! source gave that inode number to a new file, the kernel would take the node for broken, and fail
//! the call with `EIO`. An `O_PATH` descriptor keeps the number taken, and the attributes at hand.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::{Arc, OnceLock, Weak};
use std::thread::Thread;
use std::time::{Duration, Instant};

use fuser::FileType;
use parking_lot::Mutex;
use rustix::fs::{self, Mode, OFlags, Stat};
use rustix::io::Result;

use super::Real;
use crate::attributes::kind_of;

const MOST_PINS: usize = 64;
/// A pin ends sooner if the kernel forgets the node. Until then a deleted file keeps its space.
pub const HOLD_TIME: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Pins {
    /// Oldest first. The nodes own the descriptors.
    recent: Mutex<VecDeque<Pin>>,
    sweeper: OnceLock<Thread>,
}

struct Pin {
    node: u64,
    fd: Weak<OwnedFd>,
    since: Instant,
}

/// What is under a name, and a descriptor to pin it with.
pub fn examine(dir: BorrowedFd<'_>, name: &OsStr) -> Result<(Stat, OwnedFd)> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let fd = fs::openat(dir, name, flags, Mode::empty())?;
    Ok((fs::fstat(&fd)?, fd))
}

impl Real {
    pub(super) fn pin(&self, parent: u64, stat: &Stat, fd: OwnedFd) {
        let (id, fd, mut nodes) = (self.id_of(stat), Arc::new(fd), self.nodes.lock());
        // A network filesystem would keep a removed file under another name, and fail `rmdir`.
        let is_wanted = kind_of(stat) == FileType::RegularFile && nodes.is_watched(parent);
        let Some(node) = nodes.get(id).filter(|_| is_wanted) else { return drop(nodes) };
        let pin = Pin { node: id, fd: Arc::downgrade(&fd), since: Instant::now() };
        let _earlier = node.pin.replace(fd);
        drop(nodes);

        let mut recent = self.pins.recent.lock();
        if recent.is_empty() {
            self.wake_sweeper();
        } else if recent.len() >= MOST_PINS {
            recent.retain(|pin| pin.fd.strong_count() > 0);
        }
        recent.push_back(pin);
        let surplus = if recent.len() > MOST_PINS { recent.pop_front() } else { None };
        drop(recent);
        surplus.into_iter().for_each(|pin| self.unpin(&pin));
    }

    /// Renews the pin of a file that is in use, or gives it one.
    pub(super) fn keep_pinned(&self, stat: &Stat, open: impl FnOnce() -> Option<OwnedFd>) {
        let (id, mut recent) = (self.id_of(stat), self.pins.recent.lock());
        let at = recent.iter().rposition(|pin| pin.node == id && pin.fd.strong_count() > 0);
        if let Some(pin) = at.and_then(|at| recent.remove(at)) {
            return recent.push_back(Pin { since: Instant::now(), ..pin });
        }
        drop(recent);
        let parent = self.nodes.lock().get(id).and_then(|node| Some(node.names.first()?.0));
        if let Some((parent, fd)) = parent.and_then(|parent| Some((parent, open()?))) {
            self.pin(parent, stat, fd);
        }
    }

    fn unpin(&self, pin: &Pin) {
        let is_own = |fd: &mut Arc<OwnedFd>| Arc::as_ptr(fd) == pin.fd.as_ptr();
        // The last close of a removed file frees it, which is too slow for the lock.
        let _closed = self.nodes.lock().get(pin.node).and_then(|node| node.pin.take_if(is_own));
    }

    /// Starts the thread that ends old pins and retries. It sleeps while there are none.
    pub(super) fn start_sweeper(self: &Arc<Self>) -> std::io::Result<()> {
        let real = Arc::downgrade(self);
        let sweeper = std::thread::Builder::new().name("sweeper".into()).spawn(move || {
            while let Some(is_idle) = real.upgrade().map(|real| real.sweep()) {
                if is_idle {
                    std::thread::park();
                }
                std::thread::sleep(HOLD_TIME / 4);
            }
        })?;
        self.pins.sweeper.get_or_init(|| sweeper.thread().clone());
        Ok(())
    }

    pub(super) fn wake_sweeper(&self) {
        self.pins.sweeper.get().into_iter().for_each(Thread::unpark);
    }

    /// True if nothing is left.
    fn sweep(&self) -> bool {
        let mut recent = self.pins.recent.lock();
        let count = recent.partition_point(|pin| pin.since.elapsed() > HOLD_TIME);
        let (old, is_empty) = (recent.drain(..count).collect::<Vec<_>>(), recent.is_empty());
        drop(recent);
        old.iter().for_each(|pin| self.unpin(pin));
        self.retries.sweep() && is_empty
    }
}
