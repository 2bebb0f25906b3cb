//! What `/proc` says about the processes behind requests.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use rustix::fs::{AtFlags, CWD, StatxFlags};

#[derive(Clone)]
pub struct Process {
    pub id: u32,
    pub parent: u32,
    pub group: u32,
    /// As `ps` shows it.
    pub name: String,
    /// The file name of what it runs, if that can be seen.
    pub executable: Option<String>,
    /// In clock ticks since the boot.
    started: u64,
}

impl Process {
    pub fn of_thread(thread: u32) -> Option<Process> {
        Process::new(process_of(thread)?)
    }

    pub fn name_of(thread: u32) -> Option<String> {
        Some(String::from_utf8_lossy(&read(thread, "comm")?).trim_end().into())
    }

    pub fn parent(&self) -> Option<Process> {
        Process::new(self.parent)
    }

    /// An id is used again, but not with the same start.
    pub fn unique_id(&self) -> (u32, u64) {
        (self.id, self.started)
    }

    pub fn started_after(&self, other: &Process) -> Duration {
        Duration::from_millis(
            self.started.saturating_sub(other.started) * 1000
                / rustix::param::clock_ticks_per_second(),
        )
    }

    pub fn arguments(&self) -> Vec<OsString> {
        let line = read(self.id, "cmdline").unwrap_or_default();
        // A program that has renamed itself leaves padding.
        let end = line.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
        line[..end]
            .split(|byte| *byte == 0)
            .filter(|_| end > 0)
            .map(|word| OsStr::from_bytes(word).into())
            .collect()
    }

    pub fn directory(&self) -> Option<PathBuf> {
        std::fs::read_link(format!("/proc/{}/cwd", self.id)).ok()
    }

    fn new(id: u32) -> Option<Process> {
        let stat = read(id, "stat")?;
        let stat = String::from_utf8_lossy(&stat);
        let (name, fields) = stat.split_once('(')?.1.rsplit_once(") ")?;
        // proc_pid_stat(5) counts fields from 1, and the name is the second.
        let field = |number: usize| fields.split(' ').nth(number - 3)?.parse::<u64>().ok();
        let executable = std::fs::read_link(format!("/proc/{id}/exe")).ok();
        Some(Process {
            id,
            parent: field(4)? as u32,
            group: field(5)? as u32,
            name: name.into(),
            executable: executable.and_then(|path| Some(path.file_name()?.to_str()?.into())),
            started: field(22)?,
        })
    }
}

/// The process that a thread belongs to.
pub fn process_of(thread: u32) -> Option<u32> {
    status_field(thread, "Tgid:")?.parse().ok()
}

/// Whether a thread will die as soon as its request is answered. The kernel turns every fatal
/// signal into a pending `SIGKILL`.
pub fn has_fatal_signal(thread: u32) -> bool {
    let pending = || u64::from_str_radix(&status_field(thread, "SigPnd:")?, 16).ok();
    pending().is_some_and(|signals| signals & 1 << (libc::SIGKILL - 1) != 0)
}

pub fn session_of(thread: u32) -> Option<u32> {
    // To `getsid`, 0 is the caller.
    let thread = nix::unistd::Pid::from_raw(i32::try_from(thread).ok().filter(|id| *id > 0)?);
    nix::unistd::getsid(Some(thread)).ok().map(|session| session.as_raw() as u32)
}

/// A variable as it was when the thread's process started.
pub fn variable_of(thread: u32, name: &str) -> Option<Vec<u8>> {
    let environment = read(thread, "environ")?;
    let mut pairs = environment.split(|byte| *byte == 0);
    pairs.find_map(|pair| Some(pair.strip_prefix(name.as_bytes())?.strip_prefix(b"=")?.to_vec()))
}

/// Whether a thread is on its way out because of a signal.
pub fn is_dying_of_signal(thread: u32) -> bool {
    // Reading `stat` waits for an `exec` to finish, which may be waiting for our reply to its
    // close. A thread that exits has given up its memory; one in `exec` has not.
    let exiting = read(thread, "statm").is_some_and(|m| m.starts_with(b"0 "));
    let status = || stat_fields(thread)?.split_whitespace().last()?.parse::<u32>().ok();
    exiting && status().is_some_and(|status| status & 0x7f != 0)
}

/// Whether a process has a descriptor for the file with this inode number and these nanoseconds
/// in its access time. False where `/proc` cannot say.
pub fn holds_file(process: u32, inode: u64, access_nanos: u32) -> bool {
    let Ok(descriptors) = std::fs::read_dir(format!("/proc/{process}/fd")) else { return false };
    descriptors.flatten().any(|descriptor| {
        // Cached attributes only: asking for fresh ones would be a request to ourselves.
        let wanted = StatxFlags::INO | StatxFlags::ATIME;
        rustix::fs::statx(CWD, descriptor.path(), AtFlags::STATX_DONT_SYNC, wanted)
            .is_ok_and(|file| file.stx_ino == inode && file.stx_atime.tv_nsec == access_nanos)
    })
}

fn status_field(thread: u32, name: &str) -> Option<String> {
    let status = read(thread, "status")?;
    String::from_utf8_lossy(&status)
        .lines()
        .find_map(|line| Some(line.strip_prefix(name)?.trim().to_owned()))
}

/// The fields of `stat` after the command name, which may itself hold spaces and brackets.
fn stat_fields(thread: u32) -> Option<String> {
    let stat = read(thread, "stat")?;
    Some(String::from_utf8_lossy(&stat).rsplit_once(") ")?.1.to_owned())
}

/// These files give no size, and `fs::read` would take them 32 bytes at first.
pub(crate) fn read(thread: u32, name: &str) -> Option<Vec<u8>> {
    let (file, mut bytes) =
        (std::fs::File::open(format!("/proc/{thread}/{name}")).ok()?, Vec::with_capacity(8192));
    file.take(u64::MAX).read_to_end(&mut bytes).ok().map(|_| bytes)
}
