//! Directory listings. There is no `opendir`, so an offset alone must say where to go on.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::sync::Arc;

use lensfs_tree::{DirEntry, read_dir};
use parking_lot::Mutex;
use rustix::fs::{self, OFlags};
use rustix::io::{Errno, Result};

use super::{ROOT, Real};
use crate::attributes::{LookupReply, file_type};

/// ext4, XFS and Btrfs: their offsets rise, and survive deletions between two opens.
const STABLE_OFFSETS: [u32; 3] = [0xef53, 0x5846_5342, 0x9123_683e];
const KEPT_LISTINGS: usize = 16;

/// The listings being read, so that a big directory is not read again for each reply.
#[derive(Default)]
pub struct Listings(Mutex<VecDeque<(u64, Arc<[DirEntry]>)>>);

impl Listings {
    fn take(&self, id: u64) -> Option<Arc<[DirEntry]>> {
        let mut kept = self.0.lock();
        let at = kept.iter().position(|(dir, _)| *dir == id)?;
        kept.remove(at).map(|(_, entries)| entries)
    }

    fn keep(&self, id: u64, entries: Arc<[DirEntry]>) {
        let mut kept = self.0.lock();
        kept.retain(|(dir, _)| *dir != id);
        kept.truncate(KEPT_LISTINGS - 1);
        kept.push_front((id, entries));
    }
}

impl Real {
    /// Passes each entry after `offset` to `add`, with its own offset, until `add` says that the
    /// reply is full.
    pub fn list(
        &self,
        id: u64,
        offset: u64,
        hidden: impl Fn(&Path, &OsStr) -> bool,
        mut add: impl FnMut(&OsStr, u64, LookupReply) -> bool,
    ) -> Result<()> {
        let dir = self.locate(id, OFlags::RDONLY | OFlags::DIRECTORY)?;
        let entries = match self.listings.take(id).filter(|_| offset > 0) {
            Some(entries) => entries,
            None => by_offset(dir.fd.as_fd())?.into(),
        };
        let rest = &entries[entries.partition_point(|entry| entry.cookie <= offset)..];
        for listed in rest.iter().filter(|listed| !hidden(&dir.path, &listed.name)) {
            let name = listed.name.as_os_str();
            // The kernel counts no lookup for `.` and `..`.
            let counted = name != "." && name != "..";
            let entry = if counted {
                self.enter(id, dir.fd.as_fd(), name)
            } else if name == ".." && id != ROOT {
                self.tree
                    .lstat(dir.path.parent().unwrap_or(&dir.path))
                    .map(|stat| self.entry(id, &stat))
            } else {
                Ok(self.entry(id, &dir.stat))
            };
            let entry = match entry {
                Ok(entry) => entry,
                Err(Errno::NOENT) => continue,
                // Listed but out of reach, as in a directory without search permission.
                Err(_) => unreachable_entry(listed),
            };
            let node = entry.id();
            if add(name, listed.cookie, entry) {
                if counted {
                    self.forget(node, 1);
                }
                break;
            }
        }
        if !rest.is_empty() {
            self.listings.keep(id, entries);
        }
        Ok(())
    }
}

/// An entry that the kernel shows but does not cache. No node has its id.
fn unreachable_entry(listed: &DirEntry) -> LookupReply {
    let mut entry = LookupReply::absent(std::time::Duration::ZERO);
    entry.attributes.attr.ino.0 = (1 << 62) | (listed.cookie >> 2);
    entry.attributes.attr.kind = file_type(listed.kind);
    entry
}

fn by_offset(dir: BorrowedFd<'_>) -> Result<Vec<DirEntry>> {
    let mut entries = read_dir(dir)?;
    let rising = entries.is_sorted_by(|a, b| a.cookie < b.cookie);
    if !(rising && STABLE_OFFSETS.contains(&(fs::fstatfs(dir)?.f_type as u32))) {
        for entry in &mut entries {
            let mut hasher = DefaultHasher::new();
            entry.name.hash(&mut hasher);
            entry.cookie = (hasher.finish() >> 1).max(1);
        }
        entries.sort_unstable_by_key(|entry| entry.cookie);
    }
    Ok(entries)
}
