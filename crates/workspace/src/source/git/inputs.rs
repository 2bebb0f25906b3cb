//! The files that a repository's rules were read from, to tell when they are out of date.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use lensfs_tree::{Found, Stamp, Tree};
use rustix::fs::FileType;

use crate::limits::FILE_BYTES;
use crate::source::kind_of;

#[derive(PartialEq)]
enum State {
    Absent,
    /// With its inode.
    Directory(u64),
    File(Stamp),
    /// Written so lately that it could change again and keep its stamp.
    Unsettled,
}

/// Missing files count too. Most lie outside the watched tree, so each check looks at them all.
#[derive(Default)]
pub struct Inputs(Vec<(PathBuf, State)>);

impl Inputs {
    /// `path` is absolute.
    pub fn find(&mut self, tree: &Tree, path: &Path) -> Option<Found> {
        let (now, found) = (SystemTime::now(), tree.find_anywhere(path).ok());
        let state = match state_of(found.as_ref()) {
            State::File(stamp) if !stamp.was_settled_at(now) => State::Unsettled,
            state => state,
        };
        self.0.push((path.into(), state));
        found
    }

    pub fn read(&mut self, tree: &Tree, path: &Path) -> Option<Vec<u8>> {
        read(&self.find(tree, path)?)
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn have_changed(&self, tree: &Tree) -> bool {
        self.0.iter().any(|(path, then)| *then != state_of(tree.find_anywhere(path).ok().as_ref()))
    }
}

pub fn read(found: &Found) -> Option<Vec<u8>> {
    let size = usize::try_from(found.stat.st_size).ok().filter(|size| *size <= FILE_BYTES)?;
    let mut bytes = Vec::with_capacity(size + 1);
    found.open().ok()?.take(FILE_BYTES as u64).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

fn state_of(found: Option<&Found>) -> State {
    match found.map(|found| (kind_of(&found.stat), Stamp::of(&found.stat))) {
        Some((FileType::RegularFile, stamp)) => State::File(stamp),
        Some((FileType::Directory, stamp)) => State::Directory(stamp.inode),
        _ => State::Absent,
    }
}
