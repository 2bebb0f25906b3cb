//! The timeline's directory, and the one sequence of ids that all processes share through it.

use std::fs::{DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use lensfs_tree::fd_path;
use parking_lot::Mutex;

use super::state::Loss;
use super::step::Limits;
use crate::storage::PrivateDir;

pub const NAME: &str = "timeline";
/// A holder keeps the lock for microseconds, unless it has been stopped.
const LOCK_ATTEMPTS: usize = 2000;
const LOCK_RETRY: Duration = Duration::from_micros(250);

/// Held open, because it may lie under the mount.
pub struct Folder {
    handle: File,
    counters: File,
    /// A `flock` does not keep out other threads.
    updating: Mutex<()>,
}

#[derive(Clone, Copy, Default)]
pub struct Counters {
    pub last_id: u64,
    /// No step up to this id may go on: a checkpoint or an edit has come after it.
    pub closed_through: u64,
    /// Rises when a process wants the others to store what they have recorded.
    pub flush_requests: u64,
}

impl Folder {
    pub fn open(state: &PrivateDir) -> io::Result<Folder> {
        DirBuilder::new().recursive(true).mode(0o700).create(state.path(NAME))?;
        let handle = File::open(state.path(NAME))?;
        let counters = open_private(&fd_path(&handle).join("counters"))?;
        Ok(Folder { handle, counters, updating: Mutex::default() })
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        fd_path(&self.handle).join(name)
    }

    /// Opens a file that only the user can read, making it if need be.
    pub fn file(&self, name: &str) -> io::Result<File> {
        open_private(&self.path(name))
    }

    pub fn sync(&self) -> io::Result<()> {
        self.handle.sync_all()
    }

    /// As after `lensfs forget`.
    pub fn is_erased(&self) -> bool {
        self.counters.metadata().is_ok_and(|file| file.nlink() == 0)
    }

    pub fn require_room(&self, bytes: u64, limits: &Limits) -> Result<(), Loss> {
        let Ok(disk) = rustix::fs::fstatvfs(&self.handle) else { return Ok(()) };
        let reserve = disk.f_blocks / 100 * limits.free_percent;
        match disk.f_blocks == 0 || disk.f_bavail >= reserve + bytes.div_ceil(disk.f_frsize.max(1))
        {
            true => Ok(()),
            false => Err(Loss::DiskFull),
        }
    }

    pub fn counters(&self) -> Counters {
        let mut bytes = [[0; 8]; 3];
        // A new file is empty, and all start at 0.
        let _ = self.counters.read_at(bytes.as_flattened_mut(), 0);
        let [last_id, closed_through, flush_requests] = bytes.map(u64::from_le_bytes);
        Counters { last_id, closed_through, flush_requests }
    }

    /// Gives the counters as `change` has left them.
    pub fn update(&self, change: impl FnOnce(&mut Counters)) -> io::Result<Counters> {
        let _updating = self.updating.lock();
        self.lock_counters()?;
        let mut counters = self.counters();
        change(&mut counters);
        let numbers = [counters.last_id, counters.closed_through, counters.flush_requests];
        let written = self.counters.write_all_at(numbers.map(u64::to_le_bytes).as_flattened(), 0);
        self.counters.unlock().and(written).map(|()| counters)
    }

    fn lock_counters(&self) -> io::Result<()> {
        for _ in 0..LOCK_ATTEMPTS {
            match self.counters.try_lock() {
                Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_RETRY),
                outcome => return Ok(outcome?),
            }
        }
        Err(io::Error::other("another lensfs process holds the timeline's counters"))
    }
}

fn open_private(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}
