//! Resolving an absolute path, such as one in git's settings, without entering our own mount.

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Stat, StatxFlags};
use rustix::io::{Errno, Result};

use crate::{PathPart, PathWalk, Tree, fd_path, procfs};

pub(crate) const HANDLE: OFlags = OFlags::PATH.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// A file that has been found, and is held by an `O_PATH` descriptor.
pub struct FoundFile {
    /// With no link and no `..` in it.
    pub path: PathBuf,
    pub stat: Stat,
    handle: OwnedFd,
}

impl FoundFile {
    /// Opening anything but a regular file might wait, or have an effect.
    pub fn open(&self) -> std::io::Result<File> {
        match FileType::from_raw_mode(self.stat.st_mode) {
            FileType::RegularFile => File::open(fd_path(&self.handle)),
            _ => Err(Errno::INVAL.into()),
        }
    }
}

impl AsFd for FoundFile {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.handle.as_fd()
    }
}

/// A cache of which device numbers are mounts that this process serves.
#[derive(Default)]
pub(crate) struct Devices(Mutex<FxHashMap<(u32, u32), bool>>);

impl Devices {
    /// Sends the filesystem no request: the handle is `O_PATH`, and `statx` uses cached data.
    pub fn is_own_mount(&self, handle: &OwnedFd) -> bool {
        let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC;
        fs::statx(handle, "", flags, StatxFlags::empty()).is_ok_and(|file| {
            let device = (file.stx_dev_major, file.stx_dev_minor);
            *self.0.lock().entry(device).or_insert_with(|| is_served_by_us(device))
        })
    }
}

fn is_served_by_us((major, minor): (u32, u32)) -> bool {
    let (device, name) = (format!("{major}:{minor}"), format!("lensfs:{}:", std::process::id()));
    procfs::mount_table()
        .unwrap_or_default()
        .iter()
        .any(|mount| mount.device == device && mount.source.starts_with(&name))
}

impl Tree {
    /// Follows an absolute path, and its links, a name at a time. Where it reaches the tree's own
    /// path, or any mount of the tree by this process, it goes on from the tree's descriptor.
    pub fn find_anywhere(&self, path: &Path) -> Result<FoundFile> {
        let (mut reached, mut handle, rest) = self.start_of(path)?;
        let mut walk = PathWalk::new(rest);
        while let Some(part) = walk.next() {
            let restart = match part {
                PathPart::Root => "/".into(),
                // The kernel's `..` would land on a mount over the parent.
                PathPart::Parent => reached.parent().unwrap_or(&reached).to_owned(),
                PathPart::Name(name) if reached.join(&name) == self.path() => self.path().into(),
                PathPart::Name(name) => {
                    let next = fs::openat(&handle, &name, HANDLE, Mode::empty())?;
                    if self.devices.is_own_mount(&next) {
                        self.path().into()
                    } else if let Ok(target) = fs::readlinkat(&next, "", Vec::new()) {
                        let target = Path::new(OsStr::from_bytes(target.as_bytes()));
                        let inside = target.strip_prefix(self.path()).ok();
                        walk.follow_link(inside.unwrap_or(target))?;
                        if inside.is_none() {
                            continue;
                        }
                        self.path().into()
                    } else {
                        reached.push(name);
                        handle = next;
                        continue;
                    }
                }
            };
            let rest;
            (reached, handle, rest) = self.start_of(&restart)?;
            walk.prepend(rest);
        }
        Ok(FoundFile { path: reached, stat: fs::fstat(&handle)?, handle })
    }

    /// The directory from which to follow a path, a handle on it, and the rest of the path.
    fn start_of<'a>(&self, path: &'a Path) -> Result<(PathBuf, OwnedFd, &'a Path)> {
        if let Ok(rest) = path.strip_prefix(self.path()) {
            return Ok((
                self.path().into(),
                rustix::io::fcntl_dupfd_cloexec(self.root(), 0)?,
                rest,
            ));
        }
        let rest = path.strip_prefix("/").map_err(|_| Errno::INVAL)?;
        Ok(("/".into(), fs::open("/", HANDLE, Mode::empty())?, rest))
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_are_followed_and_the_tree_is_reached_by_its_descriptor() {
        let dir = tempfile::tempdir().unwrap();
        let home = dir.path().canonicalize().unwrap();
        std::fs::create_dir_all(home.join("source/sub")).unwrap();
        std::fs::write(home.join("source/file"), "inside").unwrap();
        std::fs::write(home.join("beside"), "outside").unwrap();
        symlink("source/sub", home.join("link")).unwrap();
        symlink(home.join("beside"), home.join("source/out")).unwrap();
        symlink("loop", home.join("loop")).unwrap();
        let tree = Tree::new(&home.join("source")).unwrap();
        // The path now leads elsewhere, as it does under a mount in place.
        std::fs::rename(home.join("source"), home.join("moved")).unwrap();
        let find = |path| tree.find_anywhere(&home.join(path));
        let read = |path| std::io::read_to_string(find(path).unwrap().open().unwrap()).unwrap();
        assert_eq!(read("link/../file"), "inside");
        assert_eq!(read("source/out"), "outside");
        assert_eq!(read("source/sub/../../beside"), "outside");
        assert_eq!(find("link").unwrap().path, home.join("source/sub"));
        assert_eq!(find("loop").err(), Some(Errno::LOOP));
        assert!(find("link").unwrap().open().is_err());
    }
}
