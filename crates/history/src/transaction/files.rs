//! The single steps that transactions and recovery take on the tree.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use lensfs_tree::{Lease, Openers, fd_path};
use rustix::fs::{
    self, AtFlags, CWD, Gid, Mode, OFlags, RenameFlags, Timespec, Timestamps, Uid, XattrFlags,
};
use rustix::io::Errno;

use super::Site;
use super::gate::CLOSING_TIME;
use super::journal::Outgoing;
use crate::error::{At, Result};
use crate::file::{
    Attributes, FileStat, Hash, READING, is_absence, open_despite_mode, read_xattrs,
};

/// More files than this are synced by syncing their whole filesystem, which is then quicker.
pub const MOST_SYNCS: usize = 16;

/// Asks for leases until the programs in their way have closed their files, or have had time to.
pub fn once_closed<T>(mut take: impl FnMut() -> rustix::io::Result<T>) -> rustix::io::Result<T> {
    let start = Instant::now();
    loop {
        match take() {
            Err(Errno::AGAIN) if start.elapsed() < CLOSING_TIME => {
                std::thread::sleep(Duration::from_micros(100))
            }
            outcome => return outcome,
        }
    }
}

/// Whether some program has this regular file open for writing, and does not soon close it.
pub fn stays_open(file: &File) -> bool {
    once_closed(|| Lease::take(file.as_fd(), Openers::Writers).map(drop)) == Err(Errno::AGAIN)
}

impl Outgoing {
    /// Whether an open file is this one, with the same bytes.
    pub fn is(&self, file: &File) -> Result<bool> {
        let now = FileStat::of(file)?;
        let is_same = |hash| Hash::of_range(file, 0, now.size).ok() == Some(hash);
        Ok(self.is_like(&now) && self.hash.is_none_or(is_same))
    }

    /// Whether it still has the attributes and names that its successor was planned for. The time
    /// of change tells of extended attributes, unless the transaction itself may have moved it on:
    /// by another of the file's names, or to read the file despite its mode.
    pub fn has_attributes(&self, now: &FileStat) -> bool {
        let (then, is_sole) = (&self.file, self.file.links == 1);
        (now.mode, now.owner) == (then.mode, then.owner)
            && (!is_sole || now.links == 1)
            && (!is_sole || then.mode & 0o400 == 0 || now.changed_ns == then.changed_ns)
    }

    /// As far as that shows without reading. With a hash, a file that was only touched passes.
    pub fn is_like(&self, now: &FileStat) -> bool {
        let is_as_long = self.hash.is_some() && now.size == self.file.size;
        now.id.inode == self.file.id.inode && (is_as_long || now.has_bytes_of(&self.file))
    }
}

impl Site<'_> {
    pub fn stat(&self, path: &Path) -> Result<Option<FileStat>> {
        Ok(FileStat::in_tree(self.tree, path)?)
    }

    pub fn open(&self, path: &Path) -> rustix::io::Result<File> {
        open_despite_mode(self.tree, path, READING)
    }

    pub fn open_for_writing(&self, path: &Path) -> rustix::io::Result<File> {
        open_despite_mode(self.tree, path, OFlags::RDWR | OFlags::NONBLOCK)
    }

    /// Whether the file at a path is this one, with the same bytes.
    pub fn holds(&self, path: &Path, old: &Outgoing) -> Result<bool> {
        let Some(now) = self.stat(path)?.filter(|now| old.is_like(now)) else { return Ok(false) };
        match old.hash {
            None => Ok(true),
            Some(hash) if now.kind().is_symlink() => {
                Ok(Hash::of(self.tree.read_link(path)?.as_os_str().as_bytes()) == hash)
            }
            Some(_) => old.is(&self.open(path)?),
        }
    }

    /// `ENOTSUP` where the filesystem cannot.
    pub fn exchange(&self, one: &Path, other: &Path) -> Result<()> {
        match self.rename_with(one, other, RenameFlags::EXCHANGE) {
            Err(Errno::INVAL) => Err(Errno::NOTSUP.into()),
            outcome => Ok(outcome?),
        }
    }

    /// Never replaces a file.
    pub fn rename(&self, from: &Path, to: &Path) -> rustix::io::Result<()> {
        match self.rename_with(from, to, RenameFlags::NOREPLACE) {
            Err(Errno::INVAL) if self.tree.lstat(to).is_err() => {
                self.rename_with(from, to, RenameFlags::empty())
            }
            outcome => outcome,
        }
    }

    /// It is no failure if it is gone already.
    pub fn unlink(&self, path: &Path, is_dir: bool) -> rustix::io::Result<()> {
        let flags = if is_dir { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        match self.tree.parent(path).and_then(|(dir, name)| fs::unlinkat(dir, name, flags)) {
            Err(errno) if is_absence(errno) => Ok(()),
            outcome => outcome,
        }
    }

    pub fn sync_dirs<'p>(&self, dirs: impl IntoIterator<Item = &'p Path>) -> Result<()> {
        let dirs: BTreeSet<&Path> = dirs.into_iter().collect();
        self.sync_dirs_as(&dirs, dirs.len() > MOST_SYNCS)
    }

    pub fn sync_dirs_as(&self, dirs: &BTreeSet<&Path>, whole_filesystem: bool) -> Result<()> {
        let mut devices = BTreeSet::new();
        let mut sync = |dir: std::os::fd::OwnedFd| match whole_filesystem {
            true if devices.insert(fs::fstat(&dir)?.st_dev) => fs::syncfs(dir),
            true => Ok(()),
            false => fs::fsync(dir),
        };
        dirs.iter().try_for_each(|dir| {
            match self.tree.open(dir, OFlags::RDONLY | OFlags::DIRECTORY).and_then(&mut sync) {
                Err(errno)
                    if is_absence(errno) || matches!(errno, Errno::INVAL | Errno::ACCESS) =>
                {
                    Ok(())
                }
                outcome => outcome.at(dir),
            }
        })
    }

    /// Has the disk write what `work` stages while it goes on, so that little is left to wait for.
    pub fn while_flushing<T>(&self, work: impl FnOnce() -> T) -> T {
        const PAUSE: Duration = Duration::from_millis(100);
        let root = self.tree.open(Path::new(""), OFlags::RDONLY | OFlags::DIRECTORY);
        let (working, ended) = std::sync::mpsc::channel::<()>();
        let flush = move || {
            while ended.recv_timeout(PAUSE) == Err(std::sync::mpsc::RecvTimeoutError::Timeout) {
                // The sync that counts comes afterwards, and reports any failure.
                let _ = root.as_ref().map(fs::syncfs);
            }
        };
        let _ = std::thread::Builder::new().spawn(flush);
        (work(), working).0
    }

    fn rename_with(&self, from: &Path, to: &Path, flags: RenameFlags) -> rustix::io::Result<()> {
        let (from_dir, from_name) = self.tree.parent(from)?;
        let other = (from.parent() != to.parent()).then(|| self.tree.parent(to)).transpose()?;
        let to_dir = other.as_ref().map_or(&from_dir, |(dir, _)| dir);
        fs::renameat_with(&from_dir, from_name, to_dir, to.file_name().unwrap_or_default(), flags)
    }
}

/// Gives a file these attributes. False if its owner or an extended attribute was not allowed.
/// The descriptor may be `O_PATH`.
pub fn set_attributes(file: BorrowedFd<'_>, wanted: &Attributes) -> rustix::io::Result<bool> {
    let (path, now, mut is_exact) = (fd_path(file), FileStat::of(file)?, true);
    let mut tolerate = |outcome: rustix::io::Result<()>| match outcome {
        Err(Errno::PERM | Errno::ACCESS | Errno::INVAL | Errno::NOTSUP) => {
            is_exact = false;
            Ok(())
        }
        outcome => outcome,
    };
    let new_owner = wanted.owner.filter(|owner| Some(*owner) != now.owner);
    if let Some((user, group)) = new_owner {
        let (user, group) = (Some(Uid::from_raw(user)), Some(Gid::from_raw(group)));
        tolerate(fs::chownat(file, "", user, group, AtFlags::EMPTY_PATH))?;
    }
    if !now.kind().is_symlink() {
        // A directory's default ACL may have given a new file one that it is not to have.
        let has = read_xattrs(file)?;
        let is_wanted = |name: &[u8]| wanted.xattrs.iter().any(|(wanted, _)| wanted == name);
        for (name, _) in
            has.iter().filter(|(name, _)| !is_wanted(name) && name != b"security.selinux")
        {
            tolerate(fs::removexattr(&path, &name[..]))?;
        }
        for (name, value) in wanted.xattrs.iter().filter(|pair| !has.contains(pair)) {
            tolerate(fs::setxattr(&path, &name[..], value, XattrFlags::empty()))?;
        }
        // Last, since a change of owner clears the set-id bits, and an ACL sets the group's.
        if now.mode != wanted.mode || new_owner.is_some() || has != wanted.xattrs {
            let mode = Mode::from_raw_mode(wanted.mode);
            fs::fchmod(file, mode).or_else(|_| fs::chmod(&path, mode))?;
        }
    }
    if let Some(time) = wanted.modified_ns.filter(|_| !now.kind().is_symlink()) {
        const SECOND: i64 = 1_000_000_000;
        let last_modification =
            Timespec { tv_sec: time.div_euclid(SECOND), tv_nsec: time.rem_euclid(SECOND) };
        let times = Timestamps {
            last_access: Timespec { tv_sec: 0, tv_nsec: fs::UTIME_OMIT },
            last_modification,
        };
        tolerate(
            fs::futimens(file, &times)
                .or_else(|_| fs::utimensat(CWD, &path, &times, AtFlags::empty())),
        )?;
    }
    Ok(is_exact)
}
