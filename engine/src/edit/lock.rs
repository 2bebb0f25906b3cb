//! One edit at a time on a source, across all lensfs processes.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use lensfs_tree::Tree;
use parking_lot::{Mutex, MutexGuard};
use rustix::fs::OFlags;

use crate::budget::Budget;
use crate::failure::{Failure, Result, fail};
use crate::limits::LOCK_TIME;

const RETRY_EVERY: Duration = Duration::from_millis(2);
const CHECK_EVERY: Duration = Duration::from_millis(50);

/// Threads queue at a mutex. Its holder takes a `flock` on the source directory itself, which
/// every user and state directory agrees on.
#[derive(Default)]
pub struct EditLock(Mutex<()>);

pub struct Locked<'a> {
    _source: File,
    _thread: MutexGuard<'a, ()>,
}

impl EditLock {
    /// Both waits together last no longer than the budget.
    pub fn take(&self, tree: &Tree, budget: &Budget<'_>) -> Result<Locked<'_>> {
        let may_wait = || match budget.is_spent() {
            true if budget.is_cancelled() => {
                fail!(INTR, "it was cancelled, so nothing was applied")
            }
            true => fail!(
                BUSY,
                "another edit or process has held the lock on {} for {} s",
                tree.path().display(),
                LOCK_TIME.as_secs()
            ),
            false => Ok(()),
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
                Ok(()) => return Ok(Locked { _source: source, _thread }),
                Err(TryLockError::WouldBlock) => std::thread::sleep(RETRY_EVERY),
                Err(TryLockError::Error(error)) => {
                    return Err(Failure::from(error).within("cannot lock the source"));
                }
            }
        }
    }

    /// Waits for the edit in progress, and lets no other begin.
    pub fn close(&self) {
        std::mem::forget(self.0.try_lock_for(LOCK_TIME / 10));
    }
}
