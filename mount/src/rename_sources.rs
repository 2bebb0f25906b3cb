//! Real files that are being renamed over a view.
//!
//! After such a rename, the kernel caches the file under the view's name for the rest of the old
//! name's lifetime. A write to the view would then reach whichever file has that inode number. So
//! the first attempt fails with `ESTALE`. The kernel looks the old name up again and retries, and
//! that second lookup is given no lifetime.

use std::ffi::{OsStr, OsString};

use parking_lot::Mutex;
use rustix::io::{Errno, Result};

const MOST: usize = 256;

struct RenameSource {
    name: OsString,
    thread: u32,
    is_uncached: bool,
}

#[derive(Default)]
pub struct RenameSources(Mutex<Vec<RenameSource>>);

impl RenameSources {
    /// Fails until the kernel has been told not to cache the name.
    pub fn require_uncached(&self, name: &OsStr, thread: u32) -> Result<()> {
        let is_own = |known: &RenameSource| known.thread == thread && known.name == name;
        let mut names = self.0.lock();
        if !names.iter().any(|known| is_own(known) && known.is_uncached) {
            names.truncate(MOST);
            names.insert(0, RenameSource { name: name.into(), thread, is_uncached: false });
            return Err(Errno::STALE);
        }
        names.retain(|known| !is_own(known));
        Ok(())
    }

    /// Whether the entry that is about to be sent for this name must not be cached.
    pub fn note_entry(&self, name: &OsStr) -> bool {
        let mut is_source = false;
        for known in self.0.lock().iter_mut().filter(|known| known.name == name) {
            known.is_uncached = true;
            is_source = true;
        }
        is_source
    }
}
