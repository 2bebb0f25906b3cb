//! The list of files that a default walk finds, and which of them are unchanged since they were
//! indexed. An indexed file has a *slot*, its number in the index.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::ops::Bound;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use lensfs_tree::{Access, Area, Stamp, Tree, WatchId};
use rustc_hash::FxHashMap;
use rustix::fs::{AtFlags, FileType, OFlags, Stat};

use super::Prefilter;
use super::file::GramIndex;
use super::indexer::Watches;
use lensfs_workspace::budget::Budget;
use lensfs_workspace::source::{
    Drift, IGNORE_FILES, IgnoreVerdict, Ignoring, Listing, Repository, Rules, Scope, Seen, Skip,
    Visitor, Walk, kind_of,
};

/// Up to this many candidates are sorted; more are picked from the list of all files.
const FEW: usize = 2000;

pub type Stamps = (Vec<(Arc<Path>, Stamp)>, Vec<(Arc<Path>, Skip)>);

pub struct Catalog {
    tree: Arc<Tree>,
    watches: Option<Arc<Watches>>,
    files: BTreeMap<Arc<Path>, CatalogFile>,
    /// Binary files are here as well as in `files`.
    skipped: BTreeMap<Arc<Path>, Skip>,
    dirs: BTreeMap<Arc<Path>, CatalogDir>,
    by_watch: FxHashMap<WatchId, Arc<Path>>,
    /// Git's own files are not watched, so these are checked at each update.
    repositories: BTreeMap<Arc<Path>, Arc<Repository>>,
    /// The files with no slot, which every search reads.
    unindexed: BTreeSet<Arc<Path>>,
    index: Option<GramIndex>,
    /// The file in each of the index's slots, while it is unchanged.
    slots: Vec<Option<Arc<Path>>>,
    /// Changed inodes that have other hard links, whose paths get no event.
    changed_links: Vec<u64>,
    /// Some directory has no watch, so this cannot be kept current.
    pub lacks_watches: bool,
}

#[derive(Clone, Copy)]
struct CatalogFile {
    stamp: Stamp,
    slot: Option<u32>,
    is_binary: bool,
    /// A hidden file gets no slot. An index built by another process could reveal its words.
    is_hidden: bool,
}

struct CatalogDir {
    watch: Option<WatchId>,
    /// `None` for an ignored directory, which is watched only for changes that would include it.
    rules: Option<Rules>,
}

fn below<'a, T>(
    map: &'a BTreeMap<Arc<Path>, T>,
    dir: &'a Path,
) -> impl Iterator<Item = (&'a Arc<Path>, &'a T)> {
    let is_root = dir.as_os_str().is_empty();
    map.range::<Path, _>((Bound::Included(dir), Bound::Unbounded))
        .take_while(move |(path, _)| is_root || path.starts_with(dir))
}

fn take_below<T>(map: &mut BTreeMap<Arc<Path>, T>, dir: &Path) -> Vec<(Arc<Path>, T)> {
    let paths: Vec<Arc<Path>> = below(map, dir).map(|(path, _)| path.clone()).collect();
    paths.iter().filter_map(|path| map.remove_entry(path)).collect()
}

impl Catalog {
    pub fn scan(tree: Arc<Tree>, watches: Option<Arc<Watches>>) -> Catalog {
        let mut catalog = Catalog {
            tree,
            watches,
            files: BTreeMap::new(),
            skipped: BTreeMap::new(),
            dirs: BTreeMap::new(),
            by_watch: FxHashMap::default(),
            repositories: BTreeMap::new(),
            unindexed: BTreeSet::new(),
            index: None,
            slots: Vec::new(),
            changed_links: Vec::new(),
            lacks_watches: false,
        };
        catalog.rescan(Path::new(""));
        catalog.changed_links.clear();
        catalog
    }

    /// Takes in changes to names in watched directories. The empty name is the directory itself.
    pub fn update(&mut self, changes: impl Iterator<Item = (WatchId, OsString)>) {
        let decides_the_rest = |name: &OsStr| {
            name.is_empty()
                || Area::depends_on(name)
                || IGNORE_FILES.iter().any(|file| name == *file)
        };
        let affected = |(watch, name): (WatchId, OsString)| {
            let dir = self.by_watch.get(&watch)?;
            let path = if decides_the_rest(&name) { dir.to_path_buf() } else { dir.join(name) };
            Some(self.widened(path))
        };
        let mut paths: Vec<PathBuf> = changes.filter_map(affected).collect();
        for (dir, repository) in &self.repositories {
            match repository.refresh() {
                Drift::Tracking(changed) => {
                    paths.extend(changed.iter().filter_map(|path| self.decided_by_tracking(path)))
                }
                Drift::Settings => paths.push(dir.to_path_buf()),
            }
        }
        paths.sort_unstable();
        paths.dedup_by(|later, earlier| later.starts_with(earlier));
        paths.iter().for_each(|path| self.rescan(path));
        if !self.changed_links.is_empty() {
            let inodes: BTreeSet<u64> = self.changed_links.drain(..).collect();
            let twins = self
                .files
                .iter()
                .filter(|(_, file)| file.slot.is_some() && inodes.contains(&file.stamp.inode));
            twins
                .map(|(path, _)| path.clone())
                .collect::<Vec<_>>()
                .iter()
                .for_each(|path| self.rescan(path));
            self.changed_links.clear();
        }
    }

    /// The path to rescan after a change at `path`. That is an ancestor if the change is inside an
    /// ignored directory, or inside a rebuildable one that may hold a checkout.
    fn widened(&self, mut path: PathBuf) -> PathBuf {
        while let Some(parent) = path.parent().and_then(|parent| self.dirs.get(parent))
            && (parent.rules.as_ref())
                .is_none_or(|rules| rules.area.is_rebuildable() && self.dirs.contains_key(&*path))
        {
            path.pop();
        }
        path
    }

    /// The outermost entry on the way to `path` that is walked only if git tracks something in it.
    fn decided_by_tracking(&self, path: &Path) -> Option<PathBuf> {
        let mut entry = PathBuf::new();
        for name in path {
            let rules = self.dirs.get(&*entry)?.rules.as_ref()?;
            entry.push(name);
            let is_dir =
                entry != path || self.tree.lstat(path).is_ok_and(|it| kind_of(&it).is_dir());
            let is_rebuildable = (self.dirs.get(&*entry))
                .is_some_and(|dir| dir.rules.as_ref().is_none_or(|it| it.area.is_rebuildable()));
            if is_rebuildable || rules.judge(&entry, is_dir) != IgnoreVerdict::Kept {
                return Some(entry);
            }
        }
        None
    }

    /// Forgets all at and below `path`, and looks again. A file with the same stamp keeps its slot.
    pub fn rescan(&mut self, path: &Path) {
        let before: FxHashMap<Arc<Path>, CatalogFile> =
            take_below(&mut self.files, path).into_iter().collect();
        for (path, file) in &before {
            match file.slot {
                Some(slot) => self.slots[slot as usize] = None,
                None => drop(self.unindexed.remove(path)),
            }
        }
        take_below(&mut self.skipped, path);
        take_below(&mut self.repositories, path);
        let old_dirs = take_below(&mut self.dirs, path);
        let (tree, budget) = (self.tree.clone(), Budget::of(Duration::MAX));
        let walk = Walk { source: &*tree, ignoring: Ignoring::Everything, budget: &budget };
        let rules =
            path.parent().map(|parent| self.dirs.get(parent).and_then(|dir| dir.rules.clone()));
        let mut scan = Scan { catalog: self, before, parent: None };
        match (rules, tree.lstat(path)) {
            (None, _) => walk.below(path, &mut scan),
            (Some(Some(rules)), Ok(stat)) => {
                walk.entry(path, kind_of(&stat), &rules, path.components().count(), &mut scan);
            }
            _ => {}
        }
        // The old watches are removed last, so that a directory which still exists is never
        // unwatched.
        for (dir, watch) in old_dirs.into_iter().filter_map(|(dir, old)| Some((dir, old.watch?))) {
            let is_kept = self.dirs.get(&dir).is_some_and(|now| now.watch == Some(watch));
            if !is_kept && self.by_watch.get(&watch) == Some(&dir) {
                self.by_watch.remove(&watch);
            }
            self.watches.iter().for_each(|watches| watches.remove(watch));
        }
    }

    pub fn install(&mut self, index: GramIndex) {
        self.skipped.retain(|_, skip| *skip != Skip::Binary);
        self.slots.clear();
        let mut by_path: FxHashMap<&Path, (Stamp, u32, bool)> = FxHashMap::default();
        for (entry, slot) in index.entries().zip(0..) {
            self.slots.push(None);
            by_path.extend(entry.map(|entry| (entry.path, (entry.stamp, slot, entry.is_binary))));
        }
        self.unindexed.clear();
        for (path, file) in std::mem::take(&mut self.files) {
            let known =
                by_path.get(&*path).filter(|(stamp, ..)| *stamp == file.stamp && !file.is_hidden);
            self.add(
                path,
                CatalogFile {
                    slot: known.map(|known| known.1),
                    is_binary: known.is_some_and(|known| known.2),
                    ..file
                },
            );
        }
        drop(by_path);
        self.index = Some(index);
    }

    fn add(&mut self, path: Arc<Path>, file: CatalogFile) {
        match file.slot {
            Some(slot) => self.slots[slot as usize] = Some(path.clone()),
            None => drop(self.unindexed.insert(path.clone())),
        }
        if file.is_binary {
            self.skipped.insert(path.clone(), Skip::Binary);
        }
        self.files.insert(path, file);
    }

    /// `None` if a walk from the scope's directory would find files that one from the root does not.
    pub fn candidates(&self, scope: &Scope, prefilter: &Prefilter) -> Option<Listing> {
        self.dirs
            .get(&*scope.dir)?
            .rules
            .as_ref()
            .filter(|rules| !rules.are_narrowed_from_above())?;
        let narrowing = self.index.as_ref().filter(|_| *prefilter != Prefilter::None);
        let is_listed = |path: &Path, skip: Skip| {
            skip != Skip::Binary || (narrowing.is_some() && scope.globs.admit(path, false))
        };
        let skipped =
            below(&self.skipped, &scope.dir).filter(|(path, skip)| is_listed(path, **skip));
        let skipped: Vec<(Arc<Path>, Skip)> =
            skipped.map(|(path, skip)| (path.clone(), *skip)).collect();
        if scope.dir.parent().is_some() && skipped.iter().any(|(_, skip)| *skip == Skip::TooDeep) {
            return None;
        }
        let mut files: Vec<Arc<Path>> = match narrowing.map(|index| index.slots(prefilter)) {
            Some(slots) if slots.len() + self.unindexed.len() <= FEW => {
                let indexed = slots.iter().filter_map(|&slot| self.slots[slot as usize].as_ref());
                let mut files: Vec<_> = indexed
                    .chain(&self.unindexed)
                    .filter(|path| path.starts_with(&scope.dir))
                    .cloned()
                    .collect();
                files.sort_unstable();
                files
            }
            slots => {
                let may_match = |file: &CatalogFile| {
                    slots
                        .as_ref()
                        .zip(file.slot)
                        .is_none_or(|(slots, slot)| slots.binary_search(&slot).is_ok())
                };
                below(&self.files, &scope.dir)
                    .filter(|(_, file)| may_match(file))
                    .map(|(path, _)| path.clone())
                    .collect()
            }
        };
        files.retain(|path| scope.globs.admit(path, false));
        Some(Listing { files, skipped })
    }

    pub fn paths(&self) -> Vec<Arc<Path>> {
        self.files.keys().cloned().collect()
    }

    pub fn stamps(&self) -> Stamps {
        let files = self.files.iter().map(|(path, file)| (path.clone(), file.stamp));
        (files.collect(), self.skipped.iter().map(|(path, skip)| (path.clone(), *skip)).collect())
    }

    pub fn file_count(&self) -> usize {
        self.files.len()
    }

    pub fn index_bytes(&self) -> Option<usize> {
        self.index.as_ref().map(GramIndex::bytes)
    }

    /// How many files the index does not hold, and their bytes.
    pub fn unindexed(&self) -> (usize, u64) {
        let sizes = self
            .unindexed
            .iter()
            .filter_map(|path| self.files.get(path))
            .map(|file| file.stamp.size);
        (
            self.unindexed.len(),
            sizes.filter(|&size| size <= lensfs_workspace::limits::FILE_BYTES as u64).sum(),
        )
    }
}

impl Drop for Catalog {
    fn drop(&mut self) {
        let Some(watches) = &self.watches else { return };
        self.dirs.values().filter_map(|dir| dir.watch).for_each(|watch| watches.remove(watch));
    }
}

struct Scan<'a> {
    catalog: &'a mut Catalog,
    before: FxHashMap<Arc<Path>, CatalogFile>,
    /// The directory of the last file, since the next is most often in it too.
    parent: Option<(PathBuf, OwnedFd)>,
}

impl Visitor for Scan<'_> {
    fn opening(&mut self, dir: &Path) {
        let catalog = &mut *self.catalog;
        if catalog.dirs.contains_key(dir) {
            return;
        }
        // The walk reports a directory that cannot be read.
        let Ok(fd) = catalog.tree.open(dir, OFlags::RDONLY | OFlags::DIRECTORY) else { return };
        let (dir, watch): (Arc<Path>, _) =
            (dir.into(), catalog.watches.as_ref().and_then(|watches| watches.add(fd.as_fd())));
        catalog.lacks_watches |= watch.is_none();
        catalog.by_watch.extend(watch.map(|watch| (watch, dir.clone())));
        catalog.dirs.insert(dir, CatalogDir { watch, rules: None });
    }

    fn entering(&mut self, dir: &Path, rules: &Rules, repository: Option<Arc<Repository>>) {
        self.catalog.repositories.extend(repository.map(|repository| (dir.into(), repository)));
        if let Some(dir) = self.catalog.dirs.get_mut(dir) {
            dir.rules = Some(rules.clone());
        }
    }

    fn visit(&mut self, path: &Path, seen: Seen) -> bool {
        let skip = match seen {
            Seen::Entry(FileType::RegularFile) => self.add_file(path),
            Seen::Entry(FileType::Symlink) => Some(Skip::Link),
            Seen::Entry(_) => None,
            Seen::Skipped(skip) => Some(skip),
        };
        self.catalog.skipped.extend(skip.map(|skip| (path.into(), skip)));
        !(self.catalog.lacks_watches && self.catalog.watches.is_some())
    }
}

impl Scan<'_> {
    fn lstat(&mut self, path: &Path) -> rustix::io::Result<Stat> {
        let (dir, name) = (path.parent().unwrap_or(path), path.file_name().unwrap_or_default());
        let parent =
            match self.parent.take().filter(|(known, _)| known.as_os_str() == dir.as_os_str()) {
                Some(parent) => parent,
                None => (dir.into(), self.catalog.tree.directory(dir)?),
            };
        rustix::fs::statat(&self.parent.insert(parent).1, name, AtFlags::SYMLINK_NOFOLLOW)
    }

    fn add_file(&mut self, path: &Path) -> Option<Skip> {
        let stat = match self.lstat(path) {
            Ok(stat) => stat,
            Err(errno) => return Skip::of(&errno.into()),
        };
        let stamp = Stamp::of(&stat);
        let is_hidden = self.catalog.tree.policy().check_file(path, &stat, Access::Read).is_err();
        let unchanged = self
            .before
            .get(path)
            .filter(|old| (old.stamp, old.is_hidden) == (stamp, is_hidden))
            .copied();
        if unchanged.is_none() && stat.st_nlink > 1 {
            self.catalog.changed_links.push(stamp.inode);
        }
        self.catalog.add(
            path.into(),
            unchanged.unwrap_or(CatalogFile { stamp, slot: None, is_binary: false, is_hidden }),
        );
        None
    }
}
