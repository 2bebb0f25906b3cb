//! Keeping the bytes that a change is about to destroy.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;

use lensfs_tree::{Openers, is_open, outwait_lease};
use rustix::fs::{self, Mode, OFlags};

use crate::file::{FileStat, READING, Xattrs, read_xattrs};
use crate::record::{Content, Limits, Loss, Rebuildable};
use crate::store::{Rank, Store};

/// A removed file up to this size is copied, which frees its inode and gives it a hash at once.
const COPIED_BYTES: u64 = 256 << 10;
const COPIED_REBUILDABLE_BYTES: u64 = 16 << 10;
/// Below the disk's floor, only what is this small is kept.
const SMALL_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub struct Keeper<'a> {
    pub store: &'a Store,
    pub limits: &'a Limits,
    pub rebuildable: Option<Rebuildable>,
}

/// How to keep a file that is about to lose a name.
pub enum KeepMethod {
    Kept(Content),
    /// The file itself is to get a name in the store.
    Hold(Rank),
}

impl Keeper<'_> {
    /// Copies a range of a file. `copied` is what this step has copied of it already.
    pub fn copy(&self, file: &File, stat: &FileStat, range: Range<u64>, copied: u64) -> Content {
        let length = range.end - range.start;
        if let Err(loss) = self.admit(stat, length, copied) {
            return Content::Lost(loss);
        }
        let mut start = vec![0; length.min(SMALL_BYTES) as usize];
        let copy = file.read_exact_at(&mut start, range.start).and_then(|()| {
            let rank = self.rank(stat, &start, length == stat.size);
            match length > SMALL_BYTES {
                true => self.store.put_range((file, range.start, length), rank, self.limits),
                false => self.store.put(&start, rank, self.limits),
            }
        });
        copy.map_or_else(lost, Content::Copied)
    }

    /// Copies all the bytes of a file or a link.
    pub fn copy_bytes(&self, stat: &FileStat, bytes: &[u8]) -> Content {
        match self.admit(stat, bytes.len() as u64, 0) {
            _ if bytes.is_empty() => Content::Unneeded,
            Err(loss) => Content::Lost(loss),
            Ok(()) => {
                let copy = self.store.put(bytes, self.rank(stat, bytes, true), self.limits);
                copy.map_or_else(lost, Content::Copied)
            }
        }
    }

    /// For a file that is about to lose this name.
    pub fn removed(
        &self,
        dir: BorrowedFd<'_>,
        name: &OsStr,
        stat: &FileStat,
    ) -> (KeepMethod, Xattrs) {
        let flags = OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let open = |how| outwait_lease(|| fs::openat(dir, name, flags | how, Mode::empty()));
        let file = stat.kind().is_file().then(|| open(READING).ok().map(File::from)).flatten();
        let xattrs = match &file {
            Some(file) => read_xattrs(file.as_fd()),
            None => open(OFlags::PATH).and_then(|file| read_xattrs(file.as_fd())),
        };
        let choice = match stat.kind() {
            _ if !stat.has_bytes() || stat.size == 0 => KeepMethod::Kept(Content::Unneeded),
            kind if kind.is_symlink() => {
                KeepMethod::Kept(match fs::readlinkat(dir, name, Vec::new()) {
                    Ok(target) => self.copy_bytes(stat, target.as_bytes()),
                    Err(errno) => lost(errno.into()),
                })
            }
            _ => self.choose(dir, file.as_ref(), stat),
        };
        (choice, xattrs.unwrap_or_default())
    }

    /// Whether a removed file of this size is always copied.
    pub fn is_small(&self, stat: &FileStat) -> bool {
        let most = if self.rebuildable.is_some() { COPIED_REBUILDABLE_BYTES } else { COPIED_BYTES };
        stat.size <= most.min(self.limits.file_bytes)
    }

    fn choose(&self, dir: BorrowedFd<'_>, file: Option<&File>, stat: &FileStat) -> KeepMethod {
        let copy = || match file {
            Some(file) => self.copy(file, stat, 0..stat.size, 0),
            None => Content::Lost(Loss::Unreadable),
        };
        // A held file would change with its other names, or with a writer outside the mount.
        let may_change = || {
            self.rebuildable.is_none()
                && (stat.links > 1
                    || file.and_then(|it| is_open(it, Openers::Writers)) == Some(true))
        };
        let copied = (self.is_small(stat) || may_change()).then(copy);
        if let Some(content @ Content::Copied(_)) = copied {
            return KeepMethod::Kept(content);
        }
        if !self.store.can_hold(dir) {
            return KeepMethod::Kept(copied.unwrap_or_else(copy));
        }
        if self.limits.is_hard && stat.size > self.limits.bytes {
            return KeepMethod::Kept(Content::Lost(Loss::StoreFull));
        }
        // Whoever removes a large file from a full disk wants the room.
        let is_spare = self.rebuildable.is_some() || stat.size > SMALL_BYTES;
        if is_spare && self.store.disk(self.limits).is_low() {
            return KeepMethod::Kept(Content::Lost(Loss::DiskFull));
        }
        let mut start = [0; 4096];
        let length = file.and_then(|file| file.read_at(&mut start, 0).ok()).unwrap_or(0);
        KeepMethod::Hold(self.rank(stat, &start[..length], true).min(Rank::Medium))
    }

    fn admit(&self, stat: &FileStat, length: u64, copied: u64) -> Result<(), Loss> {
        // Another name of the file may be no cache.
        let is_cache = self.rebuildable.is_some_and(|it| it.is_cache) && stat.links <= 1;
        let (total, disk) = (copied.saturating_add(length), self.store.disk(self.limits));
        let is_small = self.rebuildable.is_none() && total <= SMALL_BYTES && length < disk.free / 8;
        match () {
            () if is_cache && total > COPIED_BYTES => Err(Loss::Rebuildable),
            () if total > self.limits.file_bytes => Err(Loss::TooLarge),
            () if total > self.limits.bytes => Err(Loss::StoreFull),
            () if length > disk.room() && !is_small => Err(Loss::DiskFull),
            () => Ok(()),
        }
    }

    fn rank(&self, stat: &FileStat, sample: &[u8], is_whole: bool) -> Rank {
        self.rebuildable.map_or(Rank::of(stat.size, sample, is_whole), |_| Rank::Rebuildable)
    }
}

fn lost(error: io::Error) -> Content {
    use io::ErrorKind::{QuotaExceeded, StorageFull};
    let is_full = matches!(error.kind(), StorageFull | QuotaExceeded);
    Content::Lost(if is_full { Loss::DiskFull } else { Loss::Unreadable })
}
