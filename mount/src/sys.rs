//! The system calls that need `unsafe`, each wrapped once.

use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::io::{Errno, Result};
use rustix::process::Signal;
use rustix::thread::UnshareFlags;

/// `unshare`, for anything but the descriptor table.
pub fn unshare(flags: UnshareFlags) -> Result<()> {
    // SAFETY: only `FILES` can make a descriptor invalid for some thread, and it is masked out.
    unsafe { rustix::thread::unshare_unsafe(flags - UnshareFlags::FILES) }
}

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
    if !descriptors.is_empty() {
        // SAFETY: both callers guarantee that nothing which this thread uses owns these.
        unsafe { libc::syscall(libc::SYS_close_range, descriptors.start, descriptors.end - 1, 0) };
    }
}

/// Makes a child get `SIGHUP` when the thread that spawned it ends.
pub fn hang_up_with_parent(command: &mut Command) {
    let arm = || Ok(rustix::process::set_parent_process_death_signal(Some(Signal::HUP))?);
    // SAFETY: the hook makes one system call and allocates nothing.
    unsafe { command.pre_exec(arm) };
}

/// Sets whose files this thread creates.
pub fn set_file_owner(uid: u32, gid: u32) {
    // SAFETY: both take plain integers and affect this thread alone.
    unsafe {
        libc::setfsgid(gid);
        libc::setfsuid(uid);
    }
}

/// A byte-range lock. `end` is inclusive, and `i64::MAX` is the end of the file.
#[derive(Clone, Copy)]
pub struct RangeLock {
    pub kind: i32,
    pub start: u64,
    pub end: u64,
    pub pid: i32,
}

/// Runs `F_OFD_SETLK` or `F_OFD_GETLK`, and gives the lock as the kernel left it.
pub fn range_lock(fd: BorrowedFd<'_>, command: i32, lock: RangeLock) -> Result<RangeLock> {
    const OPEN_END: u64 = i64::MAX as u64;
    let length = if lock.end >= OPEN_END { 0 } else { lock.end.saturating_sub(lock.start) + 1 };
    let mut raw = libc::flock {
        l_type: lock.kind as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start: lock.start as i64,
        l_len: length as i64,
        l_pid: 0,
    };
    // SAFETY: both commands read and write one `flock`, which outlives the call.
    if unsafe { libc::fcntl(fd.as_raw_fd(), command, &raw mut raw) } < 0 {
        return Err(errno_of(&std::io::Error::last_os_error()));
    }
    let start = raw.l_start as u64;
    let end = if raw.l_len == 0 { OPEN_END } else { start + raw.l_len as u64 - 1 };
    Ok(RangeLock { kind: raw.l_type.into(), start, end, pid: raw.l_pid })
}

pub fn errno_of(error: &std::io::Error) -> Errno {
    Errno::from_io_error(error).unwrap_or(Errno::IO)
}
