//! One transaction at a time on a source, across all lensfs processes.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use lensfs_tree::Tree;
use parking_lot::{Mutex, MutexGuard};
use rustix::fs::OFlags;

use crate::LOCK_TIME;
use crate::error::{At, Error, Result};

const RETRY_EVERY: Duration = Duration::from_millis(2);
const CHECK_EVERY: Duration = Duration::from_millis(50);

/// How the wait for the lock stands.
pub enum Patience {
    Lasts,
    Spent,
    Cancelled,
}

/// Threads queue at a mutex. Its holder takes a `flock` on the source directory itself, which
/// every user and state directory agrees on.
#[derive(Default)]
pub struct SourceLock(Mutex<()>);

pub struct HeldLock<'a> {
    _source: File,
    _thread: MutexGuard<'a, ()>,
}

impl SourceLock {
    pub fn take(&self, tree: &Tree, patience: &dyn Fn() -> Patience) -> Result<HeldLock<'_>> {
        let may_wait = || match patience() {
            Patience::Lasts => Ok(()),
            Patience::Spent => Err(Error::LockTimedOut(tree.path().into())),
            Patience::Cancelled => Err(Error::Cancelled),
        };
        let _thread = loop {
            may_wait()?;
            if let Some(guard) = self.0.try_lock_for(CHECK_EVERY) {
                break guard;
            }
        };
        let source = File::from(tree.open(Path::new(""), OFlags::RDONLY | OFlags::DIRECTORY)?);
        loop {
            may_wait()?;
            match source.try_lock() {
                Ok(()) => return Ok(HeldLock { _source: source, _thread }),
                Err(TryLockError::WouldBlock) => std::thread::sleep(RETRY_EVERY),
                Err(TryLockError::Error(error)) => return Err(error).at(tree.path()),
            }
        }
    }

    /// Waits for the transaction in progress, and lets no other begin.
    pub fn close(&self) {
        std::mem::forget(self.0.try_lock_for(LOCK_TIME / 10));
    }
}
