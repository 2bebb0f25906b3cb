//! The system calls that need `unsafe` or a conversion, each wrapped once.

use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::fcntl::{FcntlArg, fcntl};
use rustix::io::{Errno, Result};
use rustix::process::Signal;
use rustix::thread::UnshareFlags;

/// Gives this thread its own descriptor table, with only `keep` in it.
///
/// A thread that waits on the mount cannot be killed. If it shared the daemon's descriptors, a
/// killed daemon would keep `/dev/fuse` open, and the wait would never end. The caller must use
/// no other descriptor of the process afterwards.
pub fn isolate_descriptors(keep: Option<RawFd>) {
    // SAFETY: the table is private before anything is closed, so other threads lose nothing.
    if unsafe { rustix::thread::unshare_unsafe(UnshareFlags::FILES) }.is_ok() {
        match keep {
            Some(fd) => [0..fd, fd + 1..RawFd::MAX].into_iter().for_each(close_range),
            None => close_range(0..RawFd::MAX),
        }
    }
}

/// Closes what the parent left open, so that a daemon holds nobody's pipe or lock. To be called
/// before the process opens anything.
pub fn close_inherited_descriptors() {
    close_range(3..RawFd::MAX);
}

fn close_range(descriptors: std::ops::Range<RawFd>) {
    if descriptors.is_empty() {
        return;
    }
    // SAFETY: both callers guarantee that nothing which this thread uses owns these.
    if unsafe { libc::syscall(libc::SYS_close_range, descriptors.start, descriptors.end - 1, 0) }
        != 0
    {
        // Linux before 5.9 lacks the call, and some sandboxes refuse it.
        for fd in open_descriptors().into_iter().filter(|fd| descriptors.contains(fd)) {
            // SAFETY: as above. One is the listing's own, closed already, and no other thread
            // shares the table to have taken its number.
            unsafe { libc::close(fd) };
        }
    }
}

/// This thread's, which may not be the process's.
fn open_descriptors() -> Vec<RawFd> {
    lensfs_tree::procfs::descriptors("/proc/thread-self").map(|(fd, _)| fd as RawFd).collect()
}

/// Has glibc give back the free end of each thread's heap, which [`trim_heap`] does not reach. By
/// itself it raises this limit with each large block that is freed, up to 64 MiB for each thread.
pub fn limit_free_heap() {
    #[cfg(target_env = "gnu")]
    for setting in [libc::M_TRIM_THRESHOLD, libc::M_MMAP_THRESHOLD] {
        // SAFETY: it takes the allocator's own lock, and sets a number.
        unsafe { libc::mallopt(setting, 2 << 20) };
    }
}

/// Gives the heap's free pages back to the system. By itself, glibc returns only those at the end.
pub fn trim_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes the allocator's own locks, and touches only memory that is free.
    unsafe {
        libc::malloc_trim(0)
    };
}

/// Makes a child get `SIGHUP` when the thread that spawned it ends.
pub fn hang_up_with_parent(command: &mut Command) {
    let arm = || Ok(rustix::process::set_parent_process_death_signal(Some(Signal::HUP))?);
    // SAFETY: the hook makes one system call and allocates nothing.
    unsafe { command.pre_exec(arm) };
}

/// A byte-range lock. `end` is inclusive, and `i64::MAX` is the end of the file.
#[derive(Clone, Copy)]
pub struct RangeLock {
    pub kind: i32,
    pub start: u64,
    pub end: u64,
    pub pid: i32,
}

const OPEN_END: u64 = i64::MAX as u64;

impl RangeLock {
    /// Takes or releases it for the open file description, without waiting.
    pub fn set(self, fd: BorrowedFd<'_>) -> Result<()> {
        fcntl(fd, FcntlArg::F_OFD_SETLK(&self.raw())).map(drop).map_err(from_nix)
    }

    /// A lock that conflicts with this one, or else one of the kind `F_UNLCK`.
    pub fn conflict(self, fd: BorrowedFd<'_>) -> Result<RangeLock> {
        let mut raw = self.raw();
        fcntl(fd, FcntlArg::F_OFD_GETLK(&mut raw)).map_err(from_nix)?;
        let start = raw.l_start as u64;
        let end = if raw.l_len == 0 { OPEN_END } else { start + raw.l_len as u64 - 1 };
        Ok(RangeLock { kind: raw.l_type.into(), start, end, pid: raw.l_pid })
    }

    fn raw(self) -> libc::flock {
        let length = if self.end >= OPEN_END { 0 } else { self.end.saturating_sub(self.start) + 1 };
        libc::flock {
            l_type: self.kind as i16,
            l_whence: libc::SEEK_SET as i16,
            l_start: self.start as i64,
            l_len: length as i64,
            l_pid: 0,
        }
    }
}

fn from_nix(errno: nix::Error) -> Errno {
    Errno::from_raw_os_error(errno as i32)
}

pub fn errno_of(error: &std::io::Error) -> Errno {
    Errno::from_io_error(error).unwrap_or(Errno::IO)
}
