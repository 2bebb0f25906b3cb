//! Attributes as the kernel takes them, with how long it may keep them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use fuser::{FileAttr, FileType, INodeNo, TimeOrNow};
use rustix::fs::Stat;

/// The cache lifetime of what the watcher invalidates, and of what never changes.
pub const LONG: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Clone, Copy)]
pub struct KernelAttributes {
    pub attr: FileAttr,
    pub ttl: Duration,
}

/// The answer to a lookup. Its inode number is the node's id; 0 says that nothing is there.
pub struct LookupReply {
    pub attributes: KernelAttributes,
    pub ttl: Duration,
    pub generation: u64,
}

/// What `setattr` asks for.
pub struct AttributeChanges {
    pub mode: Option<u32>,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub size: Option<u64>,
    pub atime: Option<TimeOrNow>,
    pub mtime: Option<TimeOrNow>,
    pub drop_privileges: bool,
}

impl LookupReply {
    pub fn absent(ttl: Duration) -> LookupReply {
        let attr = blank(0, FileType::RegularFile);
        LookupReply { attributes: KernelAttributes { attr, ttl }, ttl, generation: 0 }
    }

    pub fn id(&self) -> u64 {
        self.attributes.attr.ino.0
    }
}

pub fn blank(id: u64, kind: FileType) -> FileAttr {
    FileAttr {
        ino: INodeNo(id),
        size: 0,
        blocks: 0,
        atime: UNIX_EPOCH,
        mtime: UNIX_EPOCH,
        ctime: UNIX_EPOCH,
        crtime: UNIX_EPOCH,
        kind,
        perm: 0,
        nlink: 1,
        uid: 0,
        gid: 0,
        rdev: 0,
        blksize: 4096,
        flags: 0,
    }
}

// The fields of `stat` differ in width between architectures.
#[allow(clippy::unnecessary_cast)]
pub fn from_stat(id: u64, stat: &Stat) -> FileAttr {
    FileAttr {
        size: stat.st_size as u64,
        blocks: stat.st_blocks as u64,
        atime: time(stat.st_atime as i64, stat.st_atime_nsec as u32),
        mtime: time(stat.st_mtime as i64, stat.st_mtime_nsec as u32),
        ctime: time(stat.st_ctime as i64, stat.st_ctime_nsec as u32),
        perm: (stat.st_mode & 0o7777) as u16,
        nlink: stat.st_nlink as u32,
        uid: stat.st_uid,
        gid: stat.st_gid,
        rdev: stat.st_rdev as u32,
        blksize: stat.st_blksize as u32,
        ..blank(id, kind_of(stat))
    }
}

pub fn kind_of(stat: &Stat) -> FileType {
    file_type(rustix::fs::FileType::from_raw_mode(stat.st_mode))
}

pub fn file_type(kind: rustix::fs::FileType) -> FileType {
    use rustix::fs::FileType as Source;
    match kind {
        Source::Directory => FileType::Directory,
        Source::Symlink => FileType::Symlink,
        Source::Fifo => FileType::NamedPipe,
        Source::Socket => FileType::Socket,
        Source::CharacterDevice => FileType::CharDevice,
        Source::BlockDevice => FileType::BlockDevice,
        Source::RegularFile | Source::Unknown => FileType::RegularFile,
    }
}

pub fn time(seconds: i64, nanos: u32) -> SystemTime {
    let whole = Duration::from_secs(seconds.unsigned_abs());
    let base =
        if seconds < 0 { UNIX_EPOCH.checked_sub(whole) } else { UNIX_EPOCH.checked_add(whole) };
    base.and_then(|base| base.checked_add(Duration::from_nanos(nanos.into()))).unwrap_or(UNIX_EPOCH)
}
