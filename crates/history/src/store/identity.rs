//! Which store is a directory's. It goes by the inode and the time of birth, which follow a move
//! and survive a reboot, and which a new directory at the same path does not share.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use lensfs_tree::Tree;
use minicbor::{Decode, Encode};
use rustix::fs::{self, CWD};

use super::{DIRECTORY, frames};
use crate::file::{FileId, FileStat, StoredPath};

const PLACE_NAME: &str = "place";
const OVERLAYFS: u64 = 0x794c_7630;
const MOST_PATHS: usize = 8;

#[derive(Clone, PartialEq, Encode, Decode)]
pub struct WorkspaceIdentity {
    #[n(0)]
    directory: FileId,
    /// Some filesystems get a new one at each boot, so it only tells a snapshot from its original.
    #[n(1)]
    filesystem: u64,
    /// Where it has been seen, the latest first.
    #[n(2)]
    paths: Vec<StoredPath>,
}

impl WorkspaceIdentity {
    pub fn of(tree: &Tree) -> rustix::io::Result<WorkspaceIdentity> {
        let is_overlay = fs::fstatfs(tree.root())?.f_type as u64 == OVERLAYFS;
        if is_overlay {
            // The first change copies a directory up, which gives it a new time of birth.
            let _ = fs::fchown(tree.root(), None, None);
        }
        let mut directory = FileStat::of(tree.root())?.id;
        if is_overlay {
            // A directory's number lasts only as long as the overlay's mount.
            directory.inode = 0;
        }
        let filesystem = fs::fstatvfs(tree.root())?.f_fsid;
        Ok(WorkspaceIdentity { directory, filesystem, paths: vec![tree.path().into()] })
    }

    /// Of its directory in `base`.
    pub fn name(&self, base: Option<&Path>) -> PathBuf {
        let FileId { inode, born_ns } = self.directory;
        // With only one of the two, a new directory could be taken for an old one elsewhere.
        let path = self.paths.first().filter(|_| inode == 0 || born_ns == 0);
        let name = |filesystem: u64| {
            let numbers = [inode, born_ns as u64, filesystem].map(u64::to_le_bytes);
            let path = path.map_or(&[][..], |path| path.as_os_str().as_bytes());
            let hash = xxhash_rust::xxh3::xxh3_64(&[numbers.as_flattened(), path].concat());
            PathBuf::from(format!("{hash:016x}"))
        };
        let (usual, own) = (name(0), name(self.filesystem | 1));
        let Some(base) = base else { return usual };
        let is_anothers = |known: WorkspaceIdentity| {
            known.filesystem != self.filesystem && known.paths.first() != self.paths.first()
        };
        let is_snapshot = read(&base.join(&usual)).is_some_and(is_anothers);
        if is_snapshot || base.join(&own).exists() { own } else { usual }
    }

    /// Writes down where the directory is now, if it has a history.
    pub fn note_place(&self, state: &Path) {
        let (known, mut now) = (read(state), self.clone());
        let former = known.iter().flat_map(|known| &known.paths);
        now.paths.extend(former.filter(|it| !self.paths.contains(it)).take(MOST_PATHS).cloned());
        if known.as_ref() != Some(&now) {
            // Without it, only `forget` of an old path fails.
            let _ = std::fs::write(state.join(DIRECTORY).join(PLACE_NAME), frames::encode(&now));
        }
    }

    /// Whether it has only been renamed within its parent.
    fn is_beside(&self, path: &Path) -> bool {
        let entries =
            path.parent().map(std::fs::read_dir).into_iter().flatten().flatten().flatten();
        let same_number = entries.filter(|entry| {
            std::os::unix::fs::DirEntryExt::ino(entry) == self.directory.inode
                && entry.path() != path
        });
        same_number
            .filter_map(|entry| FileStat::at(CWD, entry.path().as_os_str()).ok())
            .any(|found| found.id == self.directory)
    }
}

fn read(state: &Path) -> Option<WorkspaceIdentity> {
    minicbor::decode(&std::fs::read(state.join(DIRECTORY).join(PLACE_NAME)).ok()?).ok()
}

/// The names in `base` of the stores whose directories were last seen at `path`. If nothing is
/// there now and no store was, those that were there earlier. If something is there, it is not
/// taken for a directory that is known to live on.
pub fn stores_last_seen_at(base: &Path, path: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(base).into_iter().flatten().flatten();
    let all: Vec<_> = entries.filter_map(|it| Some((it.file_name(), read(&it.path())?))).collect();
    let names = |fits: &dyn Fn(&WorkspaceIdentity) -> bool| -> Vec<PathBuf> {
        all.iter().filter(|(_, known)| fits(known)).map(|(name, _)| name.into()).collect()
    };
    let is_taken = path.exists();
    let last = names(&|known| {
        known.paths.first().is_some_and(|last| **last == *path)
            && !(is_taken && known.is_beside(path))
    });
    match last.is_empty() && !is_taken {
        true => names(&|known| known.paths.iter().any(|former| **former == *path)),
        false => last,
    }
}
