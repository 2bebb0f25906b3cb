//! The files of a tree that a merge looks at: all but git's own, and those that can be made again.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Bound;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use lensfs_history::Hash;
use lensfs_tree::{Area, Stamp, Tree};
use lensfs_workspace::budget::Budget;
use lensfs_workspace::failure::{Failure, InFile, Result};
use lensfs_workspace::source::{GIT_DIR, Tracking};
use minicbor::{Decode, Encode};
use rustix::fs::{FileType, OFlags, Statx};
use rustix::io::Errno;

use crate::place::{OpenDirectory, WalkPlace};
use crate::sharing::{nanos, statx};

pub type Files = BTreeMap<PathBuf, Entry>;

/// A file, a link or a directory.
#[derive(Clone, PartialEq, Encode, Decode)]
pub struct Entry {
    #[n(0)]
    pub mode: u32,
    /// For a directory, how many names it holds.
    #[n(1)]
    pub size: u64,
    #[n(2)]
    pub hash: Hash,
    /// Hashes of stamps. A file with one of them has these bytes, and need not be read.
    #[n(3)]
    pub stamps: [Option<u64>; 2],
    /// Where the base keeps its bytes, if it does.
    #[n(4)]
    pub offset: Option<u64>,
}

pub struct TreeSnapshot {
    pub tree: Arc<Tree>,
    pub files: Files,
    pub git_dirs: Vec<PathBuf>,
    /// The outermost directories of dependencies.
    pub dependencies: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// For a project. What this user may not read counts as unchanged.
    Readable,
    /// For a fork.
    Own,
    /// Dependencies are searched for new checkouts too, which takes time in proportion to them.
    Everything,
}

impl Entry {
    pub fn new(mode: u32, size: u64, hash: Hash) -> Entry {
        Entry { mode, size, hash, stamps: [None; 2], offset: None }
    }

    pub fn directory(mode: u32, names: usize) -> Entry {
        Entry::new(mode, names as u64, Hash(0))
    }

    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.mode)
    }

    pub fn is_dir(&self) -> bool {
        self.kind().is_dir()
    }

    pub fn is_like(&self, other: &Entry) -> bool {
        (self.mode, self.hash) == (other.mode, other.hash)
    }
}

pub fn stamp(file: &Statx) -> Stamp {
    Stamp {
        inode: file.stx_ino,
        size: file.stx_size,
        modified_ns: nanos(file.stx_mtime),
        changed_ns: nanos(file.stx_ctime),
    }
}

pub fn brief(Stamp { inode, size, modified_ns, changed_ns }: Stamp) -> u64 {
    let numbers = [inode, size, modified_ns as u64, changed_ns as u64].map(u64::to_le_bytes);
    xxhash_rust::xxh3::xxh3_64(numbers.as_flattened())
}

/// With the bytes, if there are no more than `kept`.
pub fn hash_of(file: &File, size: u64, kept: u64) -> Result<(Hash, Option<Vec<u8>>)> {
    let hashed = match size <= kept {
        true => {
            let mut bytes = vec![0; size as usize];
            file.read_exact_at(&mut bytes, 0).map(|()| (Hash::of(&bytes), Some(bytes)))
        }
        false => Hash::of_range(file, 0, size).map(|hash| (hash, None)),
    };
    hashed.map_err(|error| {
        if error.kind() == std::io::ErrorKind::UnexpectedEof { raced() } else { error.into() }
    })
}

/// A new try may succeed.
pub fn raced() -> Failure {
    Failure::new(Errno::STALE, "another program keeps changing it; try again")
}

/// The paths in `files` that lie below a directory.
pub fn below<'f, T>(
    files: &'f BTreeMap<PathBuf, T>,
    dir: &'f Path,
) -> impl Iterator<Item = (&'f PathBuf, &'f T)> {
    files
        .range::<Path, _>((Bound::Excluded(dir), Bound::Unbounded))
        .take_while(move |(path, _)| path.starts_with(dir))
}

impl TreeSnapshot {
    /// What is in `base` counts wherever it lies now.
    pub fn of(
        tree: &Arc<Tree>,
        base: &Files,
        reach: Reach,
        budget: &Budget<'_>,
    ) -> Result<TreeSnapshot> {
        let (tracking, started) = (Tracking::new(tree.clone()), SystemTime::now());
        let mut all = TreeSnapshot {
            tree: tree.clone(),
            files: Files::new(),
            git_dirs: Vec::new(),
            dependencies: Vec::new(),
        };
        let mut pending = vec![(PathBuf::new(), WalkPlace::default())];
        let is_out_of_reach =
            |failure: &Failure| failure.errno() == Errno::ACCESS && reach == Reach::Readable;
        while let Some((dir, outer)) = pending.pop() {
            let listing = match OpenDirectory::of(tree, &dir) {
                Err(failure) if matches!(failure.errno(), Errno::NOENT | Errno::NOTDIR) => {
                    return Err(raced().in_file(&dir));
                }
                Err(failure) if is_out_of_reach(&failure) => {
                    let known = base.get_key_value(&dir).into_iter().chain(below(base, &dir));
                    all.files.extend(known.map(|(path, entry)| (path.clone(), entry.clone())));
                    continue;
                }
                listing => listing?,
            };
            // What is left of a repository that has been damaged is still none of the merge's business.
            if listing.is_repository(&tracking, &dir) || dir.ends_with(GIT_DIR) {
                all.git_dirs.push(dir);
                continue;
            }
            let place = outer.enter((tree, &tracking), &dir, &listing);
            all.dependencies.extend(
                (place.area == Area::Dependencies && !outer.area.is_rebuildable())
                    .then(|| dir.clone()),
            );
            if !place.is_all_rebuildable() || base.contains_key(&dir) {
                let mode = statx(&listing.handle, "".as_ref())?.stx_mode.into();
                all.files.insert(dir.clone(), Entry::directory(mode, listing.entries.len()));
            } else if reach != Reach::Everything && below(base, &dir).next().is_none() {
                continue;
            }
            for (name, kind) in &listing.entries {
                let path = dir.join(name);
                if kind.is_dir() {
                    pending.push((path, place));
                } else if name != GIT_DIR
                    && (base.contains_key(&path) || !place.is_rebuildable(&tracking, &path))
                {
                    let entry = match statx(&listing.handle, name) {
                        Err(Errno::NOENT) => Err(raced()),
                        found => all.entry(&path, &found?, base.get(&path), started),
                    };
                    let entry = match entry {
                        Err(failure) if is_out_of_reach(&failure) => base.get(&path).cloned(),
                        entry => entry.in_file(&path)?,
                    };
                    all.files.extend(entry.map(|entry| (path, entry)));
                }
            }
            budget.report(all.files.len(), all.files.len().max(base.len()));
        }
        Ok(all)
    }

    /// Takes in the files at which the other side has new ones, such as a dependency that git now
    /// tracks there.
    pub fn take_in(&mut self, other: &TreeSnapshot, base: &Files) -> Result<()> {
        for (path, _) in
            other.files.iter().filter(|(path, it)| !it.is_dir() && !base.contains_key(*path))
        {
            if !self.files.contains_key(path)
                && let Ok(file) = self.tree.open(path, OFlags::PATH)
            {
                let entry = self
                    .entry(path, &statx(file, "".as_ref())?, None, SystemTime::now())
                    .in_file(path)?;
                self.files.extend(entry.map(|entry| (path.clone(), entry)));
            }
        }
        Ok(())
    }

    fn entry(
        &self,
        path: &Path,
        found: &Statx,
        known: Option<&Entry>,
        started: SystemTime,
    ) -> Result<Option<Entry>> {
        let (mode, now) = (u32::from(found.stx_mode), stamp(found));
        let hash = match (
            known.filter(|it| it.stamps.contains(&Some(brief(now)))),
            FileType::from_raw_mode(mode),
        ) {
            (Some(known), _) => {
                return Ok(Some(Entry {
                    stamps: [Some(brief(now)), None],
                    offset: None,
                    ..known.clone()
                }));
            }
            (None, FileType::RegularFile) => hash_of(&self.open(path)?, now.size, 0)?.0,
            (None, FileType::Symlink) => {
                Hash::of(self.tree.read_link(path)?.as_os_str().as_encoded_bytes())
            }
            _ => return Ok(None),
        };
        let stamps = [now.was_settled_at(started).then(|| brief(now)), None];
        Ok(Some(Entry { stamps, ..Entry::new(mode, now.size, hash) }))
    }

    pub fn open(&self, path: &Path) -> Result<File> {
        match self.tree.open(path, OFlags::RDONLY | OFlags::NONBLOCK) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Err(raced()),
            file => Ok(file?.into()),
        }
    }

    /// The bytes that were seen, or a failure if they have changed since.
    pub fn read(&self, path: &Path) -> Result<Vec<u8>> {
        let entry = self.files.get(path).ok_or_else(raced)?;
        let bytes = match entry.kind() {
            FileType::Symlink => {
                self.tree.read_link(path).map(|it| it.into_os_string().into_vec()).ok()
            }
            _ => {
                self.open(path)
                    .and_then(|file| hash_of(&file, entry.size, u64::MAX))
                    .in_file(path)?
                    .1
            }
        };
        bytes.filter(|bytes| Hash::of(bytes) == entry.hash).ok_or_else(|| raced().in_file(path))
    }
}

/// The files that differ between two lists.
pub fn differing(both: [&Files; 2]) -> impl Iterator<Item = &Path> {
    let paths: std::collections::BTreeSet<&Path> =
        both.iter().flat_map(|it| it.keys()).map(|it| &**it).collect();
    paths.into_iter().filter(move |path| {
        let [old, new] =
            both.map(|it| it.get(*path).filter(|it| !it.is_dir()).map(|it| (it.mode, it.hash)));
        old != new
    })
}
