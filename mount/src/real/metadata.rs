//! Attributes, link targets, extended attributes and filesystem statistics.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use fuser::TimeOrNow;
use lensfs_tree::fd_path;
use rustix::fs::{
    self, AtFlags, CWD, Gid, Mode, OFlags, Stat, StatVfs, Timespec, Timestamps, Uid, XattrFlags,
};
use rustix::io::{Errno, Result};

use super::Real;
use super::locate::{birth_of, reopen};
use super::opening::OpenIntent;
use crate::attributes::{AttributeChanges, KernelAttributes, time};
use crate::hook::{Aspect, Writer};

impl Real {
    pub fn getattr(&self, id: u64) -> Result<KernelAttributes> {
        self.describe(id, |_, _| ()).map(|(attributes, _)| attributes)
    }

    /// The attributes, and the time of birth if the source has one.
    pub fn statx(&self, id: u64) -> Result<(KernelAttributes, Option<SystemTime>)> {
        let (attributes, birth) = self.describe(id, |fd, stat| birth_of(fd, "".as_ref(), stat))?;
        Ok((attributes, birth.flatten().map(|(seconds, nanos)| time(seconds, nanos))))
    }

    /// Whether the source's filesystem records when files are made.
    pub fn has_births(&self) -> bool {
        let root = self.tree.root();
        fs::fstat(root).is_ok_and(|stat| birth_of(root, "".as_ref(), &stat).is_some())
    }

    fn describe<T>(
        &self,
        id: u64,
        more: impl Fn(BorrowedFd<'_>, &Stat) -> T,
    ) -> Result<(KernelAttributes, Option<T>)> {
        let removed = || {
            let stat = self.nodes.lock().get(id)?.removed.as_deref().copied()?;
            Some((self.attributes(&stat), None))
        };
        let described = self.with_node_to_describe(id, |fd, is_own| {
            if let Some(last) = (!is_own).then(removed).flatten() {
                return Ok(last);
            }
            let stat = fs::fstat(fd)?;
            let own = self.attributes(&stat);
            let ttl = if is_own { own.ttl } else { Duration::ZERO };
            Ok((KernelAttributes { ttl, ..own }, Some(more(fd, &stat))))
        });
        described.or_else(|error| removed().ok_or(error))
    }

    pub fn setattr(
        &self,
        id: u64,
        handle: Option<u64>,
        changes: &AttributeChanges,
        thread: u32,
    ) -> Result<KernelAttributes> {
        let writable =
            handle.and_then(|handle| self.files.get(handle).ok()).filter(|file| file.writable);
        self.watcher.note_own_change();
        let intent = match changes {
            AttributeChanges { size: Some(_), .. } if handle.is_none() => OpenIntent::Truncate,
            AttributeChanges {
                mtime: Some(_),
                size: None,
                mode: None,
                uid: None,
                gid: None,
                ..
            } => OpenIntent::SetTime,
            _ => OpenIntent::Change,
        };
        let stat = self.with_node_to_change((id, thread), intent, |fd, writer| {
            if changes.uid.is_some() || changes.gid.is_some() {
                let (uid, gid) = (changes.uid.map(Uid::from_raw), changes.gid.map(Gid::from_raw));
                self.change_node(Aspect::Attributes, (id, fd), writer, || {
                    fs::chownat(fd, "", uid, gid, AtFlags::EMPTY_PATH)
                })?;
            }
            if let Some(mode) = changes.mode {
                self.change_node(Aspect::Attributes, (id, fd), writer, || {
                    fs::chmod(fd_path(fd), Mode::from_raw_mode(mode))
                })?;
            }
            if let Some(size) = changes.size {
                self.change_node(
                    Aspect::Content { from: size, to: u64::MAX },
                    (id, fd),
                    Writer { handle, ..writer },
                    || match &writable {
                        Some(file) => fs::ftruncate(&file.fd, size),
                        None => fs::ftruncate(reopen(fd, OFlags::WRONLY)?, size),
                    },
                )?;
            }
            if changes.drop_privileges {
                self.drop_privileges(id, fd, thread)?;
            }
            if changes.atime.is_some() || changes.mtime.is_some() {
                let times = Timestamps {
                    last_access: timespec(changes.atime),
                    last_modification: timespec(changes.mtime),
                };
                let aspect =
                    if changes.mtime.is_some() { Aspect::Time } else { Aspect::Attributes };
                self.change_node(aspect, (id, fd), writer, || {
                    fs::utimensat(CWD, fd_path(fd), &times, AtFlags::empty())
                })?;
            }
            fs::fstat(fd)
        })?;
        Ok(self.attributes(&stat))
    }

    /// Clears set-user-id and set-group-id for an unprivileged writer. The source would not: it
    /// sees the daemon, which may be root.
    pub(super) fn drop_privileges(&self, id: u64, fd: BorrowedFd<'_>, thread: u32) -> Result<()> {
        let mode = Mode::from_raw_mode(fs::fstat(fd)?.st_mode);
        let group_bit = if mode.contains(Mode::XGRP) { Mode::SGID } else { Mode::empty() };
        let plain = mode - Mode::SUID - group_bit;
        if plain != mode {
            if rustix::process::geteuid().is_root() {
                self.change_node(Aspect::Attributes, (id, fd), thread, || {
                    fs::chmod(fd_path(fd), plain)
                })?;
            }
            self.kernel.drop_attributes(id);
        }
        Ok(())
    }

    pub fn readlink(&self, id: u64, thread: u32) -> Result<Vec<u8>> {
        let target = self.with_node(id, |fd| fs::readlinkat(fd, "", Vec::new()))?.into_bytes();
        self.permit(thread, |policy| {
            let target = Path::new(OsStr::from_bytes(&target));
            self.ways_in(id).iter().try_for_each(|link| policy.check_link(link, target))
        })?;
        Ok(target)
    }

    pub fn statfs(&self, id: u64) -> Result<StatVfs> {
        self.with_node(id, |fd| fs::fstatvfs(fd)).or_else(|_| fs::fstatvfs(self.tree.root()))
    }

    pub fn sync_directory(&self, id: u64) -> Result<()> {
        match self.locate(id, OFlags::RDONLY | OFlags::DIRECTORY) {
            Ok(dir) => fs::fsync(dir.fd.as_fd()),
            // A removed directory has nothing left to sync.
            Err(Errno::STALE) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Fills `value` and gives the length; with an empty `value`, only the length.
    pub fn getxattr(&self, id: u64, name: &OsStr, value: &mut [u8]) -> Result<usize> {
        self.with_node_to_describe(id, |fd, _| match &mut *value {
            [] => fs::getxattr_query(fd_path(fd), name),
            value => fs::getxattr(fd_path(fd), name, value),
        })
    }

    pub fn listxattr(&self, id: u64, names: &mut [u8]) -> Result<usize> {
        self.with_node(id, |fd| match names {
            [] => fs::listxattr_query(fd_path(fd)),
            _ => fs::listxattr(fd_path(fd), names),
        })
    }

    pub fn setxattr(
        &self,
        id: u64,
        name: &OsStr,
        value: &[u8],
        flags: i32,
        thread: u32,
    ) -> Result<()> {
        let flags = XattrFlags::from_bits_retain(flags as u32);
        self.change_xattr(id, thread, |fd| fs::setxattr(fd_path(fd), name, value, flags))
    }

    pub fn removexattr(&self, id: u64, name: &OsStr, thread: u32) -> Result<()> {
        self.change_xattr(id, thread, |fd| fs::removexattr(fd_path(fd), name))
    }

    fn change_xattr(
        &self,
        id: u64,
        thread: u32,
        apply: impl Fn(BorrowedFd<'_>) -> Result<()>,
    ) -> Result<()> {
        self.with_node_to_change((id, thread), OpenIntent::Change, |fd, writer| {
            self.change_node(Aspect::Attributes, (id, fd), writer, || apply(fd))
        })
    }
}

fn timespec(time: Option<TimeOrNow>) -> Timespec {
    let nanos = match time {
        None => return Timespec { tv_sec: 0, tv_nsec: fs::UTIME_OMIT },
        Some(TimeOrNow::Now) => return Timespec { tv_sec: 0, tv_nsec: fs::UTIME_NOW },
        Some(TimeOrNow::SpecificTime(time)) => match time.duration_since(UNIX_EPOCH) {
            Ok(after) => after.as_nanos() as i128,
            Err(before) => -(before.duration().as_nanos() as i128),
        },
    };
    Timespec {
        tv_sec: nanos.div_euclid(1_000_000_000) as _,
        tv_nsec: nanos.rem_euclid(1_000_000_000) as _,
    }
}
