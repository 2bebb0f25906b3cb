//! Finding a thread in `/proc`.
//!
//! A request names its thread as our own pid namespace numbers it. `/proc` may belong to an outer
//! namespace, as under `unshare --pid` with no new mount of it. The same number is another
//! process there.

use std::io::Read;
use std::os::fd::AsRawFd;
use std::sync::LazyLock;

use rustix::process::{Pid, PidfdFlags, pidfd_open};

/// Since Linux 6.9. Before that, only a process's first thread has a pidfd.
const PIDFD_THREAD: PidfdFlags = PidfdFlags::from_bits_retain(libc::O_EXCL as u32);

/// Whether `/proc` is an outer namespace's. If so, `NSpid` lists more than one id for us.
static IS_OUTER: LazyLock<bool> = LazyLock::new(|| {
    field("/proc/self/status", "NSpid:").is_some_and(|ids| ids.split_whitespace().count() > 1)
});

/// The directory in `/proc` of a thread that has this number in our pid namespace.
pub fn directory_of(thread: u32) -> Option<String> {
    let pid = Pid::from_raw(i32::try_from(thread).ok()?)?;
    if !*IS_OUTER {
        return Some(format!("/proc/{thread}"));
    }
    let fd =
        pidfd_open(pid, PIDFD_THREAD).or_else(|_| pidfd_open(pid, PidfdFlags::empty())).ok()?;
    let id = field(&format!("/proc/thread-self/fdinfo/{}", fd.as_raw_fd()), "Pid:")?;
    Some(format!("/proc/{}", id.parse::<u32>().ok()?))
}

/// The rest of the line that starts with `name`.
pub fn field(path: &str, name: &str) -> Option<String> {
    String::from_utf8_lossy(&read_file(path)?)
        .lines()
        .find_map(|line| Some(line.strip_prefix(name)?.trim().to_owned()))
}

/// One of a thread's files.
pub fn read(thread: u32, name: &str) -> Option<Vec<u8>> {
    read_file(&format!("{}/{name}", directory_of(thread)?))
}

/// These files give no size, and `fs::read` would take them 32 bytes at first.
pub fn read_file(path: &str) -> Option<Vec<u8>> {
    let (file, mut bytes) = (std::fs::File::open(path).ok()?, Vec::with_capacity(8192));
    file.take(u64::MAX).read_to_end(&mut bytes).ok().map(|_| bytes)
}
