//! What an edit does to one file: the version before, and the version after.

use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use lensfs_history::{Attributes, Xattrs, read_xattrs};
use lensfs_tree::Tree;
use rustix::fs::OFlags;

use lensfs_text::line_diff::{Run, changed_in};
use lensfs_workspace::document::{Document, Documents};
use lensfs_workspace::failure::{InFile, Result};
use lensfs_workspace::source::{kind_of, read_file};

pub const REGULAR: u32 = 0o100644;
pub const EXECUTABLE: u32 = 0o100755;
pub const LINK: u32 = 0o120000;

/// At least one side is there.
#[derive(Clone)]
pub struct Change {
    pub before: Option<Version>,
    pub after: Option<Version>,
    runs: OnceLock<Vec<Run>>,
}

/// A regular file, or a symbolic link with its target as its bytes.
#[derive(Clone)]
pub struct Version {
    pub path: PathBuf,
    pub document: Arc<Document>,
    pub metadata: Metadata,
}

#[derive(Clone, Debug, Default, Hash)]
pub struct Metadata {
    pub mode: u32,
    /// User and group. `None` for a new file, whose mode the umask still narrows.
    pub owner: Option<(u32, u32)>,
    pub xattrs: Xattrs,
    pub device: u64,
    pub inode: u64,
    pub has_other_names: bool,
}

impl Metadata {
    pub fn new(mode: u32) -> Metadata {
        Metadata { mode, ..Metadata::default() }
    }

    pub fn attributes(&self) -> Attributes {
        Attributes {
            mode: self.mode,
            owner: self.owner,
            xattrs: self.xattrs.clone(),
            modified_ns: None,
        }
    }

    pub fn is_link(&self) -> bool {
        self.mode & libc::S_IFMT == LINK
    }

    /// One of the three modes that git knows.
    pub fn git_mode(&self) -> u32 {
        match self.mode & 0o100 {
            _ if self.is_link() => LINK,
            0 => REGULAR,
            _ => EXECUTABLE,
        }
    }
}

impl Version {
    pub fn read(tree: &Tree, documents: &Documents, path: &Path) -> Result<Version> {
        let found = tree.lstat(path).in_file(path)?;
        let (document, stat, xattrs) = if kind_of(&found).is_symlink() {
            let target = tree.read_link(path).in_file(path)?;
            (Arc::new(Document::opaque(target.into_os_string().into_vec())), found, Vec::new())
        } else {
            let mut bytes = Vec::new();
            let stat = read_file(tree, path, &mut bytes).in_file(path)?;
            (documents.get(path, bytes), stat, xattrs(tree, path).in_file(path)?)
        };
        let metadata = Metadata {
            mode: stat.st_mode,
            owner: Some((stat.st_uid, stat.st_gid)),
            xattrs,
            device: stat.st_dev,
            inode: stat.st_ino,
            has_other_names: stat.st_nlink > 1,
        };
        Ok(Version { path: path.into(), document, metadata })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.document.bytes
    }
}

fn xattrs(tree: &Tree, path: &Path) -> Result<Xattrs> {
    Ok(read_xattrs(tree.open(path, OFlags::RDONLY | OFlags::NONBLOCK)?.as_fd())?)
}

impl Change {
    pub fn new(mut before: Option<Version>, mut after: Option<Version>) -> Change {
        if let (Some(old), Some(new)) = (&mut before, &mut after) {
            Document::mask_alike([&mut old.document, &mut new.document]);
        }
        Change { before, after, runs: OnceLock::new() }
    }

    pub fn runs(&self) -> &[Run] {
        let [old, new] =
            [&self.before, &self.after].map(|side| side.as_ref().map_or(&[][..], Version::bytes));
        self.runs.get_or_init(|| changed_in(old, new))
    }

    /// The numbers of lines added and removed.
    pub fn line_counts(&self) -> (usize, usize) {
        self.runs()
            .iter()
            .fold((0, 0), |(added, removed), (old, new)| (added + new.len(), removed + old.len()))
    }

    /// Where the file ends up, or where it was if it is removed.
    pub fn path(&self) -> &Path {
        self.after.as_ref().or(self.before.as_ref()).map_or(Path::new(""), |version| &version.path)
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.leaves()
            .into_iter()
            .map(|old| &*old.path)
            .chain(self.after.as_ref().map(|new| &*new.path))
    }

    pub fn both(&self) -> Option<(&Version, &Version)> {
        self.before.as_ref().zip(self.after.as_ref())
    }

    /// Both versions, if the file stays but its bytes do not.
    pub fn rewrites(&self) -> Option<(&Version, &Version)> {
        self.both().filter(|(old, new)| old.document.hash != new.document.hash)
    }

    /// The old version, if its path is given up.
    pub fn leaves(&self) -> Option<&Version> {
        self.before
            .as_ref()
            .filter(|old| self.after.as_ref().is_none_or(|new| new.path != old.path))
    }

    /// The new version, if its path is newly taken.
    pub fn arrives(&self) -> Option<&Version> {
        self.after
            .as_ref()
            .filter(|new| self.before.as_ref().is_none_or(|old| new.path != old.path))
    }

    pub fn is_nothing(&self) -> bool {
        let same_mode =
            self.both().is_some_and(|(old, new)| old.metadata.mode == new.metadata.mode);
        same_mode && self.rewrites().is_none() && self.leaves().is_none()
    }
}
