//! Telling the kernel to drop what it has cached.
//!
//! Dropping attributes takes no lock and happens at once. Dropping a name or pages waits for locks
//! that a request in flight may hold, so it goes through a thread that serves no request.

use std::ffi::{OsStr, OsString};
use std::os::fd::RawFd;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use fuser::{INodeNo, Notifier};
use parking_lot::{Condvar, Mutex};
use rustc_hash::FxHashSet;

use crate::attributes::LONG;

/// How long an edit waits for its invalidations before it returns anyway.
const SETTLE_LIMIT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct KernelCache {
    link: OnceLock<Link>,
    queue: Mutex<InvalidationQueue>,
    work: Condvar,
    progress: Condvar,
}

struct Link {
    notifier: Notifier,
    has_epochs: bool,
}

#[derive(Default)]
struct InvalidationQueue {
    waiting: FxHashSet<Stale>,
    queued: u64,
    sent: u64,
}

#[derive(PartialEq, Eq, Hash)]
enum Stale {
    Name(u64, OsString),
    Evicted(u64, OsString),
    Pages(u64),
}

impl KernelCache {
    pub fn connect(self: &Arc<Self>, notifier: Notifier, device: RawFd) -> std::io::Result<()> {
        self.link.get_or_init(|| Link { has_epochs: notifier.inc_epoch().is_ok(), notifier });
        let cache = self.clone();
        std::thread::Builder::new().name("invalidator".into()).spawn(move || {
            crate::sys::isolate_descriptors(Some(device));
            let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), -10);
            cache.send_forever();
        })?;
        Ok(())
    }

    /// How long the kernel may cache that a name is missing. After lost inotify events, only a new
    /// epoch (`FUSE_NOTIFY_INC_EPOCH`) can drop all such names.
    pub fn absence_ttl(&self) -> Duration {
        if self.link.get().is_some_and(|link| link.has_epochs) {
            LONG
        } else {
            Duration::from_secs(1)
        }
    }

    /// Whether a direct write also drops the cached pages that it outdates. Every kernel that has
    /// epochs does that.
    pub fn sees_direct_writes(&self) -> bool {
        self.link.get().is_some_and(|link| link.has_epochs)
    }

    pub fn drop_attributes(&self, node: u64) {
        if let Some(link) = self.link.get() {
            // Fails only if the kernel has nothing to drop, here and below.
            let _ = link.notifier.inval_inode(INodeNo(node), -1, 0);
        }
    }

    pub fn drop_pages(&self, node: u64) {
        self.push(Stale::Pages(node));
    }

    /// Has the kernel look the name up again at its next use.
    pub fn drop_name(&self, parent: u64, name: &OsStr) {
        self.push(Stale::Name(parent, name.into()));
    }

    /// Has the kernel forget the name's node now.
    pub fn evict(&self, parent: u64, name: &OsStr) {
        self.push(Stale::Evicted(parent, name.into()));
    }

    pub fn drop_all_names(&self) {
        if let Some(link) = self.link.get() {
            let _ = link.notifier.inc_epoch();
        }
    }

    /// Waits until all queued invalidations have reached the kernel. It must not be called by a
    /// FUSE worker, or for a request that holds a directory's lock.
    pub fn settle(&self) {
        let mut queue = self.queue.lock();
        let goal = queue.queued;
        self.progress.wait_while_for(&mut queue, |queue| queue.sent < goal, SETTLE_LIMIT);
    }

    fn push(&self, stale: Stale) {
        let mut queue = self.queue.lock();
        queue.waiting.insert(stale);
        queue.queued += 1;
        self.work.notify_one();
    }

    fn send_forever(&self) {
        let Some(Link { notifier, .. }) = self.link.get() else { return };
        loop {
            let mut queue = self.queue.lock();
            self.work.wait_while(&mut queue, |queue| queue.waiting.is_empty());
            let (batch, upto) = (std::mem::take(&mut queue.waiting), queue.queued);
            drop(queue);
            for stale in batch {
                let _ = match stale {
                    Stale::Pages(node) => notifier.inval_inode(INodeNo(node), 0, 0),
                    Stale::Evicted(parent, name) => notifier.inval_entry(INodeNo(parent), &name),
                    // Expiring a name, unlike dropping it, does not detach a process's working
                    // directory. It needs Linux 6.2.
                    Stale::Name(parent, name) => {
                        match notifier.expire_entry(INodeNo(parent), &name) {
                            Err(error) if error.raw_os_error() == Some(libc::ENOTSUP) => {
                                notifier.inval_entry(INodeNo(parent), &name)
                            }
                            result => result,
                        }
                    }
                };
            }
            self.queue.lock().sent = upto;
            self.progress.notify_all();
        }
    }
}
