//! Opens that cannot leave the source tree.

use std::ffi::{OsStr, OsString};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, RawDir, ResolveFlags, Stat};
use rustix::io::{Errno, Result};

/// The longest path that one system call takes.
const MAX_PATH: usize = 4095;

/// A directory tree, reached only through a descriptor, so that a mount over it hides nothing.
///
/// Paths are relative, and the empty path is the root. No open follows a symbolic link: a link
/// through `..` would step into a mount made over the root, and the daemon would wait on itself.
pub struct Tree {
    root: OwnedFd,
    path: PathBuf,
}

pub struct DirEntry {
    pub name: OsString,
    pub kind: FileType,
    /// The source filesystem's offset of the entry after this one.
    pub cookie: u64,
}

impl Tree {
    pub fn new(path: &Path) -> std::io::Result<Tree> {
        let path = path.canonicalize()?;
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        Ok(Tree { root: fs::open(&path, flags, Mode::empty())?, path })
    }

    /// Where the root was when it was opened. For messages and names, never for access.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn root(&self) -> BorrowedFd<'_> {
        self.root.as_fd()
    }

    pub fn open(&self, path: &Path, flags: OFlags) -> Result<OwnedFd> {
        crate::outwait_lease(|| open_beneath(self.root(), path.as_os_str().as_bytes(), flags))
    }

    /// A handle for `*at` calls in a directory.
    pub fn directory(&self, path: &Path) -> Result<OwnedFd> {
        self.open(path, OFlags::PATH | OFlags::DIRECTORY)
    }

    /// The directory that holds `path`, and its name there.
    pub fn parent<'a>(&self, path: &'a Path) -> Result<(OwnedFd, &'a OsStr)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        Ok((self.directory(parent)?, name))
    }

    pub fn lstat(&self, path: &Path) -> Result<Stat> {
        match path.file_name().filter(|name| *name == path) {
            Some(name) => fs::statat(self.root(), name, AtFlags::SYMLINK_NOFOLLOW),
            None => fs::fstat(self.open(path, OFlags::PATH)?),
        }
    }

    pub fn read_link(&self, path: &Path) -> Result<PathBuf> {
        let (dir, name) = self.parent(path)?;
        let target = fs::readlinkat(dir, name, Vec::new())?;
        Ok(OsStr::from_bytes(target.as_bytes()).into())
    }
}

/// A path that names an open file, for the calls that take no descriptor.
pub fn fd_path(fd: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", fd.as_fd().as_raw_fd()).into()
}

/// Every entry of a freshly opened directory, `.` and `..` too, in the filesystem's order.
pub fn read_dir(dir: BorrowedFd<'_>) -> Result<Vec<DirEntry>> {
    let mut buffer = [MaybeUninit::uninit(); 32 * 1024];
    let mut reader = RawDir::new(dir, &mut buffer);
    let mut entries = Vec::new();
    while let Some(entry) = reader.next() {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        let kind = match entry.file_type() {
            FileType::Unknown => match fs::statat(dir, name, AtFlags::SYMLINK_NOFOLLOW) {
                Err(Errno::NOENT) => continue,
                stat => FileType::from_raw_mode(stat?.st_mode),
            },
            kind => kind,
        };
        entries.push(DirEntry { name: name.into(), kind, cookie: entry.next_entry_cookie() });
    }
    Ok(entries)
}

fn open_beneath(dir: BorrowedFd<'_>, path: &[u8], flags: OFlags) -> Result<OwnedFd> {
    if path.len() > MAX_PATH {
        let cut = path[..MAX_PATH].iter().rposition(|&b| b == b'/').ok_or(Errno::NAMETOOLONG)?;
        let step = open_beneath(dir, &path[..cut], OFlags::PATH | OFlags::DIRECTORY)?;
        return open_beneath(step.as_fd(), &path[cut + 1..], flags);
    }
    fs::openat2(
        dir,
        if path.is_empty() { b"." } else { path },
        flags | OFlags::CLOEXEC | OFlags::NOFOLLOW,
        Mode::empty(),
        ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn opens_stay_inside_and_follow_no_link() {
        let dir = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink("/etc", dir.path().join("out")).unwrap();
        let tree = Tree::new(dir.path()).unwrap();
        let open = |path| tree.open(Path::new(path), OFlags::RDONLY).unwrap_err();
        assert_eq!(open("out/passwd"), Errno::LOOP);
        assert_eq!(open("../x"), Errno::XDEV);
        assert_eq!(open("/etc/passwd"), Errno::XDEV);
        assert_eq!(tree.lstat(Path::new("out")).unwrap().st_size, 4);
    }

    #[test]
    fn paths_longer_than_path_max_open() {
        let dir = tempfile::tempdir().unwrap();
        let tree = Tree::new(dir.path()).unwrap();
        let (mut path, name) = (PathBuf::new(), "d".repeat(250));
        for _ in 0..20 {
            fs::mkdirat(tree.directory(&path).unwrap(), &name, Mode::RWXU).unwrap();
            path.push(&name);
        }
        assert!(FileType::from_raw_mode(tree.lstat(&path).unwrap().st_mode).is_dir());
    }
}
