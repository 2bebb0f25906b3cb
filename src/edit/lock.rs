//! One edit at a time on a source, across all lensfs processes.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::{Duration, Instant};

use lensfs_tree::Tree;
use parking_lot::{Mutex, MutexGuard};
use rustix::fs::OFlags;

use crate::failure::{Result, fail};
use crate::limits::LOCK_TIME;

const RETRY_EVERY: Duration = Duration::from_millis(2);

/// Threads queue here, so that only processes have to poll.
static THREADS: Mutex<()> = Mutex::new(());

/// A `flock` on the source directory itself, which every user and state directory agrees on.
pub struct EditLock {
    _source: File,
    _turn: MutexGuard<'static, ()>,
}

impl EditLock {
    pub fn take(tree: &Tree) -> Result<EditLock> {
        let (turn, start) = (THREADS.lock(), Instant::now());
        let source = File::from(tree.open(Path::new(""), OFlags::RDONLY | OFlags::DIRECTORY)?);
        loop {
            match source.try_lock() {
                Ok(()) => return Ok(EditLock { _source: source, _turn: turn }),
                Err(TryLockError::Error(error)) => {
                    return Err(
                        crate::failure::Failure::from(error).within("cannot lock the source")
                    );
                }
                Err(TryLockError::WouldBlock) if start.elapsed() < LOCK_TIME => {
                    std::thread::sleep(RETRY_EVERY)
                }
                Err(TryLockError::WouldBlock) => fail!(
                    BUSY,
                    "another process has held the lock on {} for {} s",
                    tree.path().display(),
                    LOCK_TIME.as_secs()
                ),
            }
        }
    }
}

/// Waits for this process's edit in progress, and lets no other begin.
pub fn stop_editing() {
    std::mem::forget(THREADS.try_lock_for(LOCK_TIME / 10));
}
