//! Where a file is at this moment. The path that came with a call may be out of date by the time
//! the log is locked, since another thread or mount can move a directory above it.

use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use lensfs_tree::{NameInDir, Tree};
use rustix::fs::{self, Mode, OFlags};

use crate::file::FileStat;

pub struct DescriptorPaths {
    descriptors: Option<OwnedFd>,
    /// The root's path, as the kernel last gave it.
    root: PathBuf,
}

impl DescriptorPaths {
    pub fn new(tree: &Tree) -> DescriptorPaths {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let descriptors = fs::open("/proc/self/fd", flags, Mode::empty()).ok();
        DescriptorPaths { descriptors, root: tree.path().into() }
    }

    pub fn of_name(&mut self, tree: &Tree, name: NameInDir<'_>) -> PathBuf {
        self.inside(tree, name.dir).map_or_else(|| name.path.into(), |dir| dir.join(name.last()))
    }

    /// `None` if it has lost every name that is known.
    pub fn of_file(
        &mut self,
        tree: &Tree,
        (fd, stat): (BorrowedFd<'_>, &FileStat),
        known: &[PathBuf],
    ) -> Option<PathBuf> {
        let told = self.inside(tree, fd);
        if told.as_ref().is_some_and(|path| known.contains(path)) {
            return told;
        }
        let leads_to_it = |path: &PathBuf| {
            !crate::is_staged(path)
                && matches!(FileStat::in_tree(tree, path), Ok(Some(found)) if found.id == stat.id)
        };
        told.into_iter().chain(known.iter().cloned()).find(leads_to_it)
    }

    fn inside(&mut self, tree: &Tree, fd: BorrowedFd<'_>) -> Option<PathBuf> {
        let path = self.read(fd)?;
        if !path.starts_with(&self.root) {
            self.root = self.read(tree.root())?;
        }
        path.strip_prefix(&self.root).ok().map(Path::to_owned)
    }

    fn read(&self, fd: BorrowedFd<'_>) -> Option<PathBuf> {
        let link =
            fs::readlinkat(self.descriptors.as_ref()?, fd.as_raw_fd().to_string(), Vec::new());
        Some(std::ffi::OsString::from_vec(link.ok()?.into_bytes()).into())
    }
}
