//! Opens that cannot leave the source tree.

use std::ffi::{OsStr, OsString};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, RawDir, ResolveFlags, Stat};
use rustix::io::{Errno, Result};

use crate::Policy;
use crate::outside::Devices;

/// The longest path that one system call takes.
const MAX_PATH: usize = 4095;
/// The flags for opening each directory along a path.
const STEP: OFlags =
    OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// A directory tree, reached only through a descriptor, so that a mount over it hides nothing.
///
/// Paths are relative, and the empty path is the root. No open follows a symbolic link: a link
/// through `..` would step into a mount made over the root, and the daemon would wait on itself.
#[derive(Clone)]
pub struct Tree {
    root: Arc<OwnedFd>,
    path: PathBuf,
    /// gVisor and old kernels lack the call, and some sandboxes refuse it.
    has_openat2: bool,
    pub(crate) devices: Arc<Devices>,
    policy: Policy,
    /// lensfs's own directories, which the tree treats as absent.
    private: Arc<[PathBuf]>,
    sharing: Option<Arc<dyn crate::Sharing>>,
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
        Tree::opened(&path, &path)
    }

    /// For a root that is reached another `way` than by its path, which a mount may hide.
    pub fn opened(way: &Path, path: &Path) -> std::io::Result<Tree> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let root = fs::open(way, flags, Mode::empty())?;
        // Probed once here, since `EPERM` from a later open could also mean a forbidden file.
        let has_openat2 = open_at_once(root.as_fd(), b".", flags).is_ok();
        Ok(Tree {
            root: root.into(),
            path: path.into(),
            has_openat2,
            devices: Arc::default(),
            policy: Policy::default(),
            private: Arc::default(),
            sharing: None,
        })
    }

    pub fn with_policy(&self, policy: Policy) -> Tree {
        Tree { policy, ..self.clone() }
    }

    /// Hides lensfs's own directories, if they lie inside the tree. Nothing in them can be opened.
    pub fn with_private(&self, dirs: Vec<PathBuf>) -> Tree {
        Tree { private: dirs.into(), ..self.clone() }
    }

    pub fn with_sharing(&self, sharing: Option<Arc<dyn crate::Sharing>>) -> Tree {
        Tree { sharing, ..self.clone() }
    }

    /// `None` if the file is this tree's own.
    pub fn shared(&self, file: BorrowedFd<'_>) -> Option<crate::Shared> {
        self.sharing.as_ref()?.shared(file)
    }

    /// The shared files that an open has failed on, with `EIO`, since they were changed outside.
    pub fn spoiled(&self) -> Vec<PathBuf> {
        self.sharing.as_ref().map(|it| it.spoiled()).unwrap_or_default()
    }

    pub fn private(&self) -> &[PathBuf] {
        &self.private
    }

    pub fn is_private_in(&self, dir: &Path, name: &OsStr) -> bool {
        self.private
            .iter()
            .any(|private| private.file_name() == Some(name) && private.parent() == Some(dir))
    }

    /// Code that opens a file on a program's behalf must check this policy first.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Where the root was when it was opened. For messages and names, never for access.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn root(&self) -> BorrowedFd<'_> {
        self.root.as_fd()
    }

    pub fn open(&self, path: &Path, flags: OFlags) -> Result<OwnedFd> {
        if self.private.iter().any(|private| path.starts_with(private)) {
            return Err(Errno::NOENT);
        }
        let name = if path.as_os_str().is_empty() { b"." } else { path.as_os_str().as_bytes() };
        let open = if self.has_openat2 { open_at_once } else { open_by_steps };
        let file = crate::outwait_lease(|| {
            open(self.root(), name, flags | OFlags::CLOEXEC | OFlags::NOFOLLOW)
        })?;
        let reads = !flags.intersects(OFlags::PATH | OFlags::DIRECTORY | OFlags::WRONLY);
        match &self.sharing {
            Some(sharing) if reads && !sharing.may_read(file.as_fd(), path) => Err(Errno::IO),
            _ => Ok(file),
        }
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
        match path.file_name().filter(|name| *name == path && self.private.is_empty()) {
            Some(name) => fs::statat(self.root(), name, AtFlags::SYMLINK_NOFOLLOW),
            None => fs::fstat(self.open(path, OFlags::PATH)?),
        }
    }

    /// What a directory holds, without `.`, `..` and lensfs's own directories, in no order.
    pub fn entries(&self, dir: &Path) -> Result<Vec<DirEntry>> {
        let mut entries = read_dir(self.open(dir, OFlags::RDONLY | OFlags::DIRECTORY)?.as_fd())?;
        entries
            .retain(|it| it.name != "." && it.name != ".." && !self.is_private_in(dir, &it.name));
        Ok(entries)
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

fn open_at_once(dir: BorrowedFd<'_>, path: &[u8], flags: OFlags) -> Result<OwnedFd> {
    if path.len() > MAX_PATH {
        let cut = path[..MAX_PATH].iter().rposition(|&b| b == b'/').ok_or(Errno::NAMETOOLONG)?;
        let step = open_at_once(dir, &path[..cut], STEP)?;
        return open_at_once(step.as_fd(), &path[cut + 1..], flags);
    }
    fs::openat2(dir, path, flags, Mode::empty(), ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS)
}

/// The fallback for `openat2`: one `openat` for each name, with the same confinement and errors.
fn open_by_steps(root: BorrowedFd<'_>, path: &[u8], flags: OFlags) -> Result<OwnedFd> {
    if path.starts_with(b"/") {
        return Err(Errno::XDEV);
    }
    let (mut names, mut dir) = (path.split(|&byte| byte == b'/').peekable(), None::<OwnedFd>);
    // `..` goes back to one of these. Opening it could leave the tree if a directory has just
    // moved.
    let mut parents = Vec::new();
    let goes_up = names.clone().any(|name| name == b"..");
    while let Some(name) = names.next() {
        let at = dir.as_ref().map_or(root, AsFd::as_fd);
        match name {
            b"" | b"." => {}
            b".." => dir = parents.pop().ok_or(Errno::XDEV)?,
            _ if names.peek().is_none() => return fs::openat(at, name, flags, Mode::empty()),
            _ => {
                let step = fs::openat(at, name, STEP, Mode::empty()).map_err(|errno| {
                    let is_link = || fs::readlinkat(at, name, Vec::new()).is_ok();
                    if errno == Errno::NOTDIR && is_link() { Errno::LOOP } else { errno }
                })?;
                let parent = dir.replace(step);
                parents.extend(goes_up.then_some(parent));
            }
        }
    }
    fs::openat(dir.as_ref().map_or(root, AsFd::as_fd), ".", flags, Mode::empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_short_path_opens_alike_without_openat2() {
        let dir = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(dir.path().join("dir/dir")).unwrap();
        for parent in [dir.path().to_owned(), dir.path().join("dir")] {
            std::fs::write(parent.join("file"), "").unwrap();
            std::os::unix::fs::symlink("dir", parent.join("link")).unwrap();
            std::os::unix::fs::symlink("..", parent.join("up")).unwrap();
        }
        let tree = Tree::new(dir.path()).unwrap();
        assert!(tree.has_openat2);
        let stepping = Tree { has_openat2: false, ..tree.clone() };
        let names = ["dir", "file", "link", "up", "none", "..", ".", ""];
        let longer = |paths: &Vec<String>| {
            Some(paths.iter().flat_map(|path| names.map(|name| format!("{path}/{name}"))).collect())
        };
        for path in
            std::iter::successors(Some(names.map(String::from).into()), longer).take(3).flatten()
        {
            for flags in [OFlags::RDONLY, OFlags::WRONLY, OFlags::PATH, OFlags::DIRECTORY, STEP] {
                let open = |tree: &Tree| Ok(fs::fstat(tree.open(Path::new(&path), flags)?)?.st_ino);
                // `openat2` asks for another try if anything is renamed while it follows a `..`.
                let expected =
                    std::iter::repeat_with(|| open(&tree)).find(|it| *it != Err(Errno::AGAIN));
                assert_eq!(Some(open(&stepping)), expected, "{path} {flags:?}");
            }
        }
    }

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
        for tree in [Tree { has_openat2: false, ..tree.clone() }, tree] {
            assert!(FileType::from_raw_mode(tree.lstat(&path).unwrap().st_mode).is_dir());
        }
    }
}
