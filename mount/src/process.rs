//! What `/proc` says about the processes behind requests.
//!
//! A *thread* is numbered as in a request, and a *process* as in `/proc`. The two differ where
//! `/proc` is that of an outer pid namespace.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use lensfs_tree::procfs::{ProcessStat, descriptors, directory_of, field, read, read_file, ticks};
use rustix::fs::{AtFlags, CWD, StatxFlags};

/// What one read of `stat` gives. The methods that tell more each read another file.
#[derive(Clone, PartialEq, Eq)]
pub struct Process {
    pub id: u32,
    pub parent: u32,
    pub group: u32,
    pub session: u32,
    pub has_terminal: bool,
    /// As `ps` shows it.
    pub name: String,
    /// In clock ticks since the boot.
    started: u64,
    /// The addresses of its code, stack, arguments and environment, if they can be seen.
    image: Option<[u64; 4]>,
}

impl Process {
    pub fn of_thread(thread: u32) -> Option<Process> {
        Process::new(process_of(thread)?)
    }

    pub fn name_of(thread: u32) -> Option<String> {
        Some(String::from_utf8_lossy(&read(thread, "comm")?).trim_end().into())
    }

    pub fn parent(&self) -> Option<Process> {
        Process::new(self.parent).filter(|parent| parent.started <= self.started)
    }

    /// The id with the start time, since ids alone are reused.
    pub fn unique_id(&self) -> (u32, u64) {
        (self.id, self.started)
    }

    pub fn is_newer_than(&self, other: &Process) -> bool {
        (self.started, self.id) > (other.started, other.id)
    }

    pub fn started_after(&self, other: &Process) -> Duration {
        ticks(self.started.saturating_sub(other.started))
    }

    /// Whether one is a fork of the other with no `exec` since, going by their memory layouts.
    pub fn shares_image_with(&self, other: &Process) -> bool {
        self.image.is_some() && self.image == other.image
    }

    pub fn arguments(&self) -> Vec<OsString> {
        let line = read_file(&self.path("cmdline")).unwrap_or_default();
        // A program that has renamed itself leaves padding.
        let end = line.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
        line[..end]
            .split(|byte| *byte == 0)
            .filter(|_| end > 0)
            .map(|word| OsStr::from_bytes(word).into())
            .collect()
    }

    /// A variable as it was at the last `exec`, unless the program has written its title over it.
    pub fn variable(&self, name: &str) -> Option<Vec<u8>> {
        let environment = read_file(&self.path("environ"))?;
        let mut pairs = environment.split(|byte| *byte == 0);
        pairs.find_map(|pair| Some(pair.strip_prefix(name.as_bytes())?.strip_prefix(b"=")?.into()))
    }

    /// The file name of what it runs.
    pub fn executable(&self) -> Option<String> {
        Some(std::fs::read_link(self.path("exe")).ok()?.file_name()?.to_str()?.into())
    }

    pub fn directory(&self) -> Option<PathBuf> {
        std::fs::read_link(self.path("cwd")).ok()
    }

    /// A name for its namespace of one kind, such as `mnt`.
    pub fn namespace(&self, kind: &str) -> Option<PathBuf> {
        std::fs::read_link(self.path(&format!("ns/{kind}"))).ok()
    }

    fn path(&self, name: &str) -> String {
        format!("/proc/{}/{name}", self.id)
    }

    fn new(id: u32) -> Option<Process> {
        let ProcessStat { parent, group, session, has_terminal, name, started, image, .. } =
            ProcessStat::of(id)?;
        Some(Process { id, parent, group, session, has_terminal, name, started, image })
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

/// The id of a thread's session, in our own pid namespace.
pub fn session_of(thread: u32) -> Option<u32> {
    // To `getsid`, 0 is the caller.
    let thread = nix::unistd::Pid::from_raw(i32::try_from(thread).ok().filter(|id| *id > 0)?);
    nix::unistd::getsid(Some(thread)).ok().map(|session| session.as_raw() as u32)
}

/// Whether a thread is on its way out because of a signal.
pub fn is_dying_of_signal(thread: u32) -> bool {
    // Reading `stat` waits for an `exec` to finish, which may be waiting for our reply to its
    // close. A thread that exits has given up its memory; one in `exec` has not.
    let exiting = read(thread, "statm").is_some_and(|m| m.starts_with(b"0 "));
    let stat = || ProcessStat::parse(&read(thread, "stat")?);
    exiting && stat().is_some_and(|stat| stat.exit_status & 0x7f != 0)
}

/// Whether a process has a descriptor for the file with this inode number and these nanoseconds
/// in its access time. False where `/proc` cannot say.
pub fn holds_file(process: u32, inode: u64, access_nanos: u32) -> bool {
    descriptors(&format!("/proc/{process}")).any(|(_, link)| {
        // Cached attributes only: asking for fresh ones would be a request to ourselves.
        let wanted = StatxFlags::INO | StatxFlags::ATIME;
        rustix::fs::statx(CWD, link, AtFlags::STATX_DONT_SYNC, wanted)
            .is_ok_and(|file| file.stx_ino == inode && file.stx_atime.tv_nsec == access_nanos)
    })
}

fn status_field(thread: u32, name: &str) -> Option<String> {
    field(&format!("{}/status", directory_of(thread)?), name)
}
