//! One inotify instance on the source, shared by everything that caches.

use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use crate::fd_path;

/// NFS, SMB, CIFS, SMB2, 9P, FUSE, Ceph, AFS and VirtualBox: they change without a local event.
const REMOTE_FILESYSTEMS: [u32; 9] = [
    0x6969,
    0x517b,
    0xff53_4d42,
    0xfe53_4d42,
    0x0102_1997,
    0x6573_5546,
    0x00c3_6400,
    0x5346_414f,
    0x786f_4256,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WatchId(i32);

#[derive(Clone, Copy, Debug)]
pub enum WatchEvent<'a> {
    /// A name appeared in a directory or left it.
    Entry { dir: WatchId, name: &'a OsStr },
    /// The bytes or attributes behind a name changed. The empty name is the directory itself.
    Content { dir: WatchId, name: &'a OsStr },
    /// The directory is gone, and its watch with it.
    Gone { dir: WatchId },
    /// Events were lost: anything may have changed.
    Overflow,
}

pub trait Listener: Send + Sync {
    /// Called in event order. It must not call [`Watcher::drain`] or wait on the mount.
    fn notice(&self, event: WatchEvent<'_>);
}

#[derive(Clone, Debug, Default)]
pub struct WatcherHealth {
    pub watches: usize,
    pub overflows: u64,
    /// Why some directories have no watch.
    pub shortfall: Option<&'static str>,
}

/// Waking up for each of the mount's own changes would double their cost. So while those are
/// frequent, the thread pauses for this long and reads events in batches.
const BATCH_PAUSE: Duration = Duration::from_millis(1);
const STORM_LENGTH: u32 = 16;

pub struct Watcher {
    inotify: Option<OwnedFd>,
    /// Held for a whole drain. Taken before `state`.
    listeners: Mutex<Vec<Weak<dyn Listener>>>,
    state: Mutex<WatcherState>,
    own_changes: AtomicBool,
}

#[derive(Default)]
struct WatcherState {
    users: FxHashMap<WatchId, u32>,
    overflows: u64,
    shortfall: Option<&'static str>,
}

impl Watcher {
    /// A watcher with a thread that delivers events as they come.
    pub fn start() -> std::io::Result<Arc<Watcher>> {
        let watcher = Arc::new(Watcher {
            inotify: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok(),
            listeners: Mutex::default(),
            state: Mutex::default(),
            own_changes: AtomicBool::new(false),
        });
        let own = watcher.clone();
        std::thread::Builder::new().name("watcher".into()).spawn(move || own.deliver())?;
        Ok(watcher)
    }

    pub fn subscribe(&self, listener: Weak<dyn Listener>) {
        self.listeners.lock().push(listener);
    }

    /// Watches a directory. With `None`, the caller must cache nothing about it.
    pub fn watch(&self, dir: BorrowedFd<'_>) -> Option<WatchId> {
        let mut state = self.state.lock();
        match self.add(dir) {
            Ok(id) => {
                *state.users.entry(id).or_default() += 1;
                Some(id)
            }
            Err(reason) => {
                if reason.is_some() && state.shortfall != reason {
                    tracing::warn!(
                        "some directories are not watched: {}",
                        reason.unwrap_or_default()
                    );
                    state.shortfall = reason;
                }
                None
            }
        }
    }

    pub fn unwatch(&self, id: WatchId) {
        let mut state = self.state.lock();
        let Some(users) = state.users.get_mut(&id) else { return };
        *users -= 1;
        if let (0, Some(inotify)) = (*users, &self.inotify) {
            state.users.remove(&id);
            // Fails only if the directory is already gone.
            let _ = inotify::remove_watch(inotify, id.0);
        }
    }

    /// Delivers every queued event. The kernel queues an event before the writer's call returns,
    /// so afterwards listeners know of every change that finished before this call.
    pub fn drain(&self) {
        let Some(inotify) = &self.inotify else { return };
        let listeners = self.listeners.lock();
        let mut buffer = [MaybeUninit::uninit(); 16 * 1024];
        let mut reader = inotify::Reader::new(inotify, &mut buffer);
        // Reads only what is queued now, or a busy writer could keep this loop going forever.
        let mut left = rustix::io::ioctl_fionread(inotify).unwrap_or(u64::MAX);
        while left > 0 || !reader.is_buffer_empty() {
            let Ok(raw) = reader.next() else { break };
            let name = OsStr::from_bytes(raw.file_name().map_or(&[], |name| name.to_bytes()));
            left = left.saturating_sub(size_of::<libc::inotify_event>() as u64);
            let Some(event) = self.interpret(WatchId(raw.wd()), raw.events(), name) else {
                continue;
            };
            for listener in listeners.iter().filter_map(Weak::upgrade) {
                listener.notice(event);
            }
        }
    }

    /// Notes a change made through the mount. The kernel's cache has it already, so its event can
    /// wait.
    pub fn note_own_change(&self) {
        self.own_changes.store(true, Relaxed);
    }

    pub fn health(&self) -> WatcherHealth {
        let state = self.state.lock();
        WatcherHealth {
            watches: state.users.len(),
            overflows: state.overflows,
            shortfall: state.shortfall,
        }
    }

    fn add(&self, dir: BorrowedFd<'_>) -> Result<WatchId, Option<&'static str>> {
        let inotify = self.inotify.as_ref();
        let inotify =
            inotify.ok_or("no inotify instance left; raise fs.inotify.max_user_instances")?;
        if rustix::fs::fstatfs(dir).is_ok_and(|fs| REMOTE_FILESYSTEMS.contains(&(fs.f_type as u32)))
        {
            return Err(Some("they are on a network or FUSE filesystem"));
        }
        let events = WatchFlags::CREATE
            | WatchFlags::DELETE
            | WatchFlags::MOVE
            | WatchFlags::MODIFY
            | WatchFlags::ATTRIB
            | WatchFlags::CLOSE_WRITE
            | WatchFlags::EXCL_UNLINK
            | WatchFlags::ONLYDIR;
        match inotify::add_watch(inotify, fd_path(dir), events) {
            Ok(id) => Ok(WatchId(id)),
            Err(Errno::NOSPC | Errno::NOMEM) => {
                Err(Some("out of watches; raise fs.inotify.max_user_watches"))
            }
            Err(_) => Err(None),
        }
    }

    fn interpret<'a>(
        &self,
        dir: WatchId,
        flags: ReadFlags,
        name: &'a OsStr,
    ) -> Option<WatchEvent<'a>> {
        let entry =
            ReadFlags::CREATE | ReadFlags::DELETE | ReadFlags::MOVED_FROM | ReadFlags::MOVED_TO;
        if flags.contains(ReadFlags::QUEUE_OVERFLOW) {
            tracing::warn!("the inotify queue overflowed; dropping every cache");
            self.state.lock().overflows += 1;
            Some(WatchEvent::Overflow)
        } else if flags.contains(ReadFlags::IGNORED) {
            self.state.lock().users.remove(&dir).map(|_| WatchEvent::Gone { dir })
        } else if flags.intersects(entry) {
            Some(WatchEvent::Entry { dir, name })
        } else {
            Some(WatchEvent::Content { dir, name })
        }
    }

    fn deliver(&self) {
        let Some(inotify) = &self.inotify else { return };
        // Caches are stale until this thread runs. Only root may move it ahead of others.
        let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), -10);
        let (mut streak, mut last) = (0, Instant::now());
        loop {
            let is_storm =
                self.own_changes.swap(false, Relaxed) && last.elapsed() < 2 * BATCH_PAUSE;
            (streak, last) =
                (if is_storm { STORM_LENGTH.min(streak + 1) } else { streak / 2 }, Instant::now());
            if streak >= STORM_LENGTH / 2 {
                std::thread::sleep(BATCH_PAUSE);
            }
            if poll(&mut [PollFd::new(inotify, PollFlags::IN)], None).is_ok() {
                // The panic hook has logged it; later events must still be delivered.
                let _ = catch_unwind(AssertUnwindSafe(|| self.drain()));
            }
        }
    }
}
