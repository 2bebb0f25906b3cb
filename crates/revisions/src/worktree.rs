//! What differs between a revision and the live files. As in git, the index spares reading a file
//! whose stamp it knows.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use bstr::ByteSlice;
use lensfs_tree::Stamp;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::fs::{AtFlags, FileType, OFlags, Stat};
use sha1::Sha1;
use sha2::digest::DynDigest;
use sha2::{Digest, Sha256};

use super::objects::{DIRECTORY, Id, LINK, SUBMODULE, canonical_mode};
use super::revision::check_progress;
use super::{Difference, Git, GitVersion, Repo, Revision};
use lensfs_workspace::budget::Budget;
use lensfs_workspace::document::hash;
use lensfs_workspace::failure::{Result, fail};
use lensfs_workspace::limits::{MIB, PARSE_BYTES};
use lensfs_workspace::parallel::find_in_order;
use lensfs_workspace::source::{
    GIT_DIR, IndexEntry, Overlooked, Rules, Source, check_size, kind_of, tracked,
};

const LFS_POINTER: &str = "version https://git-lfs.github.com/spec/v1\n";

/// What earlier comparisons have worked out.
#[derive(Default)]
pub struct WorktreeCache {
    index: Mutex<Option<Arc<StagedFiles>>>,
    /// For files whose stamp the index does not know.
    ids: Mutex<FxHashMap<PathBuf, (Stamp, Id)>>,
    /// For a directory with a `.gitignore`, with the hash of that and of those above it.
    rules: Mutex<FxHashMap<PathBuf, (u128, Rules)>>,
}

#[derive(Default)]
struct StagedFiles {
    stamp: Stamp,
    /// In byte order, with paths from the root.
    entries: Vec<IndexEntry>,
    /// Where each path is among them.
    places: FxHashMap<Box<[u8]>, usize>,
    directories: FxHashSet<Box<[u8]>>,
}

/// A directory to look into.
#[derive(Clone)]
struct Visit {
    dir: PathBuf,
    rules: Rules,
    rules_hash: u128,
    /// Only what is tracked counts in it.
    is_ignored: bool,
}

/// What is in a directory.
#[derive(Default)]
struct DirFindings {
    tracked: Vec<(usize, GitVersion)>,
    untracked: Vec<(PathBuf, GitVersion)>,
    below: Vec<Visit>,
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

impl Revision {
    /// The files below `dir` that differ now, with the untracked ones that git does not ignore.
    pub fn live_differences(
        &self,
        git: &Git,
        dir: &Path,
        budget: &Budget<'_>,
    ) -> Result<Vec<Difference>> {
        if self.repo.is_bare() {
            fail!(NOENT, "the repository has no work tree here; ask in one, or compare A..B");
        }
        let (repo, index) = (&*self.repo, self.index()?);
        // A file that is not found is gone, unless git does not look for it.
        let assumed = |entry: &IndexEntry| entry.is_assumed_unchanged.then(|| repo.staged(entry));
        let mut live: Vec<Option<GitVersion>> = index.entries.iter().map(assumed).collect();
        let (mut level, mut untracked) = (vec![repo.first_visit(dir)], FxHashMap::default());
        while !level.is_empty() {
            let look = |(): &mut (), visit: &Visit| Some(repo.look(visit, &index, git, budget));
            let found = find_in_order(&level, budget, || false, look);
            check_progress(0, budget)?;
            level.clear();
            for found in found {
                found.tracked.into_iter().for_each(|(at, version)| live[at] = Some(version));
                untracked.extend(found.untracked);
                level.extend(found.below);
            }
        }
        let mut differences = Vec::new();
        let is_head = self.repo.head(budget)?.id() == self.id();
        let mut compare =
            |path: &Path, old: Option<GitVersion>, new, entry: Option<&IndexEntry>| {
                let is_in_conflict = entry.is_some_and(|it| it.is_in_conflict);
                let staged = entry.filter(|it| !it.is_only_intended).map(|it| repo.staged(it));
                let is_staged = is_head && staged != old;
                let is_overlooked =
                    [old, new].iter().all(|it| it.is_some_and(|it| it.mode == SUBMODULE))
                        && repo.overlooked_in(path) == Overlooked::All
                        && !is_staged;
                if (old != new || is_in_conflict || is_staged) && !is_overlooked {
                    differences.push(Difference {
                        path: path.into(),
                        old,
                        new,
                        is_in_conflict,
                        is_staged,
                    });
                }
            };
        let mut is_committed = vec![false; live.len()];
        let mut path = dir.as_os_str().as_bytes().to_vec();
        self.each_file(self.version_if_any(dir)?, &mut path, 0, &mut |path, old| match index
            .places
            .get(path)
        {
            Some(&at) => {
                is_committed[at] = true;
                compare(as_path(path), Some(old), live[at], Some(&index.entries[at]));
            }
            None => compare(as_path(path), Some(old), untracked.remove(as_path(path)), None),
        })?;
        for (at, entry) in index.entries.iter().enumerate().filter(|(at, _)| !is_committed[*at]) {
            if as_path(&entry.path).starts_with(dir) {
                compare(as_path(&entry.path), None, live[at], Some(entry));
            }
        }
        untracked.iter().for_each(|(path, new)| compare(path, None, Some(*new), None));
        Ok(differences)
    }

    fn each_file(
        &self,
        dir: Option<GitVersion>,
        path: &mut Vec<u8>,
        depth: usize,
        visit: &mut dyn FnMut(&[u8], GitVersion),
    ) -> Result<()> {
        check_progress(depth, &self.budget)?;
        let length = path.len();
        for entry in self.entries(dir)?.iter() {
            path.extend((length > 0).then_some(b'/').iter().chain(&entry.name));
            match entry.mode {
                DIRECTORY => self.each_file(Some(GitVersion::of(entry)), path, depth + 1, visit)?,
                _ => visit(path, GitVersion::of(entry)),
            }
            path.truncate(length);
        }
        Ok(())
    }

    fn index(&self) -> Result<Arc<StagedFiles>> {
        let (repo, settings) = (&*self.repo, self.repo.settings());
        let file = |name: &str| settings.places.git_dir.join(name);
        let stamp = repo.tree.find_anywhere(&file("index")).ok().map(|it| Stamp::of(&it.stat));
        let (known, now) = (repo.seen.index.lock().clone(), SystemTime::now());
        if let Some(known) = known.filter(|known| Some(known.stamp) == stamp) {
            return Ok(known);
        }
        let Some((bytes, stamp)) = super::read_file(&repo.tree, &file("index")) else {
            return Ok(Arc::default());
        };
        let shared = |name: &str| Some(super::read_file(&repo.tree, &file(name))?.0);
        let Some(staged) = tracked(&bytes, settings.hash_bytes, shared) else {
            fail!(IO, "git's index is damaged");
        };
        let mut index = StagedFiles { stamp, ..StagedFiles::default() };
        let mut add = |path: &[u8], entry: IndexEntry| {
            let Ok(below) = as_path(path).strip_prefix(&settings.prefix) else { return };
            let path: Box<[u8]> = repo.dir.join(below).as_os_str().as_bytes().into();
            for end in path.rfind_iter("/") {
                if index.directories.contains(&path[..end]) {
                    break;
                }
                index.directories.insert(path[..end].into());
            }
            index.places.insert(path.clone(), index.entries.len());
            index.entries.push(IndexEntry { path, ..entry });
        };
        for mut entry in staged {
            let path = std::mem::take(&mut entry.path);
            // A sparse index has one entry for a whole directory.
            let Some(dir) = path.strip_suffix(b"/") else {
                add(&path, entry);
                continue;
            };
            self.each_file(Some(repo.staged(&entry)), &mut dir.into(), 0, &mut |path, version| {
                let id = version.id.map_or([0; 32], Id::padded);
                add(path, IndexEntry { mode: version.mode, id, ..entry.clone() });
            })?;
        }
        let index = Arc::new(index);
        *repo.seen.index.lock() = stamp.was_settled_at(now).then(|| index.clone());
        Ok(index)
    }
}

impl Repo {
    fn staged(&self, entry: &IndexEntry) -> GitVersion {
        let id = Id::new(&entry.id[..self.settings().hash_bytes]);
        GitVersion { mode: canonical_mode(entry.mode), id: Some(id) }
    }

    fn overlooked_in(&self, submodule: &Path) -> Overlooked {
        self.settings()
            .checkout
            .submodules
            .overlooked_in(&self.git_path(submodule).unwrap_or_default())
    }

    /// With the rules of the directories above `dir`.
    fn first_visit(&self, dir: &Path) -> Visit {
        let rules = self.rules.clone();
        let top = Visit { dir: self.dir.clone(), rules, rules_hash: 0, is_ignored: false };
        let names = dir.strip_prefix(&self.dir).into_iter().flatten();
        names.fold(top, |visit, name| self.with_own_rules(&visit).entering(visit.dir.join(name)))
    }

    fn with_own_rules(&self, visit: &Visit) -> Visit {
        let mut file = Vec::new();
        if self.tree.read(&visit.dir.join(".gitignore"), &mut file, &mut check_size).is_err() {
            return visit.clone();
        }
        let rules_hash = hash(&[&visit.rules_hash.to_le_bytes()[..], &file].concat());
        let known = self.seen.rules.lock().get(&visit.dir).cloned();
        let rules = known.filter(|known| known.0 == rules_hash).map(|known| known.1);
        let rules = rules.unwrap_or_else(|| {
            let rules = visit.rules.clone().with_gitignore(&file, &visit.dir);
            self.seen.rules.lock().insert(visit.dir.clone(), (rules_hash, rules.clone()));
            rules
        });
        Visit { rules, rules_hash, ..visit.clone() }
    }

    fn look(
        &self,
        visit: &Visit,
        index: &StagedFiles,
        git: &Git,
        budget: &Budget<'_>,
    ) -> DirFindings {
        let mut found = DirFindings::default();
        let Ok(dir) = self.tree.open(&visit.dir, OFlags::RDONLY | OFlags::DIRECTORY) else {
            return found;
        };
        let names = lensfs_tree::read_dir(std::os::fd::AsFd::as_fd(&dir)).unwrap_or_default();
        let has_rules = !visit.is_ignored && names.iter().any(|entry| entry.name == ".gitignore");
        let visit = if has_rules { &self.with_own_rules(visit) } else { visit };
        let is_sparse = self.settings().checkout.is_sparse;
        for entry in names {
            let (name, is_dir) = (entry.name.as_bytes(), entry.kind.is_dir());
            if matches!(name, b"." | b"..") || name == GIT_DIR.as_bytes() {
                continue;
            }
            let path = visit.dir.join(&entry.name);
            let bytes = path.as_os_str().as_bytes();
            let stat = || rustix::fs::statat(&dir, &entry.name, AtFlags::SYMLINK_NOFOLLOW).ok();
            let is_file = matches!(entry.kind, FileType::RegularFile | FileType::Symlink);
            match index.places.get(bytes).map(|&at| (at, &index.entries[at])) {
                Some((_, staged))
                    if staged.is_assumed_unchanged && !(staged.skips_work_tree && is_sparse) => {}
                Some((at, staged)) if is_dir && staged.mode == SUBMODULE => {
                    let version = submodule(git, &path, self.overlooked_in(&path), budget)
                        .unwrap_or(self.staged(staged));
                    found.tracked.push((at, version));
                }
                Some((at, staged)) if is_file => {
                    let version = |stat| self.live_version(&path, &stat, staged, index, budget);
                    found.tracked.extend(stat().map(|stat| (at, version(stat))));
                }
                _ if is_dir && index.directories.contains(bytes) => {
                    found.below.push(visit.entering(path));
                }
                _ if visit.is_ignored || visit.rules.git_ignores(&path, is_dir) => {}
                _ if is_dir && self.tree.lstat(&path.join(GIT_DIR)).is_ok() => {
                    found.untracked.push((path, GitVersion { mode: SUBMODULE, id: None }));
                }
                _ if is_dir => found.below.push(visit.entering(path)),
                _ if is_file && !name.starts_with(lensfs_tree::STAGING_PREFIX.as_bytes()) => {
                    let version =
                        |stat: Stat| GitVersion { mode: canonical_mode(stat.st_mode), id: None };
                    found.untracked.extend(stat().map(|stat| (path, version(stat))));
                }
                _ => {}
            }
        }
        found
    }

    fn live_version(
        &self,
        path: &Path,
        stat: &Stat,
        staged: &IndexEntry,
        index: &StagedFiles,
        budget: &Budget<'_>,
    ) -> GitVersion {
        let (checkout, stamp) = (&self.settings().checkout, Stamp::of(stat));
        let keeps_mode =
            if staged.mode == LINK { !checkout.has_links } else { !checkout.trusts_modes };
        let is_regular = kind_of(stat).is_file();
        let mode =
            canonical_mode(if keeps_mode && is_regular { staged.mode } else { stat.st_mode });
        // A file written in the tick in which the index was may have changed again unseen.
        let is_known = staged.stamp == Stamp { inode: 0, size: stamp.size & 0xffff_ffff, ..stamp }
            && stamp.modified_ns < index.stamp.modified_ns
            && !(staged.is_in_conflict || staged.is_only_intended);
        let id = match self.staged(staged).id {
            staged if is_known => staged,
            Some(staged) if is_regular => self.id_of(path, stamp, staged, budget),
            _ => None,
        };
        GitVersion { mode, id }
    }

    /// The id that a file would get from `git add`, unless it has a filter other than LFS.
    fn id_of(&self, path: &Path, stamp: Stamp, staged: Id, budget: &Budget<'_>) -> Option<Id> {
        let (known, now) = (self.seen.ids.lock().get(path).copied(), SystemTime::now());
        // Any other id depends on attributes, which may have changed.
        if known == Some((stamp, staged)) {
            return Some(staged);
        }
        let open = || self.tree.open(path, OFlags::RDONLY | OFlags::NONBLOCK).ok().map(File::from);
        let mut id = self.blob_id(stamp.size, open()?, budget)?;
        if id != staged {
            let attributes = self.live_attributes(path);
            let stored = if attributes.is_lfs() {
                let content = Id::new(&digest(Box::new(Sha256::new()), open()?, budget)?);
                Some(format!("{LFS_POINTER}oid sha256:{content}\nsize {}\n", stamp.size).into())
            } else if attributes.normalizes_endings() && stamp.size <= PARSE_BYTES as u64 {
                attributes.checked_in(&self.tree.read_head(path, PARSE_BYTES).ok()?, b"")
            } else {
                None
            };
            if let Some(stored) = stored {
                id = self.blob_id(stored.len() as u64, &stored[..], budget)?;
            }
        }
        if id == staged && stamp.was_settled_at(now) {
            self.seen.ids.lock().insert(path.into(), (stamp, id));
        }
        Some(id)
    }

    fn blob_id(&self, size: u64, content: impl Read, budget: &Budget<'_>) -> Option<Id> {
        let hasher: Box<dyn DynDigest> = match self.settings().hash_bytes {
            20 => Box::new(Sha1::new()),
            _ => Box::new(Sha256::new()),
        };
        let header = format!("blob {size}\0");
        Some(Id::new(&digest(hasher, header.as_bytes().chain(content), budget)?))
    }
}

impl Visit {
    fn entering(&self, dir: PathBuf) -> Visit {
        let is_ignored = self.is_ignored || self.rules.git_ignores(&dir, true);
        Visit { dir, rules: self.rules.clone(), rules_hash: self.rules_hash, is_ignored }
    }
}

fn digest(
    mut hasher: Box<dyn DynDigest>,
    mut content: impl Read,
    budget: &Budget<'_>,
) -> Option<Box<[u8]>> {
    let mut piece = Vec::new();
    while !budget.is_spent() {
        piece.clear();
        if content.by_ref().take(MIB as u64).read_to_end(&mut piece).ok()? == 0 {
            return Some(hasher.finalize());
        }
        hasher.update(&piece);
    }
    None
}

/// With no id if its files differ from its commit. `None` if it is not checked out.
fn submodule(
    git: &Git,
    dir: &Path,
    overlooked: Overlooked,
    budget: &Budget<'_>,
) -> Option<GitVersion> {
    let head = git.at(dir).ok()??.head(budget).ok()?;
    let is_excused =
        |it: &Difference| overlooked == Overlooked::Untracked && it.old.is_none() && !it.is_staged;
    let is_clean = overlooked >= Overlooked::Dirty
        || head.live_differences(git, dir, budget).is_ok_and(|found| found.iter().all(is_excused));
    Some(GitVersion { mode: SUBMODULE, id: head.id().filter(|_| is_clean) })
}
