//! The one gateway between node ids and the source's files.

use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use fuser::FileType;
use lensfs_tree::{fd_path, is_staged_name};
use rustix::fs::{self, AtFlags, Mode, OFlags, Stat, StatxFlags};
use rustix::io::{Errno, Result};

use super::nodes::Birth;
use super::pins::examine;
use super::{ROOT, Real};
use crate::attributes::{KernelAttributes, LONG, LookupReply, from_stat, kind_of};

/// Marks the ids of files on other devices. The bit above it marks virtual nodes.
const FOREIGN: u64 = 1 << 62;

pub struct LocatedFile {
    pub fd: OwnedFd,
    pub stat: Stat,
    pub path: PathBuf,
}

impl Real {
    /// The node id, which is also the inode number that programs see: the source's own where it
    /// can be, so that it survives renames and remounts and is equal for hard links.
    pub(super) fn id_of(&self, stat: &Stat) -> u64 {
        if (stat.st_dev, stat.st_ino) == self.root {
            ROOT
        } else if stat.st_dev == self.root.0 && (ROOT + 1..FOREIGN).contains(&stat.st_ino) {
            stat.st_ino
        } else {
            let mut hasher = DefaultHasher::new();
            (stat.st_dev, stat.st_ino).hash(&mut hasher);
            FOREIGN | (hasher.finish() % FOREIGN)
        }
    }

    pub fn path(&self, id: u64) -> Result<PathBuf> {
        self.nodes.lock().path(id, 0).ok_or(Errno::STALE)
    }

    /// Opens a node by one of its names. `ESTALE` has the kernel look the name up again.
    pub(super) fn locate(&self, id: u64, flags: OFlags) -> Result<LocatedFile> {
        let _paths_hold = self.renames.read();
        let is_for_writing = flags.intersects(OFlags::WRONLY | OFlags::RDWR);
        let count = self.nodes.lock().get(id).map_or(0, |node| node.names.len());
        for nth in 0..count.max(1) {
            // A name in a directory that is gone leads nowhere, and another still may.
            let Some(path) = self.nodes.lock().path(id, nth) else { continue };
            // Another process's edit has swapped the file out, and is about to remove it.
            if is_for_writing && path.file_name().is_some_and(is_staged_name) {
                continue;
            }
            match self.tree.open(&path, flags) {
                Ok(fd) => {
                    let stat = fs::fstat(&fd)?;
                    let kind = self.nodes.lock().get(id).map(|node| node.kind);
                    // Another process's edit may have swapped the file out while this open waited
                    // for its lease. Once the file is open for writing, no edit gets a lease.
                    let is_still_there = || {
                        !is_for_writing
                            || self.tree.lstat(&path).is_ok_and(|now| self.id_of(&now) == id)
                    };
                    if self.id_of(&stat) == id && kind == Some(kind_of(&stat)) && is_still_there() {
                        return Ok(LocatedFile { fd, stat, path });
                    }
                }
                Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::ISDIR | Errno::NXIO) => {}
                Err(error) => return Err(error),
            }
        }
        Err(Errno::STALE)
    }

    /// Whether one of a node's names leads to it, and is not an edit's temporary one.
    pub(super) fn has_name(&self, id: u64) -> bool {
        self.locate(id, OFlags::PATH)
            .is_ok_and(|it| !it.path.file_name().is_some_and(is_staged_name))
    }

    /// A handle for `*at` calls in a directory.
    pub(super) fn directory(&self, id: u64) -> Result<OwnedFd> {
        Ok(self.locate(id, OFlags::PATH | OFlags::DIRECTORY)?.fd)
    }

    /// Runs `action` on any descriptor of the node, which reaches a file with no name left too.
    pub(super) fn with_node<T>(
        &self,
        id: u64,
        action: impl FnOnce(BorrowedFd<'_>) -> Result<T>,
    ) -> Result<T> {
        let open = self.nodes.lock().get(id).and_then(|node| {
            node.in_use = true;
            node.open.first().cloned()
        });
        match open {
            Some(file) => action(file.fd.as_fd()),
            None => {
                let LocatedFile { fd, stat, .. } = self.locate(id, OFlags::PATH)?;
                let result = action(fd.as_fd());
                self.keep_pinned(&stat, || Some(fd));
                result
            }
        }
    }

    /// As `with_node`, for reading attributes, which the kernel also does on the way to an open.
    /// `ESTALE` would use up that open's one retry, so a replaced file answers while it is pinned,
    /// and after that the file that has its name. `action` is told whether it gets the node's own.
    pub(super) fn with_node_to_describe<T>(
        &self,
        id: u64,
        mut action: impl FnMut(BorrowedFd<'_>, bool) -> Result<T>,
    ) -> Result<T> {
        match self.with_node(id, |fd| action(fd, true)) {
            Err(Errno::STALE) => {}
            result => return result,
        }
        let mut nodes = self.nodes.lock();
        let node = nodes.get(id).filter(|node| node.kind == FileType::RegularFile);
        let node = node.ok_or(Errno::STALE)?;
        let (pin, names) = (node.pin.clone(), node.ways_in());
        drop(nodes);
        let file_at = |(parent, name): &(u64, Arc<OsStr>)| {
            let fd = self.tree.open(&self.path(*parent).ok()?.join(&**name), OFlags::PATH).ok()?;
            (kind_of(&fs::fstat(&fd).ok()?) == FileType::RegularFile).then_some(fd)
        };
        match (names.iter().find_map(file_at), pin) {
            (None, _) => Err(Errno::STALE),
            (Some(_), Some(pin)) => action(pin.as_fd(), true),
            (Some(successor), None) => action(successor.as_fd(), false),
        }
    }

    /// A lookup, which pins what it finds.
    pub(super) fn find(&self, parent: u64, name: &OsStr) -> Result<LookupReply> {
        let dir = self.directory(parent)?;
        let watched = self.nodes.lock().is_watched(parent);
        let paths_hold = self.renames.read();
        let found = examine(dir.as_fd(), name).and_then(|(stat, fd)| {
            let entry = self.enter_as(parent, dir.as_fd(), name, stat)?;
            self.pin(parent, &stat, fd);
            Ok(entry)
        });
        drop(paths_hold);
        match found {
            Err(Errno::NOENT) if watched => Ok(LookupReply::absent(self.kernel.absence_ttl())),
            result => result,
        }
    }

    /// Makes a name known to the kernel, counting one lookup.
    pub(super) fn enter(
        &self,
        parent: u64,
        dir: BorrowedFd<'_>,
        name: &OsStr,
    ) -> Result<LookupReply> {
        let _paths_hold = self.renames.read();
        self.enter_as(parent, dir, name, fs::statat(dir, name, AtFlags::SYMLINK_NOFOLLOW)?)
    }

    fn enter_as(
        &self,
        parent: u64,
        dir: BorrowedFd<'_>,
        name: &OsStr,
        mut stat: Stat,
    ) -> Result<LookupReply> {
        let id = self.id_of(&stat);
        if id == ROOT {
            return Err(Errno::LOOP);
        }
        if !self.tree.private().is_empty() && self.tree.is_private_in(&self.path(parent)?, name) {
            return Err(Errno::NOENT);
        }
        // The kernel may still hold an old name for this number, which must not reach a new file.
        let is_known = self.nodes.lock().is_known_as(parent, name, id);
        let birth = if is_known { None } else { birth_of(dir, name, &stat) };
        self.register(&stat, birth, Some((parent, name)));
        if kind_of(&stat) == FileType::Directory && !self.nodes.lock().is_watched(id) {
            let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let same = |fd: &OwnedFd| fs::fstat(fd).is_ok_and(|now| self.id_of(&now) == id);
            if let Some(fd) = fs::openat(dir, name, flags, Mode::empty()).ok().filter(same) {
                self.watch(id, fd.as_fd());
                // Only what is read after the watch began is sure to be kept current.
                stat = fs::fstat(&fd).unwrap_or(stat);
            }
        }
        Ok(self.entry(parent, &stat))
    }

    /// Counts one lookup of a file, under a name if it has one.
    pub(super) fn register(&self, stat: &Stat, birth: Option<Birth>, name: Option<(u64, &OsStr)>) {
        let id = self.id_of(stat);
        let mut nodes = self.nodes.lock();
        if let Some(node) =
            nodes.get(id).filter(|node| name.is_some_and(|name| node.was_only(name)))
        {
            // A call that still holds the node came by this name, so the new file is right for it.
            (node.birth, node.removed) = (birth, None);
        }
        let unused = nodes.look_up(id, kind_of(stat), birth);
        nodes.get(id).into_iter().for_each(|node| node.inode = (stat.st_dev, stat.st_ino));
        if let Some((parent, name)) = name {
            nodes.link_known(parent, name, id);
        }
        drop(nodes);
        unused.into_iter().for_each(|watch| self.watcher.unwatch(watch));
    }

    pub(super) fn entry(&self, parent: u64, stat: &Stat) -> LookupReply {
        let attributes = self.attributes(stat);
        let mut nodes = self.nodes.lock();
        let generation = nodes.get(self.id_of(stat)).map_or(0, |node| node.generation);
        let ttl = if nodes.is_watched(parent) { LONG } else { Duration::ZERO };
        LookupReply { attributes, ttl, generation }
    }

    pub(super) fn attributes(&self, stat: &Stat) -> KernelAttributes {
        let id = self.id_of(stat);
        let mut attr = from_stat(id, stat);
        // The kernel refuses to write a file whose group it cannot represent.
        if let Some((_, gid)) = self.only_ids.filter(|(uid, _)| *uid == attr.uid) {
            attr.gid = gid;
        }
        let mut nodes = self.nodes.lock();
        let watched = match nodes.get(id).and_then(|node| node.names.first()) {
            _ if attr.kind == FileType::Directory => nodes.is_watched(id),
            // A change through another hard link raises no event here.
            Some(&(parent, _)) => attr.nlink == 1 && nodes.is_watched(parent),
            None => false,
        };
        KernelAttributes { attr, ttl: if watched { LONG } else { Duration::ZERO } }
    }

    pub fn forget(&self, id: u64, count: u64) {
        let mut nodes = self.nodes.lock();
        // The last close of a removed file frees it, which is too slow for the lock.
        let _pin = nodes.get(id).and_then(|node| node.pin.clone());
        let unused = nodes.forget(id, count);
        drop(nodes);
        unused.into_iter().for_each(|watch| self.watcher.unwatch(watch));
    }

    pub(super) fn watch(&self, id: u64, dir: BorrowedFd<'_>) {
        let Some(watch) = self.watcher.watch(dir) else { return };
        let unused = self.nodes.lock().set_watch(id, Some(watch));
        unused.into_iter().for_each(|watch| self.watcher.unwatch(watch));
    }

    pub fn kind_at(&self, path: &Path) -> Option<fs::FileType> {
        self.tree.lstat(path).ok().map(|stat| fs::FileType::from_raw_mode(stat.st_mode))
    }

    pub fn exists(&self, parent: u64, name: &OsStr) -> bool {
        self.lstat(parent, name).is_ok()
    }

    pub(super) fn lstat(&self, parent: u64, name: &OsStr) -> Result<Stat> {
        self.tree.lstat(&self.path(parent)?.join(Path::new(name)))
    }
}

/// Of `name` in `dir`, or with no name of `dir` itself, if that is still the file of `stat`.
pub(super) fn birth_of(dir: BorrowedFd<'_>, name: &OsStr, stat: &Stat) -> Option<Birth> {
    let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH;
    let found = fs::statx(dir, name, flags, StatxFlags::BTIME | StatxFlags::INO).ok()?;
    (found.stx_mask & StatxFlags::BTIME.bits() != 0 && found.stx_ino == stat.st_ino)
        .then_some((found.stx_btime.tv_sec, found.stx_btime.tv_nsec))
}

/// A new open file description for the same file.
pub fn reopen(fd: BorrowedFd<'_>, flags: OFlags) -> Result<OwnedFd> {
    fs::open(fd_path(fd), flags | OFlags::CLOEXEC, Mode::empty())
}
