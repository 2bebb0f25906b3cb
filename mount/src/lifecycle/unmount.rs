//! Ending a mount from another process.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::mount::UnmountFlags;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use super::table::{MountEntry, mounts};
use lensfs_tree::procfs::{descriptors, directory_of};

/// How long the daemon gets to finish an edit. One that is cut off is rolled back from the journal.
const PATIENCE: Duration = Duration::from_secs(10);
const SUPERVISOR_PATIENCE: Duration = Duration::from_millis(500);

/// Unmounts, even if busy or dead, and waits for the daemon to end.
pub fn unmount(mount: &MountEntry) -> io::Result<()> {
    if let Some(daemon) = daemon_of(mount) {
        pidfd_send_signal(&daemon, Signal::TERM)?;
        // It may have been stopped. It may also have ended already.
        let _ = pidfd_send_signal(&daemon, Signal::CONT);
        if !has_ended(&daemon, PATIENCE) {
            pidfd_send_signal(&daemon, Signal::KILL)?;
            has_ended(&daemon, Duration::from_secs(1));
        }
    }
    clear(mount)
}

/// Clears a mount whose daemon is gone, and says whether it was such a mount.
pub fn clear_dead_mount(mount: &MountEntry) -> io::Result<bool> {
    // `statfs` always reaches the daemon.
    let dead =
        matches!(rustix::fs::statfs(&mount.mountpoint), Err(Errno::NOTCONN | Errno::CONNABORTED));
    if dead {
        clear(mount)?;
    }
    Ok(dead || !mounts()?.contains(mount))
}

/// Ends the daemon's cleaner first. If both unmounted, the second unmount could remove a
/// new mount at the same path.
fn clear(mount: &MountEntry) -> io::Result<()> {
    let start = Instant::now();
    while mounts()?.contains(mount) {
        if start.elapsed() > SUPERVISOR_PATIENCE {
            return detach(&mount.mountpoint);
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}

/// Takes a mount out of the tree at once, whoever is using it.
pub(crate) fn detach(mountpoint: &Path) -> io::Result<()> {
    match rustix::mount::unmount(mountpoint, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW) {
        Err(Errno::PERM) => {}
        result => return Ok(result?),
    }
    let output = Command::new("fusermount3").args(["-u", "-z", "--"]).arg(mountpoint).output()?;
    if output.status.success() {
        return Ok(());
    }
    Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim().to_owned()))
}

/// A pidfd for the daemon. Process ids are reused, so the process must have `/dev/fuse` open.
fn daemon_of(mount: &MountEntry) -> Option<OwnedFd> {
    let process = pidfd_open(Pid::from_raw(mount.daemon as i32)?, PidfdFlags::empty()).ok()?;
    let mut descriptors = descriptors(&directory_of(mount.daemon)?);
    let is_device = |target: std::path::PathBuf| target == Path::new("/dev/fuse");
    descriptors.any(|(_, link)| link.read_link().is_ok_and(is_device)).then_some(process)
}

fn has_ended(process: &OwnedFd, within: Duration) -> bool {
    let limit = Timespec::try_from(within).ok();
    poll(&mut [PollFd::new(process, PollFlags::IN)], limit.as_ref()) == Ok(1)
}
