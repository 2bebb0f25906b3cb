//! The single steps that commits and recovery take on the tree.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::time::{Duration, Instant};

use lensfs_tree::{Lease, Openers, Tree, fd_path};
use rustix::fs::{self, AtFlags, Gid, Mode, OFlags, RenameFlags, Stat, Uid, XattrFlags};
use rustix::io::Errno;

use crate::edit::change::{Metadata, Version, xattrs};
use crate::edit::gate::CLOSING_TIME;
use crate::failure::{Failure, Result};
use crate::source::{kind_of, read_file};

const ACCESS_ACL: &str = "system.posix_acl_access";

pub struct Files<'a>(pub &'a Tree);

fn is_absence(errno: Errno) -> bool {
    matches!(errno, Errno::NOENT | Errno::NOTDIR | Errno::LOOP)
}

pub fn lost_race() -> Failure {
    Failure::new(Errno::STALE, "another program changed it during the edit; send the request again")
}

/// Asks for leases until the programs in their way have closed their files, or have had time to.
pub fn once_closed<T>(take: impl Fn() -> rustix::io::Result<T>) -> rustix::io::Result<T> {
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

impl Files<'_> {
    pub fn stat(&self, path: &Path) -> Result<Option<Stat>> {
        match self.0.lstat(path) {
            Err(errno) if is_absence(errno) => Ok(None),
            stat => Ok(Some(stat?)),
        }
    }

    /// A file's bytes or a link's target; `None` if neither is there, or it is past all limits.
    pub fn bytes(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        let mut bytes = Vec::new();
        match self.stat(path)?.map(|stat| (kind_of(&stat), stat.st_size as usize)) {
            Some((fs::FileType::Symlink, _)) => {
                bytes = self.0.read_link(path)?.into_os_string().into_vec()
            }
            Some((fs::FileType::RegularFile, ..=crate::limits::FILE_BYTES)) => {
                read_file(self.0, path, &mut bytes)?;
            }
            _ => return Ok(None),
        }
        Ok(Some(bytes))
    }

    pub fn holds(&self, path: &Path, version: &Version) -> Result<bool> {
        Ok(self.bytes(path)?.is_some_and(|bytes| bytes == version.bytes()))
    }

    pub fn require(&self, path: &Path, version: &Version) -> Result<()> {
        if self.holds(path, version)? { Ok(()) } else { Err(lost_race()) }
    }

    /// Requires the bytes as they were read, and the metadata that a swap would carry over.
    pub fn require_unchanged(&self, old: &Version) -> Result<()> {
        let (path, was) = (&old.path, &old.metadata);
        let is_alike = self.stat(path)?.is_some_and(|stat| {
            (stat.st_mode, Some((stat.st_uid, stat.st_gid)), stat.st_nlink > 1)
                == (was.mode, was.owner, was.has_other_names)
        });
        if !is_alike || (!was.is_link() && xattrs(self.0, path)? != was.xattrs) {
            return Err(lost_race());
        }
        self.require(path, old)
    }

    /// Whether some program has this regular file open for writing, and does not soon close it.
    pub fn stays_open(&self, path: &Path) -> Result<bool> {
        let file = self.0.open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY)?;
        let probe = || Lease::take(file.as_fd(), Openers::Writers).map(drop);
        Ok(once_closed(probe) == Err(Errno::AGAIN))
    }

    /// Writes and syncs a new file. One that `replaces` another must be able to be just like it.
    pub fn stage(&self, path: &Path, version: &Version, replaces: bool) -> Result<()> {
        let ((dir, name), metadata) = (self.0.parent(path)?, &version.metadata);
        if metadata.is_link() {
            fs::symlinkat(version.bytes(), &dir, name)?;
            if let Some((uid, gid)) = metadata.owner {
                // Only root can give a link away, and a link's owner decides nothing.
                let _ = fs::chownat(
                    &dir,
                    name,
                    Some(Uid::from_raw(uid)),
                    Some(Gid::from_raw(gid)),
                    AtFlags::SYMLINK_NOFOLLOW,
                );
            }
            return Ok(());
        }
        let mode = match metadata.owner {
            Some(_) => 0o600,
            None if metadata.mode & 0o100 == 0 => 0o666,
            None => 0o777,
        };
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = File::from(fs::openat(&dir, name, flags, Mode::from_raw_mode(mode))?);
        file.write_all(version.bytes())?;
        if let Some(owner) = metadata.owner {
            match make_alike(&file, owner, metadata) {
                Err(Errno::PERM | Errno::ACCESS | Errno::INVAL | Errno::NOTSUP) if !replaces => {}
                Err(Errno::PERM | Errno::ACCESS | Errno::INVAL) => return Err(Errno::NOTSUP.into()),
                outcome => outcome?,
            }
            // Last, since a change of owner clears the set-id bits.
            fs::fchmod(&file, Mode::from_raw_mode(metadata.mode))?;
        }
        Ok(file.sync_all()?)
    }

    pub fn set_mode(&self, path: &Path, mode: u32) -> Result<()> {
        let file = self.0.open(path, OFlags::PATH)?;
        let stat = fs::fstat(&file)?;
        if stat.st_mode != mode && kind_of(&stat).is_file() {
            fs::chmod(fd_path(&file), Mode::from_raw_mode(mode))?;
        }
        Ok(())
    }

    /// `ENOTSUP` where the filesystem cannot.
    pub fn exchange(&self, one: &Path, other: &Path) -> Result<()> {
        match self.rename_with(one, other, RenameFlags::EXCHANGE) {
            Err(Errno::INVAL) => Err(Errno::NOTSUP.into()),
            outcome => Ok(outcome?),
        }
    }

    /// Never replaces a file.
    pub fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        Ok(match self.rename_with(from, to, RenameFlags::NOREPLACE) {
            Err(Errno::INVAL) if self.stat(to)?.is_none() => {
                self.rename_with(from, to, RenameFlags::empty())
            }
            outcome => outcome,
        }?)
    }

    /// It is no failure if it is gone already.
    pub fn unlink(&self, path: &Path, flags: AtFlags) -> Result<()> {
        match self.0.parent(path).and_then(|(dir, name)| fs::unlinkat(dir, name, flags)) {
            Err(errno) if is_absence(errno) => Ok(()),
            outcome => Ok(outcome?),
        }
    }

    pub fn make_dir(&self, path: &Path, mode: Mode) -> Result<()> {
        match self.0.parent(path).and_then(|(dir, name)| fs::mkdirat(dir, name, mode)) {
            Err(Errno::EXIST) => Ok(()),
            outcome => Ok(outcome?),
        }
    }

    pub fn sync_dir(&self, path: &Path) -> Result<()> {
        match self.0.open(path, OFlags::RDONLY | OFlags::DIRECTORY).and_then(fs::fsync) {
            Err(errno) if is_absence(errno) || errno == Errno::INVAL => Ok(()),
            outcome => Ok(outcome?),
        }
    }

    fn rename_with(&self, from: &Path, to: &Path, flags: RenameFlags) -> rustix::io::Result<()> {
        let ((from_dir, from), (to_dir, to)) = (self.0.parent(from)?, self.0.parent(to)?);
        fs::renameat_with(from_dir, from, to_dir, to, flags)
    }
}

fn make_alike(file: &File, (uid, gid): (u32, u32), metadata: &Metadata) -> rustix::io::Result<()> {
    // The directory's default ACL may have given it one that the old file lacks.
    match fs::fremovexattr(file, ACCESS_ACL) {
        Ok(()) | Err(Errno::NODATA | Errno::NOTSUP) => {}
        Err(errno) => return Err(errno),
    }
    let stat = fs::fstat(file)?;
    if (stat.st_uid, stat.st_gid) != (uid, gid) {
        fs::fchown(file, Some(Uid::from_raw(uid)), Some(Gid::from_raw(gid)))?;
    }
    metadata
        .xattrs
        .iter()
        .try_for_each(|(name, value)| fs::fsetxattr(file, &name[..], value, XattrFlags::empty()))
}
