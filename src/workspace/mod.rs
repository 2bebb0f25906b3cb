//! The one gateway to source files: reading them, resolving paths, and walking the tree.

mod entries;
mod resolve;
mod rules;
mod storage;
mod walk;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lensfs_tree::Tree;
use rustix::fs::{FileType, OFlags, Stat};

pub use entries::{Entries, Entry};
pub use rules::{Globs, IGNORE_FILES, Ignoring, Rules};
pub use storage::{PrivateDir, Storage};
pub use walk::{CACHE_TAG, Listing, STAGING_PREFIX, Scope, Seen, Skip, Visitor, Walk};

use crate::document::{Document, Documents};
use crate::failure::{Failure, InFile, Result, fail};
use crate::limits::{FILE_BYTES, MIB};
use crate::scan::Encoding;

pub struct Workspace {
    pub tree: Arc<Tree>,
    pub documents: Documents,
    /// Whether secrets are masked, and refused by exact views.
    pub secrets: bool,
    /// The absolute paths by which users know the root.
    aliases: Vec<PathBuf>,
}

pub fn kind_of(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

impl Workspace {
    pub fn new(tree: Arc<Tree>, mountpoint: Option<&Path>, secrets: bool) -> Workspace {
        let aliases = mountpoint.into_iter().chain([tree.path()]).map(Path::to_owned).collect();
        Workspace { tree, documents: Documents::default(), secrets, aliases }
    }

    /// A regular file as it is now. The path holds no symbolic link.
    pub fn document(&self, path: &Path) -> Result<(Arc<Document>, Stat)> {
        let mut bytes = Vec::new();
        let stat = read_file(&self.tree, path, &mut bytes).in_file(path)?;
        Ok((self.documents.get(path, bytes), stat))
    }

    /// For a sweep over many files, which would only push what is in use out of the cache.
    pub fn passing_document(&self, path: &Path) -> Result<Document> {
        let mut bytes = Vec::new();
        read_file(&self.tree, path, &mut bytes)?;
        Ok(Document::new(path, bytes))
    }

    /// Why a walk passes over a file that could not be read. A huge binary file is no loss.
    pub fn skip_for(&self, path: &Path, failure: &Failure) -> Option<Skip> {
        let is_binary = || {
            let (file, mut head) =
                (self.tree.open(path, OFlags::RDONLY | OFlags::NONBLOCK).ok()?, Vec::new());
            File::from(file).take(MIB as u64).read_to_end(&mut head).ok()?;
            (Encoding::of(&head) == Encoding::Binary).then_some(Skip::Binary)
        };
        Skip::of(failure)
            .map(|skip| (skip == Skip::TooLarge).then(is_binary).flatten().unwrap_or(skip))
    }

    /// Whether the path is a regular file, or a link to one.
    pub fn is_file(&self, path: &Path) -> bool {
        self.tree
            .lstat(path)
            .is_ok_and(|stat| matches!(kind_of(&stat), FileType::RegularFile | FileType::Symlink))
    }
}

/// Reads a regular file into `bytes`, and gives its attributes from before the read. It is never
/// mapped: a mapped file that someone truncates would kill the process.
pub fn read_file(tree: &Tree, path: &Path, bytes: &mut Vec<u8>) -> Result<Stat> {
    let (file, stat) = open_file(tree, path)?;
    bytes.clear();
    bytes.reserve(stat.st_size as usize + 1);
    // One read is enough for a file that keeps still.
    let length = rustix::io::read(&file, rustix::buffer::spare_capacity(bytes))?;
    if length != stat.st_size as usize || length == 0 {
        file.take((FILE_BYTES + 1).saturating_sub(length) as u64).read_to_end(bytes)?;
    }
    check_size(bytes.len() as u64).map(|()| stat)
}

fn open_file(tree: &Tree, path: &Path) -> Result<(File, Stat)> {
    // Opening a pipe would otherwise wait for a writer.
    let file = File::from(tree.open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY)?);
    let stat = rustix::fs::fstat(&file)?;
    match kind_of(&stat) {
        FileType::RegularFile => check_size(stat.st_size as u64).map(|()| (file, stat)),
        FileType::Directory => fail!(ISDIR, "it is a directory"),
        _ => fail!(INVAL, "it is not a regular file"),
    }
}

pub fn check_size(size: u64) -> Result<()> {
    if size > FILE_BYTES as u64 {
        fail!(
            FBIG,
            "over {} MiB, the limit for views and edits; plain reads and writes have none",
            FILE_BYTES / MIB
        );
    }
    Ok(())
}
