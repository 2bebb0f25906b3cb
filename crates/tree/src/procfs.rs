//! Finding and parsing the files of `/proc`.
//!
//! A request names its thread as our own pid namespace numbers it. `/proc` may belong to an outer
//! namespace, as under `unshare --pid` with no new mount of it. The same number is another
//! process there.

use std::io::Read;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use rustix::process::{Pid, PidfdFlags, pidfd_open};

pub const MOUNT_TABLE: &str = "/proc/self/mountinfo";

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

/// The id of every process, as `/proc` numbers them.
pub fn processes() -> impl Iterator<Item = u32> {
    numbered("/proc".as_ref()).map(|(id, _)| id)
}

/// The number and the link of each open descriptor, given the directory of a process or a thread.
pub fn descriptors(process: &str) -> impl Iterator<Item = (u32, PathBuf)> + use<> {
    numbered(&Path::new(process).join("fd"))
}

/// An open file, as `fdinfo` describes it.
pub struct OpenFileInfo {
    pub inode: u64,
    pub is_writing: bool,
    pub is_appending: bool,
}

impl OpenFileInfo {
    pub fn of(process: u32, descriptor: u32) -> Option<OpenFileInfo> {
        let info = read_file(&format!("/proc/{process}/fdinfo/{descriptor}"))?;
        let flags = i32::from_str_radix(&field_in(&info, "flags:")?, 8).ok()?;
        Some(OpenFileInfo {
            inode: field_in(&info, "ino:")?.parse().ok()?,
            is_writing: flags & libc::O_ACCMODE != libc::O_RDONLY,
            is_appending: flags & libc::O_APPEND != 0,
        })
    }
}

fn numbered(dir: &Path) -> impl Iterator<Item = (u32, PathBuf)> + use<> {
    let entries = std::fs::read_dir(dir).into_iter().flatten().flatten();
    entries.filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.path())))
}

/// The rest of the line that starts with `name`, in a file such as `status`.
pub fn field(path: &str, name: &str) -> Option<String> {
    field_in(&read_file(path)?, name)
}

fn field_in(file: &[u8], name: &str) -> Option<String> {
    String::from_utf8_lossy(file)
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

/// What the file `stat` says of a process or a thread.
#[derive(Clone, PartialEq, Eq)]
pub struct ProcessStat {
    /// As `ps` shows it.
    pub name: String,
    pub parent: u32,
    pub group: u32,
    pub session: u32,
    pub has_terminal: bool,
    pub processor_time: Duration,
    /// In clock ticks since the boot.
    pub started: u64,
    pub resident_bytes: usize,
    /// The addresses of its code, stack, arguments and environment, if they can be seen.
    pub image: Option<[u64; 4]>,
    /// As `waitpid` would give it.
    pub exit_status: u64,
}

impl ProcessStat {
    pub fn of(process: u32) -> Option<ProcessStat> {
        ProcessStat::parse(&read_file(&format!("/proc/{process}/stat"))?)
    }

    pub fn parse(stat: &[u8]) -> Option<ProcessStat> {
        let stat = String::from_utf8_lossy(stat);
        // The name may itself hold spaces and brackets.
        let (name, fields) = stat.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<&str> = fields.split_whitespace().collect();
        // proc_pid_stat(5) counts fields from 1, and the name is the second.
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        let image = [26, 28, 48, 50].map(|number| field(number).unwrap_or(0));
        Some(ProcessStat {
            name: name.into(),
            parent: field(4)? as u32,
            group: field(5)? as u32,
            session: field(6)? as u32,
            has_terminal: field(7) != Some(0),
            processor_time: ticks(field(14)? + field(15)?),
            started: field(22)?,
            resident_bytes: field(24).unwrap_or(0) as usize * rustix::param::page_size(),
            image: (!image.contains(&0)).then_some(image),
            exit_status: field(52).unwrap_or(0),
        })
    }
}

/// So many clock ticks.
pub fn ticks(count: u64) -> Duration {
    Duration::from_millis(count * 1000 / rustix::param::clock_ticks_per_second())
}

/// A line of the mount table. Its paths keep the table's octal escapes.
pub struct MountRow {
    /// `MAJOR:MINOR`.
    pub device: String,
    /// False for a bind mount of a part of the filesystem.
    pub is_whole: bool,
    pub mountpoint: Vec<u8>,
    pub read_only: bool,
    pub filesystem: String,
    pub source: String,
    pub filesystem_options: String,
}

/// Every mount in this mount namespace, oldest first.
pub fn mount_table() -> std::io::Result<Vec<MountRow>> {
    let table = std::fs::read(MOUNT_TABLE)?;
    Ok(table.split(|&byte| byte == b'\n').filter_map(MountRow::parse).collect())
}

impl MountRow {
    pub fn parse(line: &[u8]) -> Option<MountRow> {
        let fields: Vec<&[u8]> = line.split(|&byte| byte == b' ').collect();
        let text = |index: usize| Some(String::from_utf8_lossy(fields.get(index)?).into_owned());
        let dash = fields.iter().position(|field| field == b"-")?;
        Some(MountRow {
            device: text(2)?,
            is_whole: text(3)? == "/",
            mountpoint: fields.get(4)?.to_vec(),
            read_only: text(5)?.starts_with("ro"),
            filesystem: text(dash + 1)?,
            source: text(dash + 2)?,
            filesystem_options: text(dash + 3)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_looks_like_fields_moves_none() {
        let own = std::fs::read_to_string("/proc/self/stat").unwrap();
        let stat = ProcessStat::parse(own.replacen('(', "(a) S 1 (", 1).as_bytes()).unwrap();
        assert!(stat.name.starts_with("a) S 1 ("));
        assert_eq!(stat.parent, std::os::unix::process::parent_id());
        assert!(stat.resident_bytes > 0 && stat.image.is_some());
    }
}
