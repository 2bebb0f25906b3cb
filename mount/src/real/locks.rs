//! `flock` and byte-range locks, taken on the source so that they also bind programs outside.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use rustix::fs::{self, FlockOperation, OFlags};
use rustix::io::Result;

use super::Real;
use super::locate::reopen;
use crate::hook::Admission;
use crate::sys::RangeLock;

/// A thread that has opened this many files, with no longer pause than this, is working in bulk.
const BULK_OPENS: u32 = 64;
const BULK_PAUSE: Duration = Duration::from_millis(20);
const MOST_OPENERS: usize = 1024;

#[derive(Clone, Copy)]
pub struct LockRequest {
    pub node: u64,
    pub handle: u64,
    pub owner: u64,
    pub lock: RangeLock,
}

/// Each owner of locks on a node has an open file description, which holds them in the source.
#[derive(Default)]
pub struct RangeLocks {
    holders: Mutex<FxHashMap<u64, Vec<Holder>>>,
    /// By thread: its opens since its last pause or lock, and the time of the last.
    openers: Mutex<FxHashMap<(u32, BulkWork), (u32, Instant)>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum BulkWork {
    Reading,
    /// Making files that it only writes, past the page cache.
    Creating,
}

struct Holder {
    request: LockRequest,
    fd: Arc<OwnedFd>,
    /// The description may be open for writing, though the owner's is not.
    _admission: Option<Admission>,
}

impl RangeLocks {
    /// Any close ends the closer's locks on the file, and only a flush tells of one. But a flush is
    /// a round trip, which a thread that works in bulk is spared on files that have no locks.
    pub fn can_skip_flush(&self, node: u64, thread: u32, work: BulkWork) -> bool {
        let (mut openers, now) = (self.openers.lock(), Instant::now());
        if openers.len() >= MOST_OPENERS {
            openers.clear();
        }
        let (count, last) = openers.entry((thread, work)).or_insert((0, now));
        *count = if now - *last > BULK_PAUSE { 1 } else { count.saturating_add(1) };
        *last = now;
        *count > BULK_OPENS && !self.holders.lock().contains_key(&node)
    }

    pub fn release_handle(&self, node: u64, handle: u64) {
        self.release(node, |request| request.handle == handle);
    }

    fn release(&self, node: u64, ended: impl Fn(&LockRequest) -> bool) {
        let mut locks = self.holders.lock();
        let Some(holders) = locks.get_mut(&node) else { return };
        holders.retain(|holder| !ended(&holder.request));
        if holders.is_empty() {
            locks.remove(&node);
        }
    }
}

impl Real {
    pub fn try_flock(&self, handle: u64, kind: i32) -> Result<()> {
        let operation = match kind {
            libc::F_RDLCK => FlockOperation::NonBlockingLockShared,
            libc::F_WRLCK => FlockOperation::NonBlockingLockExclusive,
            _ => FlockOperation::NonBlockingUnlock,
        };
        fs::flock(&self.files.get(handle)?.fd, operation)
    }

    pub fn try_lock(&self, request: LockRequest) -> Result<()> {
        request.lock.set(self.description_of(request)?.as_fd())
    }

    pub fn test_lock(&self, request: LockRequest) -> Result<RangeLock> {
        let mut found = request.lock.conflict(self.description_of(request)?.as_fd())?;
        // The source knows no process for our own locks. With one other holder, it is that one.
        if found.pid < 0 {
            let locks = self.locks.holders.lock();
            let holders = locks.get(&request.node).into_iter().flatten();
            let mut others = holders.filter(|holder| holder.request.owner != request.owner);
            found.pid = match (others.next(), others.next()) {
                (Some(only), None) => only.request.lock.pid,
                _ => 0,
            };
        }
        Ok(found)
    }

    /// Closing any descriptor of a file ends all the closer's locks on it.
    pub fn flush(&self, node: u64, owner: u64) {
        self.locks.release(node, |request| request.owner == owner);
    }

    fn description_of(&self, request: LockRequest) -> Result<Arc<OwnedFd>> {
        let file = self.files.get(request.handle)?;
        for work in [BulkWork::Reading, BulkWork::Creating] {
            self.locks.openers.lock().remove(&(request.lock.pid as u32, work));
        }
        let has_description = self.locks.holders.lock().get(&request.node).is_some_and(|holders| {
            holders.iter().any(|holder| holder.request.owner == request.owner)
        });
        let is_new_writer = !file.writable && !has_description;
        let _admission = is_new_writer.then(|| self.admit(request.node, OFlags::PATH)).flatten();
        let mut locks = self.locks.holders.lock();
        let mut holders = locks.get_mut(&request.node).into_iter().flatten();
        if let Some(holder) = holders.find(|holder| holder.request.owner == request.owner) {
            holder.request.lock.pid = holder.request.lock.pid.max(request.lock.pid);
            return Ok(holder.fd.clone());
        }
        // The owner may later lock through a descriptor with other access than this one.
        let access = fs::fcntl_getfl(&file.fd)? & OFlags::RWMODE;
        let fd = reopen(file.fd.as_fd(), OFlags::RDWR)
            .or_else(|_| reopen(file.fd.as_fd(), access))
            .or_else(|_| rustix::io::fcntl_dupfd_cloexec(&file.fd, 0))?;
        let fd = Arc::new(fd);
        locks.entry(request.node).or_default().push(Holder { request, fd: fd.clone(), _admission });
        Ok(fd)
    }
}
