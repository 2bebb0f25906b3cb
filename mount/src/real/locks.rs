//! `flock` and byte-range locks, taken on the source so that they also bind programs outside.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use rustix::fs::{self, FlockOperation, OFlags};
use rustix::io::Result;

use super::Real;
use super::locate::reopen;
use crate::sys::RangeLock;

#[derive(Clone, Copy)]
pub struct LockRequest {
    pub node: u64,
    pub handle: u64,
    pub owner: u64,
    pub lock: RangeLock,
}

/// Each owner of locks on a node has an open file description, which holds them in the source.
#[derive(Default)]
pub struct RangeLocks(Mutex<FxHashMap<u64, Vec<Holder>>>);

struct Holder {
    request: LockRequest,
    fd: Arc<OwnedFd>,
}

impl RangeLocks {
    pub fn any_on(&self, node: u64) -> bool {
        self.0.lock().contains_key(&node)
    }

    pub fn release_handle(&self, node: u64, handle: u64) {
        self.release(node, |request| request.handle == handle);
    }

    fn release(&self, node: u64, ended: impl Fn(&LockRequest) -> bool) {
        let mut locks = self.0.lock();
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
            let locks = self.locks.0.lock();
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
        let mut locks = self.locks.0.lock();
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
        locks.entry(request.node).or_default().push(Holder { request, fd: fd.clone() });
        Ok(fd)
    }
}
