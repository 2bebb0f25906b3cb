//! The files that a repository's rules were read from, to tell when they are out of date.

use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use lensfs_git::refs::{RefKey, Refs};
use lensfs_git::{GitDir, Unreadable};
use lensfs_tree::{FoundFile, Stamp, Tree};
use rustix::fs::FileType;

use crate::limits::FILE_BYTES;
use crate::source::kind_of;

#[derive(PartialEq)]
enum InputState {
    Absent,
    /// With its inode.
    Directory(u64),
    File(Stamp),
    /// Written so lately that it could change again and keep its stamp.
    Unsettled,
}

/// Missing files count too. Most lie outside the watched tree, so each check looks at them all.
#[derive(Default)]
pub struct ConfigInputs(Vec<(PathBuf, InputState)>);

impl ConfigInputs {
    /// `path` is absolute.
    pub fn find(&mut self, tree: &Tree, path: &Path) -> Option<FoundFile> {
        let (now, found) = (SystemTime::now(), tree.find_anywhere(path).ok());
        let state = match state_of(found.as_ref()) {
            InputState::File(stamp) if !stamp.was_settled_at(now) => InputState::Unsettled,
            state => state,
        };
        self.0.push((path.into(), state));
        found
    }

    pub fn read(&mut self, tree: &Tree, path: &Path) -> Option<Vec<u8>> {
        read(&self.find(tree, path)?)
    }

    /// What `HEAD` holds, as the files backend writes it, whichever backend has it.
    pub fn head(&mut self, tree: &Tree, git_dir: &Path) -> Option<Vec<u8>> {
        if self.find(tree, &git_dir.join("reftable/tables.list")).is_none() {
            return self.read(tree, &git_dir.join("HEAD"));
        }
        let refs = Refs::read(&RefTables { tree, git_dir }).ok()?;
        Some(refs.get(&RefKey::Ref("HEAD".into()))?.to_string().into())
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn have_changed(&self, tree: &Tree) -> bool {
        self.0.iter().any(|(path, then)| *then != state_of(tree.find_anywhere(path).ok().as_ref()))
    }
}

/// A git directory with a reftable, whose files are found by name.
struct RefTables<'a> {
    tree: &'a Tree,
    git_dir: &'a Path,
}

impl GitDir for RefTables<'_> {
    fn read(&self, path: &Path) -> Result<Option<Vec<u8>>, Unreadable> {
        Ok(self.tree.find_anywhere(&self.git_dir.join(path)).ok().and_then(|found| read(&found)))
    }

    fn list(&self, _: &Path) -> Result<Vec<(OsString, bool)>, Unreadable> {
        Err(Unreadable)
    }
}

pub fn read(found: &FoundFile) -> Option<Vec<u8>> {
    let size = usize::try_from(found.stat.st_size).ok().filter(|size| *size <= FILE_BYTES)?;
    let mut bytes = Vec::with_capacity(size + 1);
    found.open().ok()?.take(FILE_BYTES as u64).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

fn state_of(found: Option<&FoundFile>) -> InputState {
    match found.map(|found| (kind_of(&found.stat), Stamp::of(&found.stat))) {
        Some((FileType::RegularFile, stamp)) => InputState::File(stamp),
        Some((FileType::Directory, stamp)) => InputState::Directory(stamp.inode),
        _ => InputState::Absent,
    }
}
